#include "tracer.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>

#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cal/proc.h"
#include "stops.h"

// Waking us takes longer than a thread takes to stop, so we wait for it awake.
#define SPIN_NS (100 * CAL_NS_PER_US)

#define TURN_NS (10 * CAL_NS_PER_MS) // of serving, before the other sources get theirs
#define PATIENCE_NS CAL_NS_PER_S

// Without sampling, looks tell how old a wait is, and when a thread may be stopped for its calls to be traced.
#define WATCH_INTERVAL_NS (10 * CAL_NS_PER_MS)
#define QUICK_LOOK_NS (200 * CAL_NS_PER_US)
#define NAME_INTERVAL_NS (50 * CAL_NS_PER_MS)

enum {
	REST_FACTOR = 10,      // looking at threads takes at most a tenth of a CPU
	LONG_REST_FACTOR = 40, // and far less where it is slow, since that may be a busy thread's CPU
	WATCH_REST_FACTOR = 100,
	MAX_SPIN_BACKOFF = 255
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
	*has_failed = ptrace(PTRACE_SEIZE, tid, NULL, CAL_TRACE_OPTIONS);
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
	cal_tracer_add(tracer, pid, tid, false);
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
			cal_tracer_serve(tracer, tid, status);
			last_ns = cal_monotonic_ns();
			tracer->worked_ns += tracer->interrupted_count < asked_count ? last_ns - now_ns : 0;
			expects_more = tracer->interrupted_count || cal_tracer_traces_calls(tracer);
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
	if (cal_tracer_traces_calls(tracer) && !tracee->has_stopped && cal_watch_allows_stop(tracee))
		cal_tracer_interrupt(tracer, tracee);
	if (cal_tracer_traces_calls(tracer) && tracee->has_stopped && !cal_plan_polls(tracer->plan))
		return;
	size_t first = tracer->poller.chunk->records.count;
	enum cal_look look = cal_poller_look(&tracer->poller, tracee, now_ns, tracer->interval_ns);
	if (look == CAL_NOTHING_NEW || !cal_plan_polls(tracer->plan))
		return;
	size_t last = tracer->poller.chunk->records.count;
	if (cal_tracer_tells_of_tasks(tracer) && cal_map_get(&tracer->mapping_looks, (uint64_t)tracee->pid) != now_ns) {
		cal_map_set(&tracer->mapping_looks, (uint64_t)tracee->pid, now_ns);
		cal_tracer_update_mappings(tracer, tracee);
	}
	if (now_ns - tracee->named_ns > NAME_INTERVAL_NS)
		cal_tracer_update_name(tracer, tracee);
	for (size_t i = first; i < last; i++) // its stack comes after its mappings
		tracer->poller.chunk->records.items[i].time_ns = cal_monotonic_ns();
	if (look == CAL_MUST_STOP)
		cal_tracer_interrupt(tracer, tracee);
}

// The interval varies, so that it falls into step with nothing, and grows with the work that a look takes.
static void look(struct cal_tracer *tracer, uint64_t now_ns)
{
	uint64_t period_ns =
		cal_plan_polls(tracer->plan) ? tracer->plan->measurement->sampling.period : WATCH_INTERVAL_NS;
	// One slow look may only have been preempted, and a long rest after it would bias the samples.
	uint64_t worked_ns = CAL_MIN(tracer->worked_ns, tracer->earlier_worked_ns);
	uint64_t quick_ns = CAL_MIN(worked_ns, QUICK_LOOK_NS);
	tracer->earlier_worked_ns = tracer->worked_ns;
	uint64_t rest_ns = cal_plan_polls(tracer->plan)
				   ? REST_FACTOR * quick_ns + LONG_REST_FACTOR * (worked_ns - quick_ns)
				   : WATCH_REST_FACTOR * worked_ns;
	tracer->interval_ns = CAL_MIN(CAL_MAX(period_ns, rest_ns), PATIENCE_NS);
	tracer->next_look_ns = now_ns + tracer->interval_ns / 2 + cal_mix(now_ns) % tracer->interval_ns;
	// Busy threads come last, since they stay stopped until the look is over.
	CAL_AUTO_ARRAY CAL_ARRAY(struct cal_tracee *) busy = { 0 };
	size_t at = 0;
	for (struct cal_tracee *tracee; (tracee = cal_map_next_pointer(&tracer->tracees, &at));) {
		if (tracee->is_interrupted || tracee->has_ended || tracee->tid == tracer->unstarted)
			continue;
		if (tracee->watch.is_blocked)
			look_at(tracer, tracee, now_ns);
		else
			cal_array_push(&busy, tracee);
	}
	cal_array_each(tracee, &busy)
		look_at(tracer, *tracee, now_ns);
	tracer->worked_ns = cal_monotonic_ns() - now_ns;
}

