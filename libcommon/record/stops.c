#include "stops.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cal/proc.h"
#include "cal/tracing.h"
#include "existing.h"

#define GUARD_NS CAL_NS_PER_S

enum {
	CALLER_STACK_COPY = 32 << 10,
	FAILURE_STACK_COPY = 16 << 20
};

static void set_interrupted(struct cal_tracer *tracer, struct cal_tracee *tracee, bool is_interrupted)
{
	tracer->interrupted_count += (size_t)is_interrupted - tracee->is_interrupted;
	tracee->is_interrupted = is_interrupted;
}

static void forget(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	set_interrupted(tracer, tracee, false);
	cal_map_remove(&tracer->tracees, (uint64_t)tracee->tid);
	cal_watch_close(&tracee->watch);
	free(tracee);
}

struct cal_tracee *cal_tracer_add(struct cal_tracer *tracer, pid_t pid, pid_t tid, bool is_new)
{
	struct cal_tracee *tracee = CAL_NEW(struct cal_tracee);
	*tracee = (struct cal_tracee){ .pid = pid, .tid = tid };
	cal_watch_open(tracee, is_new);
	cal_map_set(&tracer->tracees, (uint64_t)tid, (uintptr_t)tracee);
	return tracee;
}

void cal_tracer_interrupt(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	set_interrupted(tracer, tracee, !ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL));
}

void cal_tracer_update_mappings(struct cal_tracer *tracer, const struct cal_tracee *tracee)
{
	if (!cal_tracer_tells_of_tasks(tracer))
		return;
	uint64_t hash = cal_map_get(&tracer->mapping_hashes, (uint64_t)tracee->pid);
	cal_describe_mappings(tracer->poller.chunk, cal_tracee_record(tracee, 0), false, &hash);
	cal_map_set(&tracer->mapping_hashes, (uint64_t)tracee->pid, hash ?: 1);
}

void cal_tracer_update_name(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	struct cal_kernel_record model = cal_tracee_record(tracee, 0);
	if (cal_tracer_tells_of_tasks(tracer))
		cal_describe_name(tracer->poller.chunk, model);
	tracee->named_ns = model.time_ns;
}

// A thread in translated code could not go on without us. Returns the signal to deliver.
static int translate(struct cal_tracer *tracer, struct cal_tracee *tracee, struct cal_stop stop)
{
	if (!tracer->translation)
		return stop.signal;
	bool was_native = tracee->custody == CAL_NATIVE;
	stop.pid = tracee->pid;
	stop.tid = tracee->tid;
	tracee->custody = cal_translation_serve(tracer->translation, &stop);
	if (was_native != (tracee->custody == CAL_NATIVE) || stop.kind <= CAL_STOP_EXEC)
		ptrace(PTRACE_SETOPTIONS, tracee->tid, NULL,
		       CAL_TRACE_OPTIONS | (tracee->custody ? PTRACE_O_EXITKILL : 0));
	return stop.signal;
}

// A new thread's first stop may come before its parent's.
static struct cal_tracee *meet(struct cal_tracer *tracer, pid_t tid)
{
	CAL_AUTO_ARRAY struct cal_buffer status = { 0 };
	cal_proc_read(tid, "status", &status);
	struct cal_tracee *tracee = cal_tracer_add(tracer, (pid_t)cal_status_field(&status, "Tgid") ?: tid, tid, true);
	struct cal_kernel_record record = cal_tracee_record(tracee, PERF_RECORD_FORK);
	record.parent.pid = record.parent.tid =
		tracee->pid == tid ? (uint32_t)cal_status_field(&status, "PPid") : record.pid;
	if (cal_tracer_tells_of_tasks(tracer))
		cal_chunk_add(tracer->poller.chunk, &record);
	translate(tracer, tracee, (struct cal_stop){ .kind = CAL_STOP_BIRTH, .parent_pid = (pid_t)record.parent.pid });
	return tracee;
}

