#include "tracer.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cal/proc.h"
#include "existing.h"
#include "poller.h"
#include "translation.h"

#define OPTIONS                                                                                                        \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACEEXIT)
#define CALL_STOP (SIGTRAP | 0x80)

// Waking us takes longer than a thread takes to stop, so we wait for it awake.
#define SPIN_NS (100 * CAL_NS_PER_US)

#define TURN_NS (10 * CAL_NS_PER_MS) // of serving, before the other sources get theirs
#define PATIENCE_NS CAL_NS_PER_S
#define GUARD_NS CAL_NS_PER_S
// Without sampling, looks tell how old a wait is, and when a thread may be stopped for its calls to be traced.
#define WATCH_INTERVAL_NS (10 * CAL_NS_PER_MS)
#define NAME_INTERVAL_NS (50 * CAL_NS_PER_MS)

enum {
	REST_FACTOR = 10, // looking at threads takes at most a tenth of a CPU
	WATCH_REST_FACTOR = 100,
	MAX_SPIN_BACKOFF = 255,
	CALLER_STACK_COPY = 32 << 10,
	FAILURE_STACK_COPY = 16 << 20
};

struct cal_tracer {
	const struct cal_plan *plan;
	int signals;
	struct cal_map tracees;		     // by tid
	struct cal_poller poller;	     // with the records
	struct cal_translation *translation; // or NULL
	pid_t unstarted;		     // the root, until it executes the program
	size_t interrupted_count;
	struct cal_map last_signals; // by pid: the thread that took one, paired with its number
	bool is_finishing;	     // no more calls are recorded
	bool is_leaving;	     // nor completed
	unsigned spin_backoff;
	unsigned spins_to_skip;

	uint64_t next_deadline_ns; // of a restarted call, at the earliest
	uint64_t next_look_ns;
	uint64_t interval_ns;
	uint64_t worked_ns; // for the last look
	// Where there are no perf events, by pid: the hash of its mappings, and the look in which they were read.
	struct cal_map mapping_hashes;
	struct cal_map mapping_looks;
};

// Since Linux 6.12, a thread that asks for short turns gets them at once when it wakes.
static void ask_for_short_turns(void)
{
	struct { // the kernel's struct sched_attr, whose header clashes with the C library's
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice, priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attributes = { .size = sizeof(attributes), .nice = getpriority(PRIO_PROCESS, 0), .runtime_ns = SPIN_NS };
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static sigjmp_buf seizing;

static void abandon_seizing(int number)
{
	siglongjmp(seizing, number);
}

struct cal_error *cal_tracer_new(const struct cal_plan *plan, struct cal_tracer **out)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	struct cal_tracer *tracer = *out = CAL_NEW(struct cal_tracer);
	*tracer = (struct cal_tracer){ .plan = plan, .signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK) };
	tracer->poller =
		(struct cal_poller){ .plan = plan, .tracees = &tracer->tracees, .chunk = CAL_NEW(struct cal_chunk) };
	tracer->translation = plan->instrumentation ? cal_translation_new(plan, &tracer->poller.chunk) : NULL;
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = abandon_seizing }, NULL);
	if (cal_plan_polls(plan))
		ask_for_short_turns();
	if (cal_plan_polls(plan) && access("/proc/self/schedstat", R_OK))
		return cal_fail("sampling by tracing needs /proc/PID/schedstat, which this kernel lacks");
	return tracer->signals < 0 ? cal_fail_errno("cannot watch for signals") : NULL;
}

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

static struct cal_tracee *add_tracee(struct cal_tracer *tracer, pid_t pid, pid_t tid, bool is_new)
{
	struct cal_tracee *tracee = CAL_NEW(struct cal_tracee);
	*tracee = (struct cal_tracee){ .pid = pid, .tid = tid };
	cal_watch_open(tracee, is_new);
	cal_map_set(&tracer->tracees, (uint64_t)tid, (uintptr_t)tracee);
	return tracee;
}

static void interrupt(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	set_interrupted(tracer, tracee, !ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL));
}

static void serve_stops(struct cal_tracer *tracer, uint64_t deadline_ns);

