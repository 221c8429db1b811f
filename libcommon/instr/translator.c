// Takes threads into translated code, follows them through their stops, and lets them out again.
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "cal/tracing.h"
#include "code.h"
#include "harvest.h"
#include "recover.h"
#include "server.h"

enum {
	POP_FLAGS = 0x9d,	  // the instruction
	ALIGNMENT_CHECK = 1 << 18 // in the flags
};

struct process {
	struct cal_image *image;
	size_t guest_count;
	struct cal_refusal refusal; // with a reason, its threads return to native code
};

struct cal_translator {
	struct cal_translator_host host;
	struct cal_code_files files;
	struct cal_map guests;	  // by tid
	struct cal_map processes; // by pid
	atomic_bool has_work;
	bool is_leaving;
};

static struct cal_translator *create(const struct cal_translator_host *host)
{
	struct cal_translator *translator = CAL_NEW(struct cal_translator);
	translator->host = *host;
	translator->files = (struct cal_code_files){ .host = &translator->host, .lock = PTHREAD_MUTEX_INITIALIZER };
	return translator;
}

// Once all threads have left.
static void destroy(struct cal_translator *translator)
{
	cal_code_files_release(&translator->files);
	cal_map_release(&translator->guests);
	cal_map_release(&translator->processes);
	free(translator);
}

static struct process *process_of(const struct cal_translator *translator, pid_t pid)
{
	return cal_map_get_pointer(&translator->processes, (uint64_t)pid);
}

static void tell_gap(const struct cal_translator *translator, pid_t pid, pid_t tid, const char *reason)
{
	translator->host.add_gap(translator->host.context, pid, tid, reason);
}

static void heed_refusal(struct cal_translator *translator, const struct cal_guest *guest)
{
	struct process *process = process_of(translator, guest->pid);
	if (!guest->refusal.reason)
		return;
	if (!process->refusal.reason)
		tell_gap(translator, guest->pid, guest->tid, guest->refusal.reason);
	process->refusal.reason = guest->refusal.reason;
	process->refusal.must_be_untraced |= guest->refusal.must_be_untraced;
	translator->has_work = true;
}

// Returns with the image's lock held.
static struct cal_guest *admit(struct cal_translator *translator, const struct cal_stop *stop, struct cal_image *image)
{
	if (!process_of(translator, stop->pid))
		cal_map_set(&translator->processes, (uint64_t)stop->pid, (uintptr_t)CAL_NEW(struct process));
	struct process *process = process_of(translator, stop->pid);
	process->image = image;
	process->guest_count++;

	struct cal_guest *guest = CAL_NEW(struct cal_guest);
	*guest = (struct cal_guest){
		.pid = stop->pid, .tid = stop->tid, .image = image, .is_counting = !translator->host.has_regions
	};
	cal_map_set(&translator->guests, (uint64_t)stop->tid, (uintptr_t)guest);
	pthread_mutex_lock(&image->lock);
	guest->slot = cal_image_take_slot(image);
	if (guest->slot.index)
		cal_array_push(&image->guests, guest);
	else
		guest->refusal.reason = "it had more threads than the translator has room for";
	return guest;
}

// Hands over the thread's counts, forgets it, and gives up the image's lock.
static void dismiss(struct cal_translator *translator, struct cal_guest *guest)
{
	struct cal_image *image = guest->image;
	cal_harvest(guest);
	cal_image_return_slot(image, guest->slot);
	cal_image_return_slot(image, guest->other_slot);
	for (size_t i = image->guests.count; i--;)
		if (image->guests.items[i] == guest)
			image->guests.items[i] = image->guests.items[--image->guests.count];
	if (!image->guests.count)
		cal_server_stop(image);
	pthread_mutex_unlock(&image->lock);

	cal_code_files_announce(&translator->files);
	translator->host.add_harvest(translator->host.context, guest->pid, guest->tid, &guest->harvest);
	struct process *process = process_of(translator, guest->pid);
	if (!--process->guest_count) {
		cal_map_remove(&translator->processes, (uint64_t)guest->pid);
		free(process);
	}
	cal_map_remove(&translator->guests, (uint64_t)guest->tid);
	cal_map_release(&guest->partial_blocks);
	cal_map_release(&guest->arc_places);
	free(guest->harvest.instructions.items);
	free(guest->harvest.arcs.items);
	free(guest);
}

static bool must_leave(const struct cal_translator *translator, const struct cal_guest *guest)
{
	return translator->is_leaving || process_of(translator, guest->pid)->refusal.reason;
}

// A thread that cannot go on waits for the others, since what it is about to do may concern them.
static bool is_wanted(const struct cal_translator *translator, const struct cal_guest *guest)
{
	if (!guest->is_held || !guest->refusal.reason)
		return guest->is_held || must_leave(translator, guest);
	cal_array_each(other, &guest->image->guests)
		if ((*other)->pid == guest->pid && !(*other)->is_held)
			return false;
	return true;
}

