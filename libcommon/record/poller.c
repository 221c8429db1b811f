#include "poller.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cal/proc.h"
#include "waits.h"

// A long wait is written in parts, so that a recording that is killed has it.
#define PAYMENT_INTERVAL_NS (500 * CAL_NS_PER_MS)
#define KERNEL_TIME_STEP_NS (10 * CAL_NS_PER_MS)

enum {
	MAX_STACK_COPY = 16 << 20,
	// Waits that no look sees add up to about one interval for each that one does. More is time in our own stops.
	MAX_UNSEEN_INTERVALS = 4,
};

// Descriptors are kept only while there are plenty.
static bool may_keep(int descriptor)
{
	struct rlimit limit;
	return !getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)descriptor < limit.rlim_cur / 2;
}

// Reads a line of numbers from one of a thread's files, and returns how many there are.
static size_t read_numbers(pid_t tid, const char *name, int *descriptor, uint64_t *numbers, size_t count)
{
	bool was_open = *descriptor >= 0;
	*descriptor = was_open ? *descriptor : cal_proc_open(tid, name);
	char line[256];
	ssize_t size = pread(*descriptor, line, sizeof(line) - 1, 0);
	if (!was_open && !may_keep(*descriptor))
		cal_descriptor_close(descriptor);
	line[CAL_MAX(size, 0)] = 0;
	size_t found = 0;
	for (char *at = line, *end = NULL; found < count; at = end, found++) {
		numbers[found] = strtoull(at, &end, 0);
		if (end == at)
			break;
	}
	return found;
}

// Returns how many more turns on a CPU the thread has had.
static uint64_t account(struct cal_tracee *tracee, uint64_t now_ns)
{
	struct cal_watch *watch = &tracee->watch;
	uint64_t numbers[3];
	if (read_numbers(tracee->tid, "schedstat", &watch->statistics, numbers, CAL_COUNT(numbers)) <
	    CAL_COUNT(numbers))
		return 0;
	uint64_t running_ns = numbers[0] - CAL_MIN(numbers[0], watch->cpu_ns);
	uint64_t runnable_ns = numbers[1] - CAL_MIN(numbers[1], watch->delay_ns);
	uint64_t turns = numbers[2] - watch->turns;
	watch->owed_running.running_ns += running_ns;
	watch->owed_running.runnable_ns += runnable_ns;
	watch->owed_blocked_ns += (int64_t)(now_ns - watch->looked_ns - running_ns - runnable_ns);
	watch->looked_ns = now_ns;
	watch->cpu_ns = numbers[0];
	watch->delay_ns = numbers[1];
	watch->turns = numbers[2];
	return turns;
}

void cal_watch_open(struct cal_tracee *tracee, bool is_new)
{
	struct cal_watch *watch = &tracee->watch;
	*watch = (struct cal_watch){ .statistics = -1, .call_file = -1 };
	account(tracee, cal_monotonic_ns());
	watch->owed_running = (struct cal_wall_times){ 0 };
	watch->owed_blocked_ns = 0;
	watch->is_fresh = !is_new;
	watch->in_calls_ns = is_new ? 0 : cal_proc_kernel_ns(tracee->tid);
}

void cal_watch_close(struct cal_watch *watch)
{
	cal_descriptor_close(&watch->statistics);
	cal_descriptor_close(&watch->call_file);
}

// False if the thread is running or runnable.
static bool read_call(struct cal_tracee *tracee, struct cal_blocked_call *call)
{
	struct cal_watch *watch = &tracee->watch;
	uint64_t numbers[9];
	size_t count = read_numbers(tracee->tid, "syscall", &watch->call_file, numbers, CAL_COUNT(numbers));
	if (count < 3)
		return false;
	*call = (struct cal_blocked_call){ .number = (int64_t)numbers[0],
					   .stack_pointer = numbers[count - 2],
					   .program_counter = numbers[count - 1] };
	memcpy(call->arguments, numbers + 1, (count - 3) * sizeof(*numbers));
	if (call->number >= 0 && (call->stack_pointer | call->program_counter) <= UINT32_MAX)
		call->number = CAL_NARROW_CALL;
	if (call->number == SYS_restart_syscall)
		call->number = call->program_counter == watch->call.program_counter ? watch->call.number
										    : cal_restarted_call(call);
	return true;
}