// Seizing waits for an exec, which waits for us to see off the threads that we have already. So any stop ends the
// attempt, by a jump, since the kernel would restart it after a handler. Returns false then.
static bool try_to_seize(pid_t tid, bool *has_failed)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	if (sigsetjmp(seizing, true))
		return false;
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	*has_failed = ptrace(PTRACE_SEIZE, tid, NULL, OPTIONS);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	return true;
}

struct cal_error *cal_tracer_seize(struct cal_tracer *tracer, pid_t pid, pid_t tid)
{
	bool has_failed = false;
	while (!cal_map_get(&tracer->tracees, (uint64_t)tid) && !try_to_seize(tid, &has_failed))
		serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
	if (cal_map_get(&tracer->tracees, (uint64_t)tid))
		return NULL;
	if (has_failed && (pid_t)cal_proc_status(tid, "TracerPid") != gettid()) {
		if (!cal_proc_is_alive(tid))
			return NULL;
		return cal_proc_explain(tid, true)
			       ?: cal_fail("a seccomp filter or a security module forbids tracing process %d; in a "
					   "container, try '--cap-add SYS_PTRACE'",
					   pid);
	}
	add_tracee(tracer, pid, tid, false);
	return NULL;
}

struct cal_error *cal_tracer_add_root(struct cal_tracer *tracer, pid_t pid)
{
	tracer->unstarted = pid;
	return cal_tracer_seize(tracer, pid, pid);
}

void cal_tracer_add_waits(const struct cal_tracer *tracer, struct cal_waits *waits)
{
	cal_array_push(waits, (struct pollfd){ .fd = tracer->signals, .events = POLLIN });
}

// Where perf events tell of processes and mappings, the tracer does not.
static bool tells_of_tasks(const struct cal_tracer *tracer)
{
	return !cal_plan_has_events(tracer->plan);
}

static void update_mappings(struct cal_tracer *tracer, const struct cal_tracee *tracee)
{
	if (!tells_of_tasks(tracer))
		return;
	uint64_t hash = cal_map_get(&tracer->mapping_hashes, (uint64_t)tracee->pid);
	cal_describe_mappings(tracer->poller.chunk, cal_tracee_record(tracee, 0), false, &hash);
	cal_map_set(&tracer->mapping_hashes, (uint64_t)tracee->pid, hash ?: 1);
}

static void update_name(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	struct cal_kernel_record model = cal_tracee_record(tracee, 0);
	if (tells_of_tasks(tracer))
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
		ptrace(PTRACE_SETOPTIONS, tracee->tid, NULL, OPTIONS | (tracee->custody ? PTRACE_O_EXITKILL : 0));
	return stop.signal;
}

// A new thread's first stop may come before its parent's.
static struct cal_tracee *meet(struct cal_tracer *tracer, pid_t tid)
{
	CAL_AUTO_ARRAY struct cal_buffer status = { 0 };
	cal_proc_read(tid, "status", &status);
	struct cal_tracee *tracee = add_tracee(tracer, (pid_t)cal_status_field(&status, "Tgid") ?: tid, tid, true);
	struct cal_kernel_record record = cal_tracee_record(tracee, PERF_RECORD_FORK);
	record.parent.pid = record.parent.tid =
		tracee->pid == tid ? (uint32_t)cal_status_field(&status, "PPid") : record.pid;
	if (tells_of_tasks(tracer))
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

	struct cal_tracee *tracee = add_tracee(tracer, pid, pid, true);
	struct cal_kernel_record model = cal_tracee_record(tracee, 0);
	model.misc = PERF_RECORD_MISC_COMM_EXEC;
	if (tells_of_tasks(tracer))
		cal_describe_name(tracer->poller.chunk, model);
	cal_describe_program(tracer->poller.chunk, model);
	update_mappings(tracer, tracee);
	translate(tracer, tracee, (struct cal_stop){ .kind = CAL_STOP_EXEC });
	return tracee;
}

// The signal has been delivered to one of the threads, unless it is one that cannot be.
static bool has_failed(const struct cal_tracer *tracer, const struct cal_tracee *tracee, int number)
{
	uint64_t last = cal_map_get(&tracer->last_signals, (uint64_t)tracee->pid);
	return tracee->tid == ((int)last == number ? (pid_t)(last >> 32) : tracee->pid);
}