// The registers are the program's own. If the thread `can_run` for us, the last one takes our memory out. Like all
// below, it gives up the image's lock.
static enum cal_custody go_native(struct cal_translator *translator, struct cal_guest *guest,
				  struct user_regs_struct *registers, bool can_run)
{
	bool must_be_untraced = process_of(translator, guest->pid)->refusal.must_be_untraced;
	registers->gs_base = 0;
	ptrace(PTRACE_SETREGS, guest->tid, NULL, registers);
	if (can_run && guest->slot.index && guest->image->guests.count == 1)
		cal_image_unmap(guest->image, guest->tid);
	dismiss(translator, guest);
	return must_be_untraced ? CAL_RELEASED : CAL_NATIVE;
}

static void switch_slots(struct cal_guest *guest)
{
	struct cal_slot other = guest->other_slot.index ? guest->other_slot : cal_image_take_slot(guest->image);
	if (!other.index) {
		guest->refusal.reason = "it had more threads than the translator has room for";
		return;
	}
	guest->other_slot = guest->slot;
	guest->slot = other;
	guest->is_counting = !guest->is_counting;
}

static enum cal_custody stay(const struct cal_guest *guest)
{
	pthread_mutex_unlock(&guest->image->lock);
	return guest->is_stepping ? CAL_STEPPING : CAL_TRANSLATED;
}

// `is_entry` says that the kernel has started a function there.
static enum cal_custody go_on(struct cal_translator *translator, struct cal_guest *guest,
			      struct user_regs_struct *registers, bool is_entry)
{
	if (cal_must_switch_slots(guest))
		switch_slots(guest);
	heed_refusal(translator, guest);
	const struct cal_head *head = must_leave(translator, guest)
					      ? NULL
					      : cal_code_enter(guest, registers->rip, (struct cal_entrance){ 0 });
	heed_refusal(translator, guest);
	if (must_leave(translator, guest))
		return go_native(translator, guest, registers, false);
	if (head && head->is_counted && is_entry)
		cal_count_arc(guest, 0, head->place, true);
	registers->rip = head ? head->entrance : registers->rip;
	registers->gs_base = cal_slot_address(guest->image, guest->slot);
	ptrace(PTRACE_SETREGS, guest->tid, NULL, registers);
	return stay(guest);
}

static enum cal_custody start_process(struct cal_translator *translator, const struct cal_stop *stop,
				      const struct cal_image *parent)
{
	const char *reason = NULL;
	struct cal_image *image = cal_image_new(stop->pid, parent, &translator->files, &reason);
	struct user_regs_struct registers;
	if (image && !ptrace(PTRACE_GETREGS, stop->tid, NULL, &registers)) {
		image->needs_tracer = &translator->has_work;
		if (cal_server_start(image))
			return go_on(translator, admit(translator, stop, image), &registers, !parent);
		reason = "no thread could be started to translate it";
	}
	if (image)
		cal_image_free(image);
	if (reason && *reason && cal_proc_is_alive(stop->tid))
		tell_gap(translator, stop->pid, stop->tid, reason);
	return CAL_NATIVE;
}

static enum cal_custody on_exec(struct cal_translator *translator, const struct cal_stop *stop,
				const struct user_regs_struct *registers)
{
	if (translator->is_leaving)
		return CAL_NATIVE;
	if (registers->cs == CAL_CODE_SEGMENT_64)
		return start_process(translator, stop, NULL);
	tell_gap(translator, stop->pid, stop->tid, "it is a 32-bit program");
	return CAL_NATIVE;
}

static bool shares_memory(const struct cal_stop *stop, const struct user_regs_struct *registers)
{
	uint64_t flags = registers->orig_rax == SYS_clone ? registers->rdi : 0;
	if (registers->orig_rax == SYS_clone3 && stop->pid == stop->tid)
		flags = (uint64_t)ptrace(PTRACE_PEEKDATA, stop->tid, registers->rdi, NULL);
	return stop->pid != stop->tid || registers->orig_rax == SYS_vfork || flags & CLONE_VM;
}

// It starts in its parent's translation, with its parent's gs.
static enum cal_custody on_birth(struct cal_translator *translator, const struct cal_stop *stop,
				 struct user_regs_struct *registers)
{
	const struct process *parent = process_of(translator, stop->parent_pid);
	struct cal_image *image = parent ? parent->image : NULL;
	if (!image || !cal_cache_zone_at(&image->cache, registers->rip))
		return parent && parent->refusal.must_be_untraced ? CAL_RELEASED : CAL_NATIVE;
	pthread_mutex_lock(&image->lock);
	cal_recover(&(struct cal_guest){ .image = image }, registers);
	pthread_mutex_unlock(&image->lock);
	if (shares_memory(stop, registers))
		return go_on(translator, admit(translator, stop, image), registers, false);
	registers->gs_base = 0;
	ptrace(PTRACE_SETREGS, stop->tid, NULL, registers);
	return translator->is_leaving ? CAL_NATIVE : start_process(translator, stop, image);
}

