#include "states.h"

#include <sys/syscall.h>

#include "cal/cursor.h"
#include "cal/tracing.h"
#include "waits.h"

enum {
	LAST_ERROR = 4095
};

static void add_metric(struct cal_journal *journal, struct cal_batch *shape, const char *name, const char *unit,
		       enum cal_nature nature, uint64_t period)
{
	struct cal_metric_name metric = { .name = name, .unit = unit, .nature = nature };
	metric.variant = strcmp(name, CAL_SAMPLE_COUNT) ? NULL : CAL_WALL_TIME;
	cal_journal_add_metric(journal, shape, metric, (struct cal_measure){ .period = period });
}

static void open_wall_clock(struct cal_states *states, struct cal_journal *journal)
{
	struct cal_batch running = { .time_unit_ns = CAL_NS_PER_US };
	add_metric(journal, &running, CAL_WALL_TIME, CAL_NANOSECONDS, CAL_SAMPLED,
		   states->plan->measurement->sampling.period);
	add_metric(journal, &running, CAL_SAMPLE_COUNT, "samples", CAL_SAMPLED, 0);
	struct cal_batch waiting = running;
	add_metric(journal, &running, CAL_CPU_TIME, CAL_NANOSECONDS, CAL_SAMPLED, 0);
	add_metric(journal, &running, "runnable_ns", CAL_NANOSECONDS, CAL_SAMPLED, 0);
	add_metric(journal, &waiting, CAL_BLOCKED_TIME, CAL_NANOSECONDS, CAL_SAMPLED, 0);
	cal_journal_add_label(journal, &waiting, CAL_WAIT_LABEL, CAL_STRING_LABEL);
	cal_journal_add_label(journal, &waiting, CAL_OBJECT_LABEL, CAL_STRING_LABEL);
	cal_journal_add_label(journal, &waiting, CAL_HOLDER_LABEL, CAL_STRING_LABEL);
	cal_journal_add_label(journal, &waiting, CAL_LOCK_LABEL, CAL_LOCATION_LABEL);
	states->running = cal_journal_open(journal, &running);
	states->waiting = cal_journal_open(journal, &waiting);
}

static void open_calls(struct cal_states *states, struct cal_journal *journal)
{
	struct cal_batch shape = { .time_unit_ns = CAL_NS_PER_US };
	add_metric(journal, &shape, CAL_WALL_TIME, CAL_NANOSECONDS, CAL_SAMPLED, 0);
	add_metric(journal, &shape, CAL_CALL_COUNT, "calls", CAL_EXACT, 0);
	add_metric(journal, &shape, "errors", "calls", CAL_EXACT, 0);
	cal_journal_add_label(journal, &shape, CAL_SYSTEM_CALL_LABEL, CAL_STRING_LABEL);
	cal_journal_add_label(journal, &shape, CAL_ERROR_LABEL, CAL_STRING_LABEL);
	states->calls = cal_journal_open(journal, &shape);
}

void cal_states_init(struct cal_states *states, const struct cal_plan *plan, struct cal_tasks *tasks,
		     struct cal_stacks *stacks)
{
	*states = (struct cal_states){ .plan = plan, .tasks = tasks, .stacks = stacks };
	if (plan->measurement->has_wall_clock)
		open_wall_clock(states, tasks->journal);
	if (plan->measurement->has_system_calls)
		open_calls(states, tasks->journal);
}

void cal_states_release(struct cal_states *states)
{
	cal_map_release(&states->call_names);
}

static uint64_t stack_of(const struct cal_states *states, const struct cal_live_thread *thread,
			 const struct cal_kernel_record *record)
{
	return cal_stacks_intern(states->stacks, &thread->process->space, false, record);
}

static void label_wait(const struct cal_states *states, struct cal_live_thread *thread,
		       const struct cal_kernel_record *record)
{
	struct cal_cursor texts = cal_cursor_over(record->pieces[CAL_PIECE_RAW]);
	uint64_t *labels = thread->waiting.labels;
	for (size_t i = 0; i < 3; i++) {
		const char *text = cal_cursor_text(&texts);
		labels[i] = *text ? cal_string_id(states->tasks->journal->tables, text) : 0;
	}
	labels[3] = cal_stacks_locate_data(states->stacks, &thread->process->space, record->sample.data_address);
}

// Time that no stack of its kind stands for is left unsampled.
static void add_wall_time(const struct cal_states *states, struct cal_live_thread *thread,
			  const struct cal_kernel_record *record)
{
	bool is_waiting = record->type == CAL_RECORD_WAITING;
	struct cal_sighting *sighting = is_waiting ? &thread->waiting : &thread->running;
	if (record->sample.register_mask)
		sighting->stack = stack_of(states, thread, record);
	if (record->sample.register_mask && is_waiting)
		label_wait(states, thread, record);
	const struct cal_wall_times *times = (const void *)record->pieces[CAL_PIECE_VALUES].data;
	uint64_t wall_ns = times->running_ns + times->runnable_ns + times->blocked_ns;
	if (!sighting->stack || (!wall_ns && !times->looks))
		return;
	thread->sampled_ns += times->running_ns;
	const uint64_t running[] = { wall_ns, times->looks, times->running_ns, times->runnable_ns };
	const uint64_t waiting[] = { wall_ns,
				     times->looks,
				     wall_ns,
				     sighting->labels[0],
				     sighting->labels[1],
				     sighting->labels[2],
				     sighting->labels[3] };
	cal_journal_add(states->tasks->journal, is_waiting ? states->waiting : states->running,
			cal_tasks_thread_id(states->tasks, thread), sighting->stack, record->time_ns,
			is_waiting ? waiting : running);
}

