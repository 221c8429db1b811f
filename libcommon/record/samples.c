#include "samples.h"

#include <math.h>

#include "cal/cursor.h"
#include "data.h"

// Taking a sample costs the thread several microseconds, so finer times would be noise that does not compress.
#define TIME_UNIT_NS CAL_NS_PER_US

struct event_rows {
	struct cal_batch shape;
	uint64_t branch_series;
};

struct cal_samples {
	const struct cal_plan *plan;
	struct cal_tasks *tasks;
	struct cal_journal *journal;
	struct cal_stacks *stacks;
	CAL_ARRAY(struct event_rows) events;
	// Each stream has its own batches, since its samples come at a steady pace, which compresses best.
	struct cal_numbers series_of_stream;
	uint64_t trace_series;
};

static void add_companion(struct cal_journal *journal, struct cal_batch *shape, struct cal_metric_name event,
			  const char *name, const char *unit)
{
	cal_journal_add_metric(journal, shape,
			       (struct cal_metric_name){ name, unit, event.name, CAL_SAMPLED, event.level, CAL_SUM },
			       (struct cal_measure){ 0 });
}

static struct event_rows shape_event(struct cal_journal *journal, const struct cal_planned_event *planned)
{
	struct event_rows rows = { .shape.time_unit_ns = TIME_UNIT_NS };
	struct cal_metric_name event = cal_metric_of_event(&planned->event, CAL_SAMPLED);
	cal_journal_add_metric(journal, &rows.shape, event,
			       (struct cal_measure){ .period = planned->period * planned->factor,
						     .variation_ppm = (uint64_t)llround(planned->variation * 1e6) });
	add_companion(journal, &rows.shape, event, CAL_SAMPLE_COUNT, "samples");
	if (planned->fields & PERF_SAMPLE_WEIGHT_TYPE) {
		add_companion(journal, &rows.shape, event, CAL_LATENCY, "cycles");
		add_companion(journal, &rows.shape, event, "accesses", "samples");
	}
	if (planned->fields & PERF_SAMPLE_ADDR) {
		cal_journal_add_label(journal, &rows.shape, CAL_DATA_LABEL, CAL_LOCATION_LABEL);
		cal_journal_add_label(journal, &rows.shape, CAL_REGION_LABEL, CAL_STRING_LABEL);
	}
	if (planned->fields & PERF_SAMPLE_DATA_SRC)
		cal_journal_add_label(journal, &rows.shape, CAL_LEVEL_LABEL, CAL_STRING_LABEL);
	if (planned->fields & PERF_SAMPLE_BRANCH_STACK) {
		struct cal_batch branches = { .time_unit_ns = TIME_UNIT_NS };
		add_companion(journal, &branches, event, CAL_TAKEN_COUNT, "records");
		add_companion(journal, &branches, event, "mispredicted", "records");
		cal_journal_add_label(journal, &branches, CAL_TARGET_LABEL, CAL_LOCATION_LABEL);
		rows.branch_series = cal_journal_open(journal, &branches);
	}
	return rows;
}

static uint64_t open_trace(struct cal_journal *journal, const struct cal_plan *plan)
{
	struct cal_batch shape = { .time_unit_ns = 1 };
	cal_array_each(planned, &plan->counted) {
		struct cal_metric_name name = cal_metric_of_event(&planned->event, CAL_SAMPLED);
		name.level = planned->event.is_clock ? CAL_ALL_CODE : name.level;
		cal_journal_add_metric(journal, &shape, name, (struct cal_measure){ 0 });
	}
	add_companion(journal, &shape, (struct cal_metric_name){ .name = CAL_CPU_TIME }, CAL_SAMPLE_COUNT, "samples");
	cal_journal_add_label(journal, &shape, CAL_ORIGIN_LABEL, CAL_NUMBER_LABEL);
	return cal_journal_open(journal, &shape);
}

struct cal_samples *cal_samples_new(const struct cal_plan *plan, struct cal_tasks *tasks, struct cal_stacks *stacks)
{
	struct cal_samples *samples = CAL_NEW(struct cal_samples);
	*samples = (struct cal_samples){ .plan = plan, .tasks = tasks, .journal = tasks->journal, .stacks = stacks };
	cal_array_each(planned, &plan->sampled)
		cal_array_push(&samples->events, shape_event(tasks->journal, planned));
	samples->trace_series = plan->measurement->is_trace ? open_trace(tasks->journal, plan) : 0;
	return samples;
}

void cal_samples_free(struct cal_samples *samples)
{
	free(samples->events.items);
	free(samples->series_of_stream.items);
	free(samples);
}