// The thread that has executed the program takes over the id of the process, whose other threads have ended.
static struct cal_tracee *on_exec(struct cal_tracer *tracer, struct cal_tracee *leader, pid_t former_tid)
{
	pid_t pid = leader->tid;
	struct cal_tracee *former = cal_map_get_pointer(&tracer->tracees, (uint64_t)former_tid);
	if (former && former != leader)
		translate(tracer, former, (struct cal_stop){ .kind = CAL_STOP_END });
	translate(tracer, leader, (struct cal_stop){ .kind = CAL_STOP_END });
	if (former && former != leader)
		forget(tracer, former);
	forget(tracer, leader);
	tracer->unstarted = 0;
	cal_map_remove(&tracer->mapping_hashes, (uint64_t)pid);

	struct cal_tracee *tracee = cal_tracer_add(tracer, pid, pid, true);
	struct cal_kernel_record model = cal_tracee_record(tracee, 0);
	model.misc = PERF_RECORD_MISC_COMM_EXEC;
	if (cal_tracer_tells_of_tasks(tracer))
		cal_describe_name(tracer->poller.chunk, model);
	cal_describe_program(tracer->poller.chunk, model);
	cal_tracer_update_mappings(tracer, tracee);
	translate(tracer, tracee, (struct cal_stop){ .kind = CAL_STOP_EXEC });
	return tracee;
}

// The signal has been delivered to one of the threads, unless it is one that cannot be.
static bool has_failed(const struct cal_tracer *tracer, const struct cal_tracee *tracee, int number)
{
	uint64_t last = cal_map_get(&tracer->last_signals, (uint64_t)tracee->pid);
	return tracee->tid == ((int)last == number ? (pid_t)(last >> 32) : tracee->pid);
}

// A new thread needs its parent's translation, which must still be there.
static void await_birth(struct cal_tracer *tracer, pid_t tid)
{
	int status = 0;
	if (!cal_map_get(&tracer->tracees, (uint64_t)tid) && waitpid(tid, &status, __WALL) == tid)
		cal_tracer_serve(tracer, tid, status);
}

// A thread that is killed as it starts another tells of that only by its registers.
static void await_last_birth(struct cal_tracer *tracer, const struct user_regs_struct *registers)
{
	uint64_t call = registers->orig_rax;
	if ((call == SYS_clone || call == SYS_clone3 || call == SYS_fork || call == SYS_vfork) &&
	    (pid_t)registers->rax > 0)
		await_birth(tracer, (pid_t)registers->rax);
}

static void on_exit_stop(struct cal_tracer *tracer, struct cal_tracee *tracee, int status)
{
	struct user_regs_struct registers;
	struct cal_kernel_record record = cal_tracee_record(tracee, CAL_RECORD_FAILURE);
	bool has_registers = !ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers);
	if (has_registers && tracee->custody)
		await_last_birth(tracer, &registers);
	cal_tracer_update_name(tracer, tracee);
	translate(tracer, tracee,
		  (struct cal_stop){ .kind = CAL_STOP_END, .registers = has_registers ? &registers : NULL });
	if (WIFSIGNALED(status) && has_failed(tracer, tracee, WTERMSIG(status)) && has_registers) {
		cal_tracer_update_mappings(tracer, tracee);
		record.time_ns = cal_monotonic_ns();
		cal_tracee_capture(tracee, &registers, true, FAILURE_STACK_COPY, &tracer->poller.storage, &record);
		record.sample.period = (uint64_t)WTERMSIG(status);
		record.sample.data_address = cal_tracee_return_address(tracee, &registers);
		cal_chunk_add(tracer->poller.chunk, &record);
	}
	cal_poller_settle(&tracer->poller, tracee);
	record = cal_tracee_record(tracee, PERF_RECORD_READ);
	cal_proc_cpu_ns(tracee->tid, &record.reading.value);
	if (cal_tracer_tells_of_tasks(tracer)) {
		cal_chunk_add(tracer->poller.chunk, &record);
		record.type = PERF_RECORD_EXIT;
		cal_chunk_add(tracer->poller.chunk, &record);
	}
	tracee->has_ended = true;
}