bool cal_watch_allows_stop(struct cal_tracee *tracee)
{
	struct cal_blocked_call call;
	return !read_call(tracee, &call) || !cal_call_must_not_stop(tracee, &call, false);
}

static void pay(struct cal_poller *poller, struct cal_kernel_record record, struct cal_wall_times times)
{
	record.pieces[CAL_PIECE_VALUES] = (struct cal_bytes){ (const uint8_t *)&times, sizeof(times) };
	cal_chunk_add(poller->chunk, &record);
}

static void pay_blocked(struct cal_poller *poller, struct cal_watch *watch, struct cal_kernel_record record)
{
	int64_t blocked_ns = CAL_MAX(watch->owed_blocked_ns, 0);
	pay(poller, record,
	    (struct cal_wall_times){ .looks = watch->blocked_looks, .blocked_ns = (uint64_t)blocked_ns });
	watch->owed_blocked_ns -= blocked_ns;
	watch->blocked_looks = 0;
	watch->paid_ns = record.time_ns;
}

static void pay_running(struct cal_poller *poller, struct cal_watch *watch, struct cal_kernel_record record)
{
	record.sample.period = watch->owed_running.running_ns;
	if (poller->plan->measurement->has_wall_clock)
		pay(poller, record, watch->owed_running);
	else
		cal_chunk_add(poller->chunk, &record);
	watch->owed_running = (struct cal_wall_times){ 0 };
}

static size_t stack_limit(const struct cal_poller *poller)
{
	return poller->plan->measurement->has_call_stacks ? MAX_STACK_COPY : 0;
}

static void add_wait(struct cal_poller *poller, struct cal_tracee *tracee, const struct user_regs_struct *registers,
		     bool has_all)
{
	struct cal_kernel_record record = cal_tracee_record(tracee, CAL_RECORD_WAITING);
	cal_tracee_capture(tracee, registers, has_all, stack_limit(poller), &poller->storage, &record);
	poller->texts.count = 0;
	record.sample.data_address = cal_wait_describe(tracee, &tracee->watch.call, poller->tracees, &poller->texts);
	record.pieces[CAL_PIECE_RAW] = cal_buffer_bytes(&poller->texts);
	pay_blocked(poller, &tracee->watch, record);
}

// The kernel shows where a blocked thread is, but not the registers that callers with frame pointers need.
static enum cal_look begin_wait(struct cal_poller *poller, struct cal_tracee *tracee,
				const struct cal_blocked_call *call, bool was_fresh)
{
	struct cal_watch *watch = &tracee->watch;
	watch->call = *call;
	watch->is_blocked = true;
	if (cal_call_timeout_ns(tracee, call))
		watch->switches = cal_proc_status(tracee->tid, "voluntary_ctxt_switches");
	watch->blocked_since_ns = was_fresh ? 0 : cal_monotonic_ns();
	if (!poller->plan->measurement->has_wall_clock)
		return CAL_NOTHING_NEW;
	watch->blocked_looks++;
	if (!cal_call_must_not_stop(tracee, call, !was_fresh) && !cal_tracee_is_mending(tracee))
		return CAL_MUST_STOP;
	struct user_regs_struct registers = { .rsp = call->stack_pointer,
					      .rip = call->program_counter,
					      .orig_rax = (uint64_t)call->number,
					      .fs_base = watch->thread_data };
	add_wait(poller, tracee, &registers, false);
	return CAL_NEW_STACK;
}

static bool is_same_call(const struct cal_blocked_call *one, const struct cal_blocked_call *other)
{
	return one->number == other->number && one->stack_pointer == other->stack_pointer &&
	       one->program_counter == other->program_counter && one->arguments[0] == other->arguments[0];
}