static void add_failure(struct cal_states *states, struct cal_live_thread *thread,
			const struct cal_kernel_record *record)
{
	struct cal_journal *journal = states->tasks->journal;
	if (!states->failures) {
		struct cal_batch shape = { .time_unit_ns = CAL_NS_PER_US };
		cal_journal_add_metric(journal, &shape,
				       (struct cal_metric_name){ "failures", "threads", CAL_FAILURE_VARIANT, CAL_EXACT,
								 CAL_ALL_CODE, CAL_SUM },
				       (struct cal_measure){ 0 });
		cal_journal_add_label(journal, &shape, CAL_SIGNAL_LABEL, CAL_NUMBER_LABEL);
		states->failures = cal_journal_open(journal, &shape);
	}
	cal_journal_add(journal, states->failures, cal_tasks_thread_id(states->tasks, thread),
			stack_of(states, thread, record), record->time_ns, (uint64_t[]){ 1, record->sample.period });
}

static uint64_t name_call(struct cal_states *states, int64_t number, bool is_narrow)
{
	uint64_t key = cal_pair(is_narrow, (uint32_t)number);
	if (!cal_map_get(&states->call_names, key)) {
		const char *name = is_narrow ? NULL : cal_system_call_name(number);
		CAL_AUTO_FREE char *numbered = cal_format("%s_%d", is_narrow ? "i386" : "syscall", (int)number);
		cal_map_set(&states->call_names, key, cal_string_id(states->tasks->journal->tables, name ?: numbered));
	}
	return cal_map_get(&states->call_names, key);
}

// A call that the kernel starts again counts once, with all its time.
static void close_call(const struct cal_states *states, struct cal_live_thread *thread, uint64_t time_ns,
		       int64_t result)
{
	struct cal_open_call call = thread->call;
	thread->call = (struct cal_open_call){ .start_ns = time_ns, .last_name = call.name ?: call.last_name };
	if (!call.name || (states->plan->measurement->has_regions && !thread->is_in_region))
		return;
	struct cal_journal *journal = states->tasks->journal;
	int error = result < 0 && result >= -LAST_ERROR ? (int)-result : 0;
	bool has_failed = error && error < CAL_FIRST_RESTART;
	uint64_t stack =
		call.stack
			?: cal_stacks_of_location(states->stacks,
						  cal_stacks_locate(states->stacks, &(struct cal_space){ 0 }, 0));
	const uint64_t values[] = { time_ns - CAL_MIN(time_ns, call.start_ns), error < CAL_FIRST_RESTART, has_failed,
				    call.name,
				    has_failed ? cal_string_id(journal->tables, strerrorname_np(error) ?: "E?") : 0 };
	cal_journal_add(journal, states->calls, cal_tasks_thread_id(states->tasks, thread), stack, call.start_ns,
			values);
}

static void add_call_record(struct cal_states *states, struct cal_live_thread *thread,
			    const struct cal_kernel_record *record)
{
	struct cal_raw_call raw = { 0 };
	memcpy(&raw, record->pieces[CAL_PIECE_RAW].data, CAL_MIN(sizeof(raw), record->pieces[CAL_PIECE_RAW].size));
	if (record->type == CAL_RECORD_RETURN) {
		close_call(states, thread, record->time_ns, raw.result);
	} else if (record->type == CAL_RECORD_CALL && raw.number == SYS_restart_syscall && thread->call.last_name) {
		thread->call.name = thread->call.last_name;
	} else if (record->type == CAL_RECORD_CALL) {
		thread->call.name =
			name_call(states, raw.number, record->sample.register_abi == PERF_SAMPLE_REGS_ABI_32);
		thread->call.start_ns = record->time_ns;
	} else {
		struct cal_kernel_record caller = *record;
		caller.misc = PERF_RECORD_MISC_USER;
		caller.sample.is_past = true;
		thread->call.stack = stack_of(states, thread, &caller);
	}
}

void cal_states_add(struct cal_states *states, const struct cal_kernel_record *record)
{
	bool is_end = record->type == PERF_RECORD_EXIT || record->type == PERF_RECORD_READ || cal_is_exec(record);
	if (record->type < CAL_RECORD_RUNNING ? !is_end || !states->calls : record->type > CAL_RECORD_RETURN)
		return;
	struct cal_live_thread *thread = cal_map_get_pointer(&states->tasks->threads, record->tid);
	if (!thread || thread->has_exited)
		return;
	if (is_end)
		close_call(states, thread, record->time_ns, 0);
	else if (record->type == CAL_RECORD_FAILURE)
		add_failure(states, thread, record);
	else if (record->type >= CAL_RECORD_CALLER)
		add_call_record(states, thread, record);
	else if (!states->plan->measurement->has_regions || thread->is_in_region)
		add_wall_time(states, thread, record);
}

void cal_states_finish(struct cal_states *states, uint64_t time_ns)
{
	size_t at = 0;
	for (struct cal_live_thread *thread; (thread = cal_map_next_pointer(&states->tasks->threads, &at));)
		close_call(states, thread, time_ns, 0);
}