static void on_death(struct cal_tracer *tracer, struct cal_tracee *tracee, int status)
{
	translate(tracer, tracee, (struct cal_stop){ .kind = CAL_STOP_END });
	struct cal_kernel_record record = cal_tracee_record(tracee, PERF_RECORD_EXIT);
	if (!tracee->has_ended && cal_tracer_tells_of_tasks(tracer))
		cal_chunk_add(tracer->poller.chunk, &record);
	if (tracee->tid == tracee->pid) {
		record.type = CAL_RECORD_STATUS;
		record.count = (uint64_t)status;
		cal_chunk_add(tracer->poller.chunk, &record);
		cal_map_remove(&tracer->mapping_hashes, (uint64_t)tracee->pid);
		cal_map_remove(&tracer->mapping_looks, (uint64_t)tracee->pid);
		cal_map_remove(&tracer->last_signals, (uint64_t)tracee->pid);
	}
	forget(tracer, tracee);
}

static void resume(struct cal_tracer *tracer, struct cal_tracee *tracee, int signal_number)
{
	bool is_guarded = !tracer->is_finishing && !tracee->custody && cal_monotonic_ns() < tracee->guarded_until_ns;
	bool stops_at_calls = cal_tracee_is_mending(tracee) || tracee->is_call_disturbed || is_guarded ||
			      (cal_tracer_traces_calls(tracer) && tracee->tid != tracer->unstarted);
	tracee->awaits_call = stops_at_calls && !tracee->is_in_call;
	tracee->has_stopped = true;
	tracee->call_start_ns = stops_at_calls ? tracee->call_start_ns : 0;
	if (tracee->deadline_ns)
		tracer->next_deadline_ns = CAL_MIN(tracer->next_deadline_ns, tracee->deadline_ns);
	ptrace(tracee->custody == CAL_STEPPING	 ? PTRACE_SINGLESTEP
	       : stops_at_calls			 ? PTRACE_SYSCALL
	       : tracee->custody == CAL_RELEASED ? PTRACE_DETACH
						 : PTRACE_CONT,
	       tracee->tid, NULL, (long)signal_number);
}

static void add_call_record(struct cal_tracer *tracer, struct cal_kernel_record record, uint32_t type, int64_t number,
			    int64_t result)
{
	const struct cal_raw_call raw = { .number = number, .result = result };
	record.type = type;
	record.pieces[CAL_PIECE_RAW] = (struct cal_bytes){ (const uint8_t *)&raw, sizeof(raw) };
	cal_chunk_add(tracer->poller.chunk, &record);
}

// The stack stands still until the call's end, so it is read while the call runs; unless that takes it away.
static void on_call_start(struct cal_tracer *tracer, struct cal_tracee *tracee, struct cal_kernel_record record,
			  int64_t number)
{
	struct user_regs_struct registers;
	bool has_registers = !ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers);
	bool keeps_stack = number != SYS_execve && number != SYS_execveat;
	if (keeps_stack)
		resume(tracer, tracee, 0);
	struct cal_kernel_record caller = cal_tracee_record(tracee, CAL_RECORD_CALLER);
	if (has_registers) {
		cal_tracee_capture(tracee, &registers, true, CALLER_STACK_COPY, &tracer->poller.storage, &caller);
		record.sample.register_abi = caller.sample.register_abi;
		caller.time_ns = record.time_ns;
		cal_chunk_add(tracer->poller.chunk, &caller);
	}
	add_call_record(tracer, record, CAL_RECORD_CALL, number, 0);
	tracee->maps_code =
		has_registers && (number == SYS_mmap || number == SYS_mprotect) && registers.rdx & PROT_EXEC;
	if (!keeps_stack)
		resume(tracer, tracee, 0);
}