static void on_exit_stop(struct cal_tracer *tracer, struct cal_tracee *tracee, int status)
{
	struct user_regs_struct registers;
	struct cal_kernel_record record = cal_tracee_record(tracee, CAL_RECORD_FAILURE);
	bool has_registers = !ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers);
	update_name(tracer, tracee);
	translate(tracer, tracee,
		  (struct cal_stop){ .kind = CAL_STOP_END, .registers = has_registers ? &registers : NULL });
	if (WIFSIGNALED(status) && has_failed(tracer, tracee, WTERMSIG(status)) && has_registers) {
		update_mappings(tracer, tracee);
		record.time_ns = cal_monotonic_ns();
		cal_tracee_capture(tracee, &registers, true, FAILURE_STACK_COPY, &tracer->poller.storage, &record);
		record.sample.period = (uint64_t)WTERMSIG(status);
		record.sample.data_address = cal_tracee_return_address(tracee, &registers);
		cal_chunk_add(tracer->poller.chunk, &record);
	}
	cal_poller_settle(&tracer->poller, tracee);
	record = cal_tracee_record(tracee, PERF_RECORD_READ);
	cal_proc_cpu_ns(tracee->tid, &record.reading.value);
	if (tells_of_tasks(tracer)) {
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
	if (!tracee->has_ended && tells_of_tasks(tracer))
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

static bool traces_calls(const struct cal_tracer *tracer)
{
	return cal_plan_traces_calls(tracer->plan) && !tracer->is_finishing;
}

static void resume(struct cal_tracer *tracer, struct cal_tracee *tracee, int signal_number)
{
	bool is_guarded = !tracer->is_finishing && !tracee->custody && cal_monotonic_ns() < tracee->guarded_until_ns;
	bool stops_at_calls = cal_tracee_is_mending(tracee) || tracee->is_call_disturbed || is_guarded ||
			      (traces_calls(tracer) && tracee->tid != tracer->unstarted);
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
			interrupt(tracer, tracee);
		tracee->is_call_disturbed = false;
	}
	resume(tracer, tracee, 0);
	if (is_wanted && !tracee->is_in_call && !cal_tracee_is_mending(tracee))
		add_call_record(tracer, record, CAL_RECORD_RETURN, -1, result);
	if (tracee->maps_code)
		update_mappings(tracer, tracee);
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
		translate(tracer, tracee, (struct cal_stop){ .kind = CAL_STOP_PAUSE });
	ptrace(tracee->custody == CAL_RELEASED ? PTRACE_DETACH : PTRACE_LISTEN, tracee->tid, NULL, NULL);
}

