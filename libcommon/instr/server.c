#include "server.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cal/tracing.h"
#include "code.h"
#include "recover.h"
#include "system_calls.h"

// Questions come in bursts, and waking takes far longer than answering, so both sides wait awake for a while.
#define VIGIL_NS (300 * CAL_NS_PER_US)

enum {
	MIN_PATIENCE = 64, // enough to find out that we have a CPU of our own again
	MAX_PATIENCE = 4096,
	QUICK_LOOKS = 512,
	LATE_BEFORE_CHANGE = 4,
	LATE_PER_CHANGE = 256,
	SERVER_STACK_SIZE = 256 << 10
};

static void futex(_Atomic uint32_t *word, int operation, uint32_t value)
{
	syscall(SYS_futex, word, operation, value, NULL);
}

// Returns where the thread is to go on.
static uint64_t follow_exit(struct cal_guest *guest, uint32_t id, struct user_regs_struct *registers)
{
	static const enum cal_entrance_kind entrances[CAL_EXIT_UNSUPPORTED] = { [CAL_EXIT_CALL] = CAL_BY_CALL,
										[CAL_EXIT_RETURN] = CAL_BY_STRAY_RETURN,
										[CAL_EXIT_DISPATCH] = CAL_BY_SITE };
	struct cal_cache *cache = &guest->image->cache;
	struct cal_exit_branch exit = cache->exits.items[id];
	registers->rip = cal_cache_stub(cache, id);
	cal_recover(guest, registers);
	if (exit.kind == CAL_EXIT_STALE || exit.kind == CAL_EXIT_TO_CALL)
		cal_cache_drop_run(cache, exit.run);
	else if (exit.kind == CAL_EXIT_UNSUPPORTED)
		guest->refusal.reason = "it ran an instruction that is unknown, uses the gs register or changes modes";
	bool is_link = exit.kind <= CAL_EXIT_CALL || (exit.kind == CAL_EXIT_MARK && !cal_is_mark(registers));
	guest->is_held = cal_must_switch_slots(guest);
	if (guest->refusal.reason || guest->is_held)
		return registers->rip;

	const struct cal_head *head = cal_code_enter(
		guest, registers->rip,
		(struct cal_entrance){ .kind = entrances[exit.kind], .site = guest->slot.mailbox->site });
	if (head && is_link)
		cal_cache_link(cache, id, head, exit.kind == CAL_EXIT_CALL ? head->call_entrance : head->entrance);
	return head ? head->entrance : registers->rip;
}

// Returns whether the thread had given up waiting awake before we came.
static bool answer(struct cal_guest *guest)
{
	struct cal_cache *cache = &guest->image->cache;
	struct cal_mailbox *mailbox = guest->slot.mailbox;
	bool was_late = mailbox->state == CAL_ASKED_AND_ASLEEP;
	struct user_regs_struct registers = { 0 };
	cal_read_mailbox(guest, &registers);
	guest->changing = (struct cal_range){ 0 };
	const struct cal_exit_branch *exit = &cache->exits.items[mailbox->exit];
	if (exit->kind == CAL_EXIT_SYSTEM_CALL) {
		mailbox->answer = cal_system_call_after(cache, exit);
		mailbox->answer += cal_prepare_system_call(guest, &registers) ? 0 : CAL_SYSCALL_SIZE;
	} else {
		mailbox->answer = follow_exit(guest, mailbox->exit, &registers);
	}
	for (unsigned number = 0; number < CAL_MAILED_REGISTERS; number++)
		mailbox->registers[number] = *cal_register_in(&registers, number);
	mailbox->flags = cal_flags_pack(registers.eflags);

	guest->is_held |= guest->refusal.reason != NULL;
	if (guest->is_held) {
		*guest->image->needs_tracer = true;
		kill(getpid(), SIGCHLD);
	} else if (atomic_exchange(&mailbox->state, CAL_ANSWERED) == CAL_ASKED_AND_ASLEEP) {
		futex(&mailbox->state, FUTEX_WAKE, 1);
	}
	return was_late;
}

// The scheduler keeps two threads that wake each other on one CPU, even while another is idle.
static void change_cpu(void)
{
	cpu_set_t allowed;
	int here = sched_getcpu();
	if (here < 0 || sched_getaffinity(0, sizeof(allowed), &allowed))
		return;
	cpu_set_t others = allowed;
	CPU_CLR((size_t)here, &others);
	if (!sched_setaffinity(0, sizeof(others), &others))
		sched_setaffinity(0, sizeof(allowed), &allowed);
}

// Where a thread and we share a CPU, its waiting awake only keeps us from answering. *late_count is for how many
// questions in a row that seems to have been so.
static void answer_all(struct cal_image *image, unsigned *late_count)
{
	pthread_mutex_lock(&image->lock);
	cal_array_each(guest, &image->guests) {
		uint32_t state = (*guest)->slot.mailbox->state;
		if ((state != CAL_ASKED && state != CAL_ASKED_AND_ASLEEP) || (*guest)->is_held)
			continue;
		uint32_t patience = image->lobby->patience;
		*late_count = answer(*guest) ? *late_count + 1 : 0;
		uint32_t wanted = *late_count ? CAL_MAX(patience / 2, MIN_PATIENCE) : MAX_PATIENCE;
		if (wanted != patience)
			image->lobby->patience = wanted;
	}
	cal_cache_prepare(&image->cache);
	pthread_mutex_unlock(&image->lock);
}

// Yielding is slower to notice a question, but lets a thread that shares our CPU get to its next.
static void keep_vigil(const struct cal_lobby *lobby, uint32_t rings)
{
	for (uint32_t left = lobby->patience == MAX_PATIENCE ? QUICK_LOOKS : 0; left && lobby->bell == rings; left--)
		__builtin_ia32_pause();
	for (uint64_t deadline_ns = 0; lobby->bell == rings; sched_yield()) {
		deadline_ns = deadline_ns ?: cal_monotonic_ns() + VIGIL_NS;
		if (cal_monotonic_ns() >= deadline_ns)
			return;
	}
}

static void *serve(void *context)
{
	struct cal_image *image = context;
	struct cal_lobby *lobby = image->lobby;
	unsigned late_count = 0;
	for (uint32_t rings = lobby->bell; !image->is_closing; rings = lobby->bell) {
		answer_all(image, &late_count);
		if (late_count % LATE_PER_CHANGE == LATE_BEFORE_CHANGE)
			change_cpu();
		keep_vigil(lobby, rings);
		if (lobby->bell != rings)
			continue;
		lobby->is_asleep = true;
		futex(&lobby->bell, FUTEX_WAIT, rings);
		lobby->is_asleep = false;
	}
	pthread_mutex_lock(&image->lock); // the tracer is done with it then
	pthread_mutex_unlock(&image->lock);
	cal_image_free(image);
	return NULL;
}

bool cal_server_start(struct cal_image *image)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SERVER_STACK_SIZE);
	image->lobby->patience = MAX_PATIENCE;
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	bool has_started = !pthread_create(&(pthread_t){ 0 }, &attributes, serve, image);
	pthread_attr_destroy(&attributes);
	return has_started;
}

void cal_server_stop(struct cal_image *image)
{

	image->is_closing = true;
	image->lobby->bell++;
	futex(&image->lobby->bell, FUTEX_WAKE, 1);
}