// An ignored signal may wake one thread and be taken by another, so that this is the only stop which the first gets.
static int64_t mend_call_end(struct cal_tracer *tracer, struct cal_tracee *tracee, int64_t result)
{
	struct user_regs_struct registers;
	struct cal_blocked_call call;
	bool is_ours = tracee->is_call_disturbed || cal_tracee_is_mending(tracee);
	if ((!is_ours && result != -EINTR) || ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		return result;
	is_ours |= cal_interrupted_call(&registers, &call) && cal_call_is_fragile(&call);
	cal_tracee_mend(tracee, &registers, false);
	if (is_ours && cal_tracee_undo_interruption(tracee, &registers)) {
		ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL); // the restart needs something to be pending
		tracee->watch.was_woken = true;
	}
	if (tracer->is_leaving)
		cal_tracee_mend(tracee, &registers, true);
	return (int64_t)registers.rax;
}

static void on_call_stop(struct cal_tracer *tracer, struct cal_tracee *tracee, bool was_asked)
{
	struct cal_kernel_record record = cal_tracee_record(tracee, 0);
	struct __ptrace_syscall_info info = { 0 };
	ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof(info), &info);
	bool is_wanted = cal_plan_traces_calls(tracer->plan);
	tracee->is_in_call = info.op == PTRACE_SYSCALL_INFO_ENTRY;
	tracee->is_call_disturbed |= was_asked;
	if (tracee->is_in_call)
		tracee->call_start_ns = record.time_ns;
	if (is_wanted && tracee->is_in_call && !cal_tracee_is_mending(tracee)) {
		on_call_start(tracer, tracee, record, (int64_t)info.entry.nr);
		return;
	}
	int64_t result = 0;
	if (!tracee->is_in_call) {
		result = mend_call_end(tracer, tracee, info.exit.rval);
		if (tracee->is_call_disturbed && tracee->custody) // the translator still waits for its pause
			cal_tracer_interrupt(tracer, tracee);
		tracee->is_call_disturbed = false;
	}
	resume(tracer, tracee, 0);
	if (is_wanted && !tracee->is_in_call && !cal_tracee_is_mending(tracee))
		add_call_record(tracer, record, CAL_RECORD_RETURN, -1, result);
	if (tracee->maps_code)
		cal_tracer_update_mappings(tracer, tracee);
	tracee->maps_code = false;
}