static void interrupt_for_translation(struct cal_tracer *tracer)
{
	CAL_AUTO_ARRAY struct cal_numbers tids = { 0 };
	cal_translation_work(tracer->translation, &tids);
	cal_array_each(tid, &tids) {
		struct cal_tracee *tracee = cal_map_get_pointer(&tracer->tracees, *tid);
		if (!tracee->is_interrupted)
			cal_tracer_interrupt(tracer, tracee);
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
static bool has_work_left(struct cal_tracer *tracer, bool with_transfers)
{
	bool has_work = tracer->interrupted_count && !tracer->is_leaving;
	size_t at = 0;
	for (struct cal_tracee *tracee; (tracee = cal_map_next_pointer(&tracer->tracees, &at));) {
		if (tracee->has_ended)
			continue;
		bool must_stop = cal_tracee_is_mending(tracee) ? tracee->is_completing && tracer->is_leaving
							       : tracee->awaits_call;
		if (must_stop && !tracee->is_interrupted)
			cal_tracer_interrupt(tracer, tracee);
		has_work |=
			(with_transfers && tracee->is_completing) || tracee->awaits_call || tracee->is_call_disturbed;
	}
	return has_work;
}

static void finish_work(struct cal_tracer *tracer, bool with_transfers)
{
	struct pollfd wait = { .fd = tracer->signals, .events = POLLIN };
	uint64_t deadline_ns = cal_monotonic_ns() + PATIENCE_NS;
	while (has_work_left(tracer, with_transfers) && cal_monotonic_ns() < deadline_ns &&
	       cal_poll_until(&wait, 1, deadline_ns) > 0)
		serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
}

void cal_tracer_finish(struct cal_tracer *tracer)
{
	if (tracer->is_finishing)
		return;
	tracer->is_finishing = true;
	serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
	while (tracer->translation && !cal_translation_leave(tracer->translation)) {
		interrupt_for_translation(tracer);
		poll(&(struct pollfd){ .fd = tracer->signals, .events = POLLIN }, 1, -1);
		serve_stops(tracer, cal_monotonic_ns() + TURN_NS);
	}
	finish_work(tracer, false);
	size_t at = 0;
	for (struct cal_tracee *tracee; (tracee = cal_map_next_pointer(&tracer->tracees, &at));)
		if (!tracee->has_ended)
			cal_poller_settle(&tracer->poller, tracee);
}

static bool is_mending(const struct cal_tracer *tracer)
{
	size_t at = 0;
	for (struct cal_tracee *tracee; (tracee = cal_map_next_pointer(&tracer->tracees, &at));)
		if (!tracee->has_ended && cal_tracee_is_mending(tracee))
			return true;
	return false;
}

// A transfer that is still blocked after a while returns its part, as it would after Ctrl-Z.
void cal_tracer_leave(struct cal_tracer *tracer, int descriptor)
{
	cal_tracer_finish(tracer);
	tracer->next_look_ns = UINT64_MAX;
	struct pollfd waits[] = { { .fd = descriptor, .events = POLLIN }, { .fd = tracer->signals, .events = POLLIN } };
	while (descriptor >= 0 && !waits[0].revents) {
		uint64_t deadline_ns = cal_tracer_work(tracer);
		cal_chunk_free(cal_tracer_take(tracer));
		if (!is_mending(tracer))
			break;
		cal_poll_until(waits, CAL_COUNT(waits), deadline_ns == UINT64_MAX ? 0 : deadline_ns);
	}
	finish_work(tracer, true);
	tracer->is_leaving = true;
	finish_work(tracer, true);
}