enum cal_look cal_poller_look(struct cal_poller *poller, struct cal_tracee *tracee, uint64_t now_ns,
			      uint64_t interval_ns)
{
	struct cal_watch *watch = &tracee->watch;
	bool has_wall_clock = poller->plan->measurement->has_wall_clock;
	int64_t owed_ns = watch->owed_blocked_ns;
	uint64_t turns = account(tracee, now_ns);
	bool was_fresh = watch->is_fresh;
	watch->is_fresh = false;
	struct cal_blocked_call call = watch->call;
	bool is_blocked = (watch->is_blocked && !turns) || read_call(tracee, &call);
	bool waits_on = watch->is_blocked &&
			(!turns || (turns == watch->was_woken && (!is_blocked || is_same_call(&call, &watch->call))));
	watch->was_woken &= !turns || !is_blocked;
	if (waits_on && is_blocked) {
		watch->blocked_looks++;
		if (has_wall_clock && now_ns - watch->paid_ns > PAYMENT_INTERVAL_NS)
			pay_blocked(poller, watch, cal_tracee_record(tracee, CAL_RECORD_WAITING));
		return CAL_NOTHING_NEW;
	}

	if (watch->is_blocked && has_wall_clock) { // the last wait gets what was owed at the last look
		int64_t since_ns = watch->owed_blocked_ns - owed_ns;
		watch->owed_blocked_ns = owed_ns + CAL_MIN(since_ns, 0);
		pay_blocked(poller, watch, cal_tracee_record(tracee, CAL_RECORD_WAITING));
		watch->owed_blocked_ns += CAL_MAX(since_ns, 0);
	}
	if (is_blocked)
		return begin_wait(poller, tracee, &call, was_fresh);
	watch->is_blocked = false;
	watch->owed_blocked_ns = CAL_MIN(watch->owed_blocked_ns, (int64_t)(MAX_UNSEEN_INTERVALS * interval_ns));
	watch->owed_running.looks++;
	bool is_due =
		has_wall_clock || 2 * watch->owed_running.running_ns >= poller->plan->measurement->sampling.period;
	return is_due && !cal_tracee_is_mending(tracee) ? CAL_MUST_STOP : CAL_NOTHING_NEW;
}

// A thread that makes a system call while our interruption is on its way stops at that call's end. Such stops would
// take many times their share, so they stand for no more than the kernel says that the thread has spent in it.
static bool is_fair_stop(struct cal_tracee *tracee, const struct user_regs_struct *registers)
{
	struct cal_watch *watch = &tracee->watch;
	uint64_t wanted_ns = watch->in_calls_ns + watch->owed_running.running_ns / 2;
	if ((int64_t)registers->orig_rax < 0 || !watch->has_run)
		return true;
	if (wanted_ns > watch->kernel_ns)
		watch->kernel_ns = cal_proc_kernel_ns(tracee->tid) + KERNEL_TIME_STEP_NS / 2;
	if (wanted_ns > watch->kernel_ns)
		return false;
	watch->in_calls_ns += watch->owed_running.running_ns;
	return true;
}

// A thread that was seen blocked may have moved on before it stopped. Its wait then stays owed.
void cal_poller_sample(struct cal_poller *poller, struct cal_tracee *tracee, const struct user_regs_struct *registers)
{
	struct cal_watch *watch = &tracee->watch;
	struct cal_blocked_call call;
	watch->thread_data = registers->fs_base;
	if (!watch->is_blocked && !is_fair_stop(tracee, registers))
		return;
	if (!watch->is_blocked) {
		watch->has_run = true;
		struct cal_kernel_record record = cal_tracee_record(
			tracee, poller->plan->measurement->has_wall_clock ? CAL_RECORD_RUNNING : PERF_RECORD_SAMPLE);
		cal_tracee_capture(tracee, registers, true, stack_limit(poller), &poller->storage, &record);
		pay_running(poller, watch, record);
		return;
	}
	bool is_interrupted = cal_interrupted_call(registers, &call);
	if (call.stack_pointer == watch->call.stack_pointer && call.program_counter == watch->call.program_counter)
		add_wait(poller, tracee, registers, true);
	else
		watch->is_blocked = false;
	watch->is_blocked &= is_interrupted;
	account(tracee, cal_monotonic_ns());
	watch->was_woken = watch->is_blocked;
}

void cal_poller_settle(struct cal_poller *poller, struct cal_tracee *tracee)
{
	struct cal_watch *watch = &tracee->watch;
	if (!poller->plan->measurement->has_wall_clock)
		return;
	account(tracee, cal_monotonic_ns());
	if (watch->is_blocked && !tracee->is_interrupted)
		pay_blocked(poller, watch, cal_tracee_record(tracee, CAL_RECORD_WAITING));
	const struct cal_wall_times *owed = &watch->owed_running;
	if (owed->running_ns <
	    2 * poller->plan->measurement->sampling.period) // more is of bursts that no look has seen
		pay_running(poller, watch, cal_tracee_record(tracee, CAL_RECORD_RUNNING));
	watch->is_blocked = false;
	watch->owed_blocked_ns = 0;
}
