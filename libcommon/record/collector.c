#include "collector.h"

#include <stdio.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "cal/file.h"
#include "cal/proc.h"
#include "cal/text.h"
#include "counts.h"
#include "exact.h"
#include "gauge_rows.h"
#include "samples.h"
#include "states.h"

#define FRAME_INTERVAL_NS (850 * CAL_NS_PER_MS)

struct cal_collector {
	const struct cal_plan *plan;
	struct cal_journal journal;
	uint64_t next_frame_ns;
	struct cal_numbers order;
	bool has_entered_region;

	struct cal_tasks tasks;
	struct cal_stacks *stacks;
	struct cal_samples *samples;
	struct cal_counts *counts;
	struct cal_exact *exact; // or NULL
	struct cal_states states;
	struct cal_gauge_rows gauges;
};

struct cal_run_origin cal_run_origin_here(uint64_t start_ns, size_t cpu_count)
{
	struct cal_run_origin origin = { .cpu_count = cpu_count,
					 .rank = cal_job_rank(),
					 .start_unix_ns = cal_unix_ns() - cal_monotonic_ns() + start_ns };
	(void)!getrandom(origin.uuid, sizeof(origin.uuid), 0);
	origin.uuid[6] = (origin.uuid[6] & 0x0f) | 0x40; // version 4
	origin.uuid[8] = (origin.uuid[8] & 0x3f) | 0x80;
	struct utsname system = { 0 };
	uname(&system);
	snprintf(origin.host, sizeof(origin.host), "%s", system.nodename);
	snprintf(origin.kernel, sizeof(origin.kernel), "%s", system.release);
	cal_processor_name(origin.processor);
	return origin;
}

static uint64_t add_run(struct cal_tables *tables, const struct cal_run_start *start)
{
	const struct cal_run_origin *origin = &start->origin;
	struct cal_run run = { .rank = (uint64_t)(origin->rank + 1),
			       .start_unix_ns = origin->start_unix_ns,
			       .cpu_count = origin->cpu_count };
	run.command = cal_bytes_id(tables, start->command.data, start->command.size);
	run.uuid = cal_bytes_id(tables, origin->uuid, sizeof(origin->uuid));
	run.host = cal_string_id(tables, origin->host);
	const struct cal_measurement *measurement = start->plan->measurement;
	CAL_AUTO_FREE char *name = cal_format("%s%s", cal_measurement_name(measurement),
					      measurement->has_regions ? CAL_REGIONS_SUFFIX : "");
	run.measurement = cal_string_id(tables, name);
	CAL_AUTO_FREE char *views = cal_format(
		"%s%s%s%s", measurement->has_duration && !measurement->duration_ns ? "stacks" : measurement->views,
		cal_plan_traces(start->plan) ? ",failures" : "", measurement->has_memory_usage ? ",memory" : "",
		measurement->scope ? ",cpus" : "");
	run.views = cal_string_id(tables, views);
	run.kernel = cal_string_id(tables, origin->kernel);
	run.processor = cal_string_id(tables, origin->processor);
	return cal_run_id(tables, run);
}

// As the run spells it; 0 if it has no such metric.
static uint64_t find_metric_name(const struct cal_collector *collector, const char *name)
{
	struct cal_tables *tables = collector->journal.tables;
	cal_array_each(planned, &collector->plan->counted)
		if (cal_name_matches(name, planned->event.name, false))
			return cal_string_id(tables, cal_metric_of_event(&planned->event, CAL_MEASURED).name);
	cal_each_row(metric, metric, tables, CAL_METRICS)
		if (cal_name_matches(name, cal_string(tables, metric->name), false))
			return metric->name;
	return 0;
}

static void add_formulas(struct cal_collector *collector)
{
	cal_array_each(setting, &collector->plan->measurement->formulas) {
		struct cal_formula formula = { .run = collector->journal.run, .factor = setting->factor };
		formula.numerator = find_metric_name(collector, setting->numerator);
		formula.denominator = find_metric_name(collector, setting->denominator);
		if (!formula.numerator || !formula.denominator)
			continue;
		formula.name = cal_string_id(collector->journal.tables, setting->name);
		cal_formula_id(collector->journal.tables, formula);
	}
}

static void end_frame(struct cal_collector *collector, bool is_last)
{
	cal_counts_write(collector->counts);
	cal_journal_end_frame(&collector->journal, is_last);
	collector->next_frame_ns = cal_monotonic_ns() + FRAME_INTERVAL_NS;
}

struct cal_error *cal_collector_new(const struct cal_run_start *start, cal_frame_sink *sink, void *context,
				    struct cal_collector **out)
{
	const struct cal_plan *plan = start->plan;
	bool unwinds = plan->measurement->has_call_stacks || cal_plan_traces(plan);
	struct cal_mapped_files *files = NULL;
	CAL_TRY(cal_mapped_files_new(unwinds, &files));
	struct cal_collector *collector = *out = CAL_NEW(struct cal_collector);
	struct cal_journal *journal = &collector->journal;
	collector->plan = plan;
	cal_journal_init(journal, start->stage, sink, context);
	journal->run = add_run(journal->tables, start);
	journal->start_ns = start->start_ns;