static void sample_stopped(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	struct user_regs_struct registers;
	if (!ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		cal_poller_sample(&tracer->poller, tracee, &registers);
}

static void serve(struct cal_tracer *tracer, pid_t tid, int status);

// A new thread needs its parent's translation, which must still be there.
static void await_birth(struct cal_tracer *tracer, pid_t tid)
{
	int status = 0;
	if (!cal_map_get(&tracer->tracees, (uint64_t)tid) && waitpid(tid, &status, __WALL) == tid)
		serve(tracer, tid, status);
}

static void on_release(struct cal_tracer *tracer, struct cal_tracee *tracee)
{
	struct cal_kernel_record record = cal_tracee_record(tracee, PERF_RECORD_EXIT);
	cal_chunk_add(tracer->poller.chunk, &record);
	forget(tracer, tracee);
}

static void serve(struct cal_tracer *tracer, pid_t tid, int status)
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
	if (WSTOPSIG(status) == CALL_STOP) {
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

// Where the thread needs our own CPU to get on, waiting awake fails, and is tried ever less often. Yielding instead
// would put off our next turn until the thread makes a system call, and the samples would gather there.
static bool spins(struct cal_tracer *tracer, uint64_t waited_ns)
{
	if (tracer->spins_to_skip) {
		tracer->spins_to_skip--;
		return false;
	}
	if (waited_ns > SPIN_NS)
		tracer->spins_to_skip = tracer->spin_backoff = CAL_MIN(2 * tracer->spin_backoff + 1, MAX_SPIN_BACKOFF);
	return waited_ns <= SPIN_NS;
}

// A stop for a signal is only looked at: collecting it would lose the signal, should we be killed before we pass it on.
static pid_t next_stop(const struct cal_tracer *tracer, int *status)
{
	if (tracer->translation)
		return waitpid(-1, status, __WALL | WNOHANG);
	siginfo_t info = { 0 };
	if (waitid(P_ALL, 0, &info, WEXITED | __WALL | WNOHANG | WNOWAIT))
		return -1;
	*status = W_STOPCODE(info.si_status);
	if (!info.si_pid || (info.si_code == CLD_TRAPPED && info.si_status < NSIG))
		return info.si_pid;
	return waitpid(info.si_pid, status, __WALL | WNOHANG);
}

// It goes on for as long as stops keep coming, up to a deadline.
static void serve_stops(struct cal_tracer *tracer, uint64_t deadline_ns)
{
	struct signalfd_siginfo info;
	(void)!read(tracer->signals, &info, sizeof(info));
	bool expects_more = tracer->interrupted_count;
	bool has_spun = false;
	for (uint64_t now_ns = cal_monotonic_ns(), last_ns = now_ns; now_ns < deadline_ns;
	     now_ns = cal_monotonic_ns()) {
		int status = 0;
		pid_t tid = next_stop(tracer, &status);
		if (tid > 0) {
			tracer->spin_backoff = has_spun ? 0 : tracer->spin_backoff;
			has_spun = false;
			size_t asked_count = tracer->interrupted_count;
			serve(tracer, tid, status);
			last_ns = cal_monotonic_ns();
			tracer->worked_ns += tracer->interrupted_count < asked_count ? last_ns - now_ns : 0;
			expects_more = tracer->interrupted_count || traces_calls(tracer);
		} else if (tid < 0 || !expects_more || !spins(tracer, now_ns - last_ns)) {
			return;
		} else {
			has_spun = true;
		}
	}
	kill(getpid(), SIGCHLD); // some may be left
}

static void look_at(struct cal_tracer *tracer, struct cal_tracee *tracee, uint64_t now_ns)
{
	if (traces_calls(tracer) && !tracee->has_stopped && cal_watch_allows_stop(tracee))
		interrupt(tracer, tracee);
	if (traces_calls(tracer) && tracee->has_stopped && !cal_plan_polls(tracer->plan))
		return;
	size_t first = tracer->poller.chunk->records.count;
	enum cal_look look = cal_poller_look(&tracer->poller, tracee, now_ns, tracer->interval_ns);
	if (look == CAL_NOTHING_NEW || !cal_plan_polls(tracer->plan))
		return;
	size_t last = tracer->poller.chunk->records.count;
	if (tells_of_tasks(tracer) && cal_map_get(&tracer->mapping_looks, (uint64_t)tracee->pid) != now_ns) {
		cal_map_set(&tracer->mapping_looks, (uint64_t)tracee->pid, now_ns);
		update_mappings(tracer, tracee);
	}
	if (now_ns - tracee->named_ns > NAME_INTERVAL_NS)
		update_name(tracer, tracee);
	for (size_t i = first; i < last; i++) // its stack comes after its mappings
		tracer->poller.chunk->records.items[i].time_ns = cal_monotonic_ns();
	if (look == CAL_MUST_STOP)
		interrupt(tracer, tracee);
}

// The interval varies, so that it falls into step with nothing, and grows with the work that a look takes.
static void look(struct cal_tracer *tracer, uint64_t now_ns)
{
	uint64_t period_ns =
		cal_plan_polls(tracer->plan) ? tracer->plan->measurement->sampling.period : WATCH_INTERVAL_NS;
	uint64_t rest_ns = (cal_plan_polls(tracer->plan) ? REST_FACTOR : WATCH_REST_FACTOR) * tracer->worked_ns;
	tracer->interval_ns = CAL_MIN(CAL_MAX(period_ns, rest_ns), PATIENCE_NS);
	tracer->next_look_ns = now_ns + tracer->interval_ns / 2 + cal_mix(now_ns) % tracer->interval_ns;
	size_t at = 0;
	for (struct cal_tracee *tracee; (tracee = cal_map_next_pointer(&tracer->tracees, &at));)
		if (!tracee->is_interrupted && !tracee->has_ended && tracee->tid != tracer->unstarted)
			look_at(tracer, tracee, now_ns);
	tracer->worked_ns = cal_monotonic_ns() - now_ns;
}

static void interrupt_for_translation(struct cal_tracer *tracer)
{
	CAL_AUTO_ARRAY struct cal_numbers tids = { 0 };
	cal_translation_work(tracer->translation, &tids);
	cal_array_each(tid, &tids) {
		struct cal_tracee *tracee = cal_map_get_pointer(&tracer->tracees, *tid);
		if (!tracee->is_interrupted)
			interrupt(tracer, tracee);
	}
}

static void interrupt_late_calls(struct cal_tracer *tracer, uint64_t now_ns)
{
	tracer->next_deadline_ns = UINT64_MAX;
	size_t at = 0;
	for (struct cal_tracee *tracee; (tracee = cal_map_next_pointer(&tracer->tracees, &at));)
		if (tracee->deadline_ns > now_ns)
			tracer->next_deadline_ns = CAL_MIN(tracer->next_deadline_ns, tracee->deadline_ns);
		else if (tracee->deadline_ns && tracee->is_in_call)
			ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
}

uint64_t cal_tracer_work(struct cal_tracer *tracer)
{
	serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
	if (tracer->translation)
		interrupt_for_translation(tracer);
	uint64_t now_ns = cal_monotonic_ns();
	if (now_ns >= tracer->next_look_ns) {
		look(tracer, now_ns);
		serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
	}
	if (now_ns >= tracer->next_deadline_ns)
		interrupt_late_calls(tracer, now_ns);
	return CAL_MIN(tracer->next_look_ns, tracer->next_deadline_ns);
}

void cal_tracer_await(struct cal_tracer *tracer, int descriptor)
{
	struct pollfd waits[] = { { .fd = descriptor, .events = POLLIN }, { .fd = tracer->signals, .events = POLLIN } };
	while (tracer->unstarted && poll(waits, CAL_COUNT(waits), -1) >= 0 && !waits[0].revents)
		serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
}

size_t cal_tracer_backlog(const struct cal_tracer *tracer)
{
	return tracer->poller.chunk->size;
}

struct cal_chunk *cal_tracer_take(struct cal_tracer *tracer)
{
	struct cal_chunk *chunk = tracer->poller.chunk;
	tracer->poller.chunk = CAL_NEW(struct cal_chunk);
	return chunk;
}

// A thread that is let go at the start of a call has that interrupted, so none may be on its way to such a stop.
static bool has_work_left(struct cal_tracer *tracer)
{
	bool has_work = tracer->interrupted_count && !tracer->is_leaving;
	size_t at = 0;
	for (struct cal_tracee *tracee; (tracee = cal_map_next_pointer(&tracer->tracees, &at));) {
		if (tracee->has_ended)
			continue;
		bool must_stop = cal_tracee_is_mending(tracee) ? tracee->is_completing && tracer->is_leaving
							       : tracee->awaits_call;
		if (must_stop && !tracee->is_interrupted)
			interrupt(tracer, tracee);
		has_work |= tracee->is_completing || tracee->awaits_call || tracee->is_call_disturbed;
	}
	return has_work;
}

static void finish_work(struct cal_tracer *tracer)
{
	struct pollfd wait = { .fd = tracer->signals, .events = POLLIN };
	uint64_t deadline_ns = cal_monotonic_ns() + PATIENCE_NS;
	while (has_work_left(tracer) && cal_monotonic_ns() < deadline_ns && cal_poll_until(&wait, 1, deadline_ns) > 0)
		serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
}

// A transfer that is still blocked after a while returns its part, as it would after Ctrl-Z.
void cal_tracer_finish(struct cal_tracer *tracer)
{
	bool is_first = !tracer->is_finishing;
	tracer->is_finishing = true;
	serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
	while (is_first && tracer->translation && !cal_translation_leave(tracer->translation)) {
		interrupt_for_translation(tracer);
		poll(&(struct pollfd){ .fd = tracer->signals, .events = POLLIN }, 1, -1);
		serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
	}
	finish_work(tracer);
	tracer->is_leaving = true;
	finish_work(tracer);
	size_t at = 0;
	for (struct cal_tracee *tracee; (tracee = cal_map_next_pointer(&tracer->tracees, &at));)
		if (is_first && !tracee->has_ended)
			cal_poller_settle(&tracer->poller, tracee);
}