static void give_up_mending(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	struct user_regs_struct registers;
	if (!cal_tracee_is_mending(tracee) || ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		return;
	if (cal_plan_traces_calls(tracer->plan))
		add_call_record(tracer, cal_tracee_record(tracee, 0), CAL_RECORD_RETURN, -1,
				tracee->is_completing ? 0 : -EINTR);
	cal_tracee_mend(tracee, &registers, true);
}

static void undo_interruption(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	struct user_regs_struct registers;
	if (!ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		cal_tracee_undo_interruption(tracee, &registers);
	if (tracer->is_leaving)
		give_up_mending(tracer, tracee);
}

// It interrupts a traced thread, as it would not another. A write that raises one has stopped short by itself.
static void on_ignored_signal(struct cal_tracer *tracer, struct cal_tracee *tracee, int number)
{
	struct user_regs_struct registers;
	struct cal_blocked_call call;
	if (ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		return;
	if (cal_interrupted_call(&registers, &call) && cal_call_is_fragile(&call) &&
	    cal_proc_status(tracee->tid, "Threads") > 1)
		tracee->guarded_until_ns = cal_monotonic_ns() + GUARD_NS;
	if ((number == SIGPIPE || number == SIGXFSZ) && (int64_t)registers.rax > 0 && !tracee->is_completing)
		cal_tracee_keep_result(tracee);
	else
		undo_interruption(tracer, tracee);
	tracee->watch.was_woken = true;
}

static void on_signal(struct cal_tracer *tracer, struct cal_tracee *tracee, int number)
{
	if (number == SIGPIPE && tracee->has_false_sigpipe) {
		tracee->has_false_sigpipe = false;
		resume(tracer, tracee, 0);
		return;
	}
	bool ends_step = tracee->custody == CAL_STEPPING && number == SIGTRAP;
	enum cal_disposition disposition = ends_step ? CAL_SIGNAL_HANDLED : cal_proc_disposition(tracee->tid, number);
	if (disposition != CAL_SIGNAL_IGNORED) {
		give_up_mending(tracer, tracee);
		if (disposition != CAL_SIGNAL_STOPS)
			number = translate(tracer, tracee,
					   (struct cal_stop){ .kind = CAL_STOP_SIGNAL, .signal = number });
		if (number)
			cal_map_set(&tracer->last_signals, (uint64_t)tracee->pid,
				    cal_pair((uint64_t)tracee->tid, (uint64_t)number));
	} else {
		on_ignored_signal(tracer, tracee, number);
	}
	// A handler that is installed meanwhile would start in native code.
	resume(tracer, tracee, disposition == CAL_SIGNAL_IGNORED && tracee->custody == CAL_TRANSLATED ? 0 : number);
}

// A thread also stops like this when it is born, and when its process gets SIGCONT.
static void on_interrupt(struct cal_tracer *tracer, struct cal_tracee *tracee, bool was_asked)
{
	if (was_asked && tracee->custody && tracee->is_completing)
		give_up_mending(tracer, tracee);
	if (was_asked)
		translate(tracer, tracee, (struct cal_stop){ .kind = CAL_STOP_PAUSE });
	undo_interruption(tracer, tracee);
	resume(tracer, tracee, 0);
}

// By job control, and it stays so.
static void on_suspension(struct cal_tracer *tracer, struct cal_tracee *tracee, bool was_asked)
{
	give_up_mending(tracer, tracee);
	cal_tracee_keep_result(tracee);
	if (was_asked)
		translate(tracer, tracee, (struct cal_stop){ .kind = CAL_STOP_PAUSE, .signal = SIGSTOP });
	ptrace(tracee->custody == CAL_RELEASED ? PTRACE_DETACH : PTRACE_LISTEN, tracee->tid, NULL, NULL);
}

static void sample_stopped(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	struct user_regs_struct registers;
	if (!ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		cal_poller_sample(&tracer->poller, tracee, &registers);
}

static void on_release(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	struct cal_kernel_record record = cal_tracee_record(tracee, PERF_RECORD_EXIT);
	cal_chunk_add(tracer->poller.chunk, &record);
	forget(tracer, tracee);
}

void cal_tracer_serve(struct cal_tracer *tracer, pid_t tid, int status)
{
	struct cal_tracee *tracee = cal_map_get_pointer(&tracer->tracees, (uint64_t)tid);
	if (!WIFSTOPPED(status)) {
		if (tracee)
			on_death(tracer, tracee, status);
		return;
	}
	tracee = tracee ?: meet(tracer, tid);
	bool was_asked = tracee->is_interrupted; // any stop serves an interruption
	set_interrupted(tracer, tracee, false);
	int event = status >> 16;
	tracee->is_in_call = event && event != PTRACE_EVENT_STOP;
	tracee->awaits_call = false;
	tracee->is_suspended = event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
	if (was_asked && cal_plan_polls(tracer->plan) && event != PTRACE_EVENT_EXEC && !cal_tracee_is_mending(tracee))
		sample_stopped(tracer, tracee);
	unsigned long message = 0;
	if (WSTOPSIG(status) == CAL_CALL_STOP) {
		on_call_stop(tracer, tracee, was_asked);
	} else if (!event) {
		on_signal(tracer, tracee, WSTOPSIG(status));
	} else if (tracee->is_suspended) {
		on_suspension(tracer, tracee, was_asked);
	} else if (event == PTRACE_EVENT_STOP) {
		on_interrupt(tracer, tracee, was_asked);
	} else {
		ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
		if (event == PTRACE_EVENT_EXEC)
			tracee = on_exec(tracer, tracee, (pid_t)message);
		else if (event == PTRACE_EVENT_EXIT)
			on_exit_stop(tracer, tracee, (int)message);
		else if (tracee->custody)
			await_birth(tracer, (pid_t)message);
		resume(tracer, tracee, 0);
	}
	if (tracee->custody == CAL_RELEASED && !cal_tracee_is_mending(tracee))
		on_release(tracer, tracee);
}