	collector->tasks = (struct cal_tasks){
		.journal = journal,
		.files = files,
		.counter_count = plan->counted.count,
		.reads_per_thread = start->reads_per_thread,
		.is_replay = start->is_replay,
		.is_from_elsewhere = start->is_from_elsewhere,
		.latest_unix_ns = start->latest_unix_ns,
		.credit = start->is_replay || plan->measurement->scope ? NULL : cal_counts_credit,
	};
	collector->stacks =
		cal_stacks_new(journal->tables, files, plan->measurement->has_call_stacks, start->is_replay);
	cal_states_init(&collector->states, plan, &collector->tasks, collector->stacks);
	collector->samples = cal_samples_new(plan, &collector->tasks, collector->stacks);
	collector->exact = plan->instrumentation ? cal_exact_new(plan, &collector->tasks, collector->stacks) : NULL;
	collector->tasks.context = collector->counts = cal_counts_new(journal, plan);
	add_formulas(collector);
	if (plan->left_out.count)
		cal_journal_note(journal, CAL_REMARK, "not available here: %.*s; 'cal-events --describe NAME' says why",
				 (int)plan->left_out.count, plan->left_out.items);
	if (plan->refusal && plan->sampled.count)
		cal_journal_note(journal, CAL_REMARK,
				 "sampled by ptrace, which costs the program more and sees no kernel code, since %s",
				 plan->refusal->message);
	if (plan->measurement->has_regions)
		cal_journal_note(journal, CAL_REMARK, "only the program's regions were measured");
	if (start->pid)
		cal_tasks_add_root(&collector->tasks, start->pid, start->ppid,
				   cal_run_at(journal->tables, journal->run)->command);

	// A recorder that is killed at once still leaves a database that says what it was.
	end_frame(collector, false);
	return NULL;
}

void cal_collector_free(struct cal_collector *collector)
{
	if (!collector)
		return;
	cal_states_release(&collector->states);
	cal_exact_free(collector->exact);
	cal_counts_free(collector->counts);
	cal_samples_free(collector->samples);
	cal_stacks_free(collector->stacks);
	cal_mapped_files_free(collector->tasks.files);
	cal_journal_release(&collector->journal);
	free(collector->order.items);
	free(collector);
}

static void add_record(struct cal_collector *collector, const struct cal_kernel_record *record)
{
	struct cal_tasks *tasks = &collector->tasks;
	bool is_mapping = record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
	collector->has_entered_region |=
		record->type == CAL_RECORD_REGION ||
		(record->type == CAL_RECORD_HARVEST && record->pieces[CAL_PIECE_INSTRUCTIONS].size);
	if (record->type != PERF_RECORD_SAMPLE)
		cal_states_add(&collector->states, record);
	if (record->type == PERF_RECORD_SAMPLE)
		cal_samples_add(collector->samples, record);
	else if (record->type >= CAL_RECORD_CODE)
		cal_exact_add(collector->exact, record);
	else if (record->type == CAL_RECORD_MEMORY || record->type == CAL_RECORD_CPU_USE)
		cal_gauge_rows_add(&collector->gauges, tasks, record);
	else if (record->type == CAL_RECORD_COUNTS)
		cal_counts_add(collector->counts, record, cal_tasks_thread_id(tasks, cal_tasks_thread(tasks, record)));
	else if (record->type == CAL_RECORD_INTERVAL || record->type == CAL_RECORD_TOTALS)
		cal_counts_add(collector->counts, record, 0);
	else if (is_mapping && cal_is_in_kernel(record))
		cal_stacks_map_kernel(collector->stacks, record, !tasks->is_from_elsewhere);
	else if (record->pid || tasks->is_replay) // other namespaces' processes all have the id 0
		cal_tasks_update(tasks, record);
}

bool cal_collector_add(struct cal_collector *collector, const struct cal_chunk *chunk)
{
	cal_chunk_order(chunk, &collector->order);
	cal_array_each(place, &collector->order)
		add_record(collector, &chunk->records.items[*place]);
	if (cal_monotonic_ns() >= collector->next_frame_ns) {
		cal_tasks_sweep(&collector->tasks, chunk->horizon_ns);
		end_frame(collector, false);
	}
	return !collector->journal.error;
}

struct cal_error *cal_collector_finish(struct cal_collector *collector, const struct cal_run_end *end)
{
	struct cal_journal *journal = &collector->journal;
	struct cal_ending ending = end->ending;
	ending.run = journal->run;
	ending.lost_samples = end->losses.samples;
	ending.lost_records = end->losses.records;
	ending.throttles = end->losses.throttles;
	if (collector->exact && collector->tasks.processes.count && ending.outcome != CAL_STILL_RUNNING && !end->remark)
		cal_journal_note(journal, CAL_UNCOUNTED, "processes that outlived the program went on in native code");
	cal_states_finish(&collector->states, journal->start_ns + ending.wall_ns);
	cal_tasks_finish(&collector->tasks, &ending);
	cal_counts_finish(collector->counts, end->cpu_ns);
	cal_counts_write(collector->counts);
	cal_journal_write(journal);
	cal_ending_id(journal->tables, ending);
	if (collector->plan->measurement->has_regions && !collector->has_entered_region)
		cal_journal_note(
			journal, CAL_REMARK, "no thread reached CALIPER_PMU_ENABLE(), so nothing was measured%s",
			collector->exact
				? ""
				: "; or those that did "
				  "could not call us, for want of a descriptor or from another network namespace");
	if (end->remark)
		cal_journal_note(journal, collector->exact ? CAL_UNCOUNTED : CAL_REMARK, "%s", end->remark);
	if (end->losses.damage)
		cal_journal_note(journal, CAL_DAMAGE, "%s", end->losses.damage->message);
	end_frame(collector, true);
	return CAL_TAKE(journal->error);
}