// The hardware leaves the entries that it has not used empty.
static void add_branches(struct cal_samples *samples, const struct cal_kernel_record *sample,
			 struct cal_live_thread *thread)
{
	const struct cal_space *space = &thread->process->space;
	for (struct cal_cursor cursor = cal_cursor_over(sample->pieces[CAL_PIECE_BRANCHES]);
	     cal_cursor_left(&cursor);) {
		uint64_t from = cal_cursor_u64(&cursor);
		uint64_t to = cal_cursor_u64(&cursor);
		bool is_mispredicted = cal_cursor_u64(&cursor) & 1;
		if (!from)
			continue;
		uint64_t stack =
			cal_stacks_of_location(samples->stacks, cal_stacks_locate(samples->stacks, space, from));
		cal_journal_add(samples->journal, samples->events.items[sample->event].branch_series, thread->id, stack,
				sample->time_ns,
				(uint64_t[]){ 1, is_mispredicted, cal_stacks_locate(samples->stacks, space, to) });
	}
}

// An address of 0 is one that the processor did not tell.
static void put_data(struct cal_samples *samples, const struct cal_kernel_record *sample,
		     const struct cal_live_process *process, uint64_t *cell)
{
	struct cal_tables *tables = samples->journal->tables;
	uint64_t fields = samples->plan->sampled.items[sample->event].fields;
	uint64_t address = sample->sample.data_address;
	const char *level = cal_memory_level(sample->sample.data_source);
	if (fields & PERF_SAMPLE_WEIGHT_TYPE) {
		*cell++ = sample->sample.latency;
		*cell++ = *level || sample->sample.latency;
	}
	if (fields & PERF_SAMPLE_ADDR) {
		uint64_t location = *cell++ = cal_stacks_locate_data(samples->stacks, &process->space, address);
		*cell++ = address && !location ? cal_region_at(tables, &process->regions, address) : 0;
	}
	*cell = cal_string_id(tables, level);
}

static void add_trace_row(struct cal_samples *samples, const struct cal_kernel_record *sample,
			  struct cal_live_thread *thread, uint64_t stack)
{
	uint64_t values[CAL_MAX_EVENTS + 2];
	uint64_t *cell = values;
	struct cal_cursor changes = cal_cursor_over(sample->pieces[CAL_PIECE_VALUES]);
	cal_array_each(planned, &samples->plan->counted)
		*cell++ = planned->factor * cal_cursor_u64(&changes);
	*cell++ = 1;
	*cell = sample->sample.origin;
	cal_journal_add(samples->journal, samples->trace_series, thread->id, stack, sample->time_ns, values);
}

static void add_event_row(struct cal_samples *samples, const struct cal_kernel_record *sample,
			  struct cal_live_thread *thread, uint64_t stack)
{
	const struct cal_planned_event *planned = &samples->plan->sampled.items[sample->event];
	uint64_t values[7] = { planned->factor * (planned->period ?: sample->sample.period), 1 };
	if (planned->event.is_clock)
		thread->sampled_ns += values[0];
	if (planned->fields)
		put_data(samples, sample, thread->process, values + 2);
	uint64_t *series = &cal_array_at(&samples->series_of_stream, sample->stream);
	*series = *series ?: cal_journal_open(samples->journal, &samples->events.items[sample->event].shape);
	cal_journal_add(samples->journal, *series, thread->id, stack, sample->time_ns, values);
	if (planned->fields & PERF_SAMPLE_BRANCH_STACK)
		add_branches(samples, sample, thread);
}

void cal_samples_add(struct cal_samples *samples, const struct cal_kernel_record *sample)
{
	struct cal_live_thread *thread = cal_tasks_thread(samples->tasks, sample);
	struct cal_live_process *process = thread->process;
	process->is_loading &= cal_is_in_kernel(sample);
	if (samples->plan->measurement->has_regions && !thread->is_in_region && !samples->trace_series)
		return;
	enum cal_scope scope = samples->plan->measurement->scope;
	bool is_outlined = scope > CAL_SYSTEM_BY_MODULE || (scope && !sample->pid);
	uint64_t stack = is_outlined ? cal_stacks_intern_outline(samples->stacks, sample)
				     : cal_stacks_intern(samples->stacks, &process->space, process->is_loading, sample);
	if (scope == CAL_SYSTEM_AS_ONE)
		thread->id = thread->id ?: cal_journal_unattributed(samples->journal);
	cal_tasks_thread_id(samples->tasks, thread);
	(samples->trace_series ? add_trace_row : add_event_row)(samples, sample, thread, stack);
}