// A program may have the processor check alignment, as Java does for a moment. Our own instructions step past that.
// Returns whether the signal was only about this.
static bool pass_alignment_check(struct cal_guest *guest, const siginfo_t *info, struct user_regs_struct *registers)
{
	bool ends_step = guest->lacks_alignment_check;
	bool is_ours = info->si_signo == SIGBUS && info->si_code == BUS_ADRALN &&
		       cal_is_own_access(&guest->image->cache, registers->rip);
	if (!ends_step && !is_ours)
		return false;
	guest->is_stepping = guest->lacks_alignment_check = is_ours;
	registers->eflags ^= ALIGNMENT_CHECK;
	ptrace(PTRACE_SETREGS, guest->tid, NULL, registers);
	return is_ours || (info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE);
}

// The handler must see the program's own registers, and start in translated code. So the signal is delivered by a
// single step, which stops before the handler's first instruction.
static enum cal_custody on_signal(struct cal_translator *translator, struct cal_guest *guest, struct cal_stop *stop,
				  struct user_regs_struct *registers)
{
	siginfo_t info = { 0 };
	ptrace(PTRACE_GETSIGINFO, guest->tid, NULL, &info);
	if (pass_alignment_check(guest, &info, registers)) {
		stop->signal = 0;
		return stay(guest);
	}
	if (guest->is_stepping && stop->signal == SIGTRAP && info.si_code > 0) {
		guest->is_stepping = false;
		stop->signal = 0;
		return go_on(translator, guest, registers, info.si_code == TRAP_UNK);
	}
	uint64_t translated_address = registers->rip;
	cal_recover(guest, registers);
	if (info.si_code > 0 && (uintptr_t)info.si_addr == translated_address) {
		memcpy(&info.si_addr, &registers->rip, sizeof(info.si_addr));
		ptrace(PTRACE_SETSIGINFO, guest->tid, NULL, &info);
	}
	if (stop->signal == SIGTRAP && info.si_code == TRAP_TRACE) {
		guest->refusal.reason = "it single-steps itself";
		if ((uint8_t)cal_image_read_word(guest->image, registers->rip - 1) == POP_FLAGS)
			stop->signal = 0; // it has only stepped over an instruction of ours
	}
	heed_refusal(translator, guest);
	if (must_leave(translator, guest))
		return go_native(translator, guest, registers, false);
	ptrace(PTRACE_SETREGS, guest->tid, NULL, registers);
	guest->is_stepping = true;
	return stay(guest);
}

static enum cal_custody on_pause(struct cal_translator *translator, struct cal_guest *guest,
				 const struct cal_stop *stop, struct user_regs_struct *registers)
{
	heed_refusal(translator, guest);
	if (!is_wanted(translator, guest) || guest->is_stepping)
		return stay(guest);
	cal_recover(guest, registers);
	return must_leave(translator, guest) ? go_native(translator, guest, registers, !stop->signal)
					     : go_on(translator, guest, registers, false);
}

static enum cal_custody on_end(struct cal_translator *translator, struct cal_guest *guest, const struct cal_stop *stop)
{
	if (stop->registers)
		cal_recover(guest, stop->registers);
	dismiss(translator, guest);
	return CAL_NATIVE;
}

static enum cal_custody serve(struct cal_translator *translator, struct cal_stop *stop)
{
	struct cal_guest *guest = cal_map_get_pointer(&translator->guests, (uint64_t)stop->tid);
	struct user_regs_struct registers;
	if (stop->kind != CAL_STOP_END && ptrace(PTRACE_GETREGS, stop->tid, NULL, &registers))
		return guest ? CAL_TRANSLATED : CAL_NATIVE; // it has been killed
	if (stop->kind == CAL_STOP_BIRTH)
		return on_birth(translator, stop, &registers);
	if (stop->kind == CAL_STOP_EXEC)
		return on_exec(translator, stop, &registers);
	if (!guest)
		return CAL_NATIVE;
	pthread_mutex_lock(&guest->image->lock);
	if (stop->kind == CAL_STOP_END)
		return on_end(translator, guest, stop);
	return stop->kind == CAL_STOP_SIGNAL ? on_signal(translator, guest, stop, &registers)
					     : on_pause(translator, guest, stop, &registers);
}

static void work(struct cal_translator *translator, struct cal_numbers *tids)
{
	cal_code_files_announce(&translator->files);
	if (!atomic_exchange(&translator->has_work, false))
		return;
	for (int pass = 0; pass < 2; pass++) { // one thread's refusal concerns the others
		size_t at = 0;
		for (struct cal_guest *guest; (guest = cal_map_next_pointer(&translator->guests, &at));) {
			pthread_mutex_lock(&guest->image->lock);
			if (!pass)
				heed_refusal(translator, guest);
			else if (is_wanted(translator, guest))
				cal_array_push(tids, (uint64_t)guest->tid);
			pthread_mutex_unlock(&guest->image->lock);
		}
	}
	if (tids->count)
		translator->has_work = true;
}

static bool leave(struct cal_translator *translator)
{
	translator->is_leaving = true;
	translator->has_work = true;
	return !translator->guests.count;
}

const struct cal_translator_calls cal_translator_calls = { create, destroy, serve, work, leave };
