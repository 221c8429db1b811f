#include "selection.h"

#include "patterns.h"
#include "runs.h"

enum fate {
	UNDECIDED,
	KEPT,
	LEFT_OUT,
	IGNORED
};

struct part_thread {
	enum fate fate; // IGNORED for a run that counts already
	uint32_t id;	// in the new tables
	uint32_t run;
	bool is_totalled; // this selection drops its run, and so keeps the run's total
};

struct cal_selection {
	const struct cal_inputs *inputs;
	struct cal_filter *filter; // NULL unless it is active
	struct cal_import import;
	struct cal_runs runs;
	struct cal_map group_runs; // the run that stands for those with one host and rank

	CAL_ARRAY(struct part_thread) threads;
	CAL_ARRAY(enum fate) processes;
	CAL_ARRAY(enum fate) modules;
	uint64_t settled_threads;
	uint64_t listed_rows; // of the processes, or of the handlings
	bool has_summed_runs;
	struct cal_numbers kept_rows;
};

struct cal_selection *cal_selection_new(const struct cal_inputs *inputs, struct cal_tables *to)
{
	struct cal_selection *selection = CAL_NEW(struct cal_selection);
	selection->inputs = inputs;
	selection->filter = inputs->filter && cal_filter_is_active(inputs->filter) ? inputs->filter : NULL;
	selection->import.to = to;
	selection->runs = (struct cal_runs){ .import = &selection->import,
					     .console = inputs->console,
					     .filter = selection->filter };
	return selection;
}

void cal_selection_free(struct cal_selection *selection)
{
	if (!selection)
		return;
	cal_import_release(&selection->import);
	cal_runs_release(&selection->runs);
	cal_map_release(&selection->group_runs);
	free(selection->threads.items);
	free(selection->processes.items);
	free(selection->modules.items);
	free(selection->kept_rows.items);
	free(selection);
}

void cal_selection_list_rows(struct cal_selection *selection, struct cal_side_rows *rows)
{
	selection->runs.listed = rows;
}

void cal_selection_begin(struct cal_selection *selection, const struct cal_tables *from)
{
	cal_import_begin(&selection->import, from, selection->import.to);
	cal_runs_begin(&selection->runs);
	selection->threads.count = selection->processes.count = selection->modules.count = 0;
	selection->settled_threads = selection->listed_rows = 0;
	selection->has_summed_runs = false;
}

// Parents come before their children, so the processes are decided in order.
static bool keeps_process(struct cal_selection *selection, uint64_t process)
{
	static const enum fate fates[] = { [CAL_MEASURE] = KEPT, [CAL_TRACK] = LEFT_OUT, [CAL_IGNORE] = IGNORED };
	const struct cal_tables *from = selection->import.from;
	for (uint64_t id = selection->processes.count; id <= process; id++) {
		enum fate fate = id ? fates[cal_filter_handling(selection->filter, from, id)] : LEFT_OUT;
		uint64_t parent = cal_process_at(from, id)->parent;
		cal_array_push(&selection->processes,
			       parent && selection->processes.items[parent] == IGNORED ? IGNORED : fate);
	}
	return selection->processes.items[process] == KEPT;
}

static uint64_t group_run(struct cal_selection *selection, uint64_t run, uint64_t dropped_keys)
{
	if (!(dropped_keys & CAL_KEY_RUN) || !run)
		return run;
	const struct cal_run *row = cal_run_at(selection->import.to, run);
	uint64_t key = cal_pair(dropped_keys & CAL_KEY_HOST ? 0 : row->host,
				dropped_keys & CAL_KEY_RANK ? 0 : (uint32_t)row->rank);
	if (!cal_map_get(&selection->group_runs, key))
		cal_map_set(&selection->group_runs, key, run);
	return cal_map_get(&selection->group_runs, key);
}

static uint64_t summed_process(struct cal_selection *selection, uint64_t id, uint64_t dropped_keys)
{
	struct cal_import *import = &selection->import;
	const struct cal_process *process = cal_process_at(import->from, id);
	if (!(dropped_keys & CAL_KEY_PROCESS))
		return cal_import_row(import, CAL_PROCESSES, id);
	bool keeps_executable = !(dropped_keys & CAL_KEY_EXECUTABLE);
	struct cal_process row = {
		.run = group_run(selection, selection->runs.runs.items[process->run].id, dropped_keys),
		.origin = keeps_executable && process->origin == CAL_UNATTRIBUTED ? CAL_UNATTRIBUTED
										  : CAL_EXECUTED_PROCESS,
		.executable = keeps_executable ? cal_import_row(import, CAL_STRINGS, process->executable) : 0,
	};
	return cal_process_id(import->to, row);
}

static uint64_t copy_thread(struct cal_selection *selection, uint64_t id)
{
	struct cal_import *import = &selection->import;
	const struct cal_thread *thread = cal_thread_at(import->from, id);
	uint64_t dropped_keys = thread->dropped_keys | selection->inputs->dropped_keys;
	dropped_keys |= cal_runs_drop_totals(&selection->runs) ? CAL_LACKS_TOTALS : 0;
	if (!selection->inputs->dropped_keys && dropped_keys == thread->dropped_keys)
		return cal_import_row(import, CAL_THREADS, id);
	bool keeps_id = !(dropped_keys & (CAL_KEY_THREAD | CAL_KEY_PROCESS));
	struct cal_thread row = {
		.process = summed_process(selection, thread->process, dropped_keys),
		.tid = keeps_id ? thread->tid : 0,
		.start_ns = keeps_id ? thread->start_ns : 0,
		.dropped_keys = dropped_keys,
	};
	row.name = dropped_keys & CAL_KEY_THREAD ? 0 : cal_import_row(import, CAL_STRINGS, thread->name);
	return cal_thread_id(import->to, row);
}

// The functions that a run could have reached belong to no thread, and hold for every one.
static bool lists_functions(const struct cal_tables *tables, const struct cal_process *process)
{
	if (process->origin != CAL_UNATTRIBUTED)
		return false;
	cal_each_row(measure, measure, tables, CAL_MEASURES)
		if (measure->run == process->run &&
		    !strcmp(cal_string(tables, cal_metric_at(tables, measure->metric)->name), CAL_REACHED))
			return true;
	return false;
}

static struct cal_error *decide_thread(struct cal_selection *selection, uint64_t id)
{
	const struct cal_inputs *inputs = selection->inputs;
	const struct cal_tables *from = selection->import.from;
	const struct cal_thread *row = cal_thread_at(from, id);
	struct part_thread *thread = &selection->threads.items[id];
	bool is_summed = row->dropped_keys & CAL_KEY_RUN;
	selection->has_summed_runs |= is_summed;
	thread->run = (uint32_t)cal_run_of_thread(from, id);
	selection->runs.runs.items[thread->run].has_own_threads |= !is_summed;
	thread->is_totalled = inputs->dropped_keys & CAL_KEY_RUN && !is_summed;
	thread->fate = selection->runs.runs.items[thread->run].is_repeated ? IGNORED : KEPT;
	if (thread->fate == IGNORED)
		return NULL;

	CAL_TRY(cal_keys_check(row->dropped_keys, inputs->needed_keys, inputs->needed_by));
	if (selection->filter && !lists_functions(from, cal_process_at(from, row->process))) {
		CAL_TRY(cal_keys_check(row->dropped_keys, cal_filter_needed_keys(selection->filter), "the filter"));
		bool keeps_thread = cal_filter_keeps_thread(selection->filter, cal_string(from, row->name), row->tid);
		if (!keeps_process(selection, row->process) || !keeps_thread)
			thread->fate = LEFT_OUT;
	}
	thread->id = thread->fate == KEPT ? (uint32_t)copy_thread(selection, id) : 0;
	return NULL;
}

// Takes in the runs and threads that have been defined since the last call.
static struct cal_error *catch_up(struct cal_selection *selection)
{
	CAL_TRY(cal_runs_enter(&selection->runs));
	uint64_t last = cal_count(selection->import.from, CAL_THREADS);
	cal_array_extend(&selection->threads, last + 1);
	selection->threads.items[0].fate = IGNORED;
	while (selection->settled_threads < last)
		CAL_TRY(decide_thread(selection, ++selection->settled_threads));
	return NULL;
}

static bool keeps_stack(struct cal_selection *selection, uint64_t stack)
{
	const struct cal_tables *from = selection->import.from;
	uint64_t module = cal_location_at(from, cal_stack_at(from, stack)->location)->module;
	enum fate *fate = &cal_array_at(&selection->modules, module);
	if (*fate == UNDECIDED)
		*fate = cal_filter_keeps_module(selection->filter, cal_string(from, cal_module_at(from, module)->path))
				? KEPT
				: LEFT_OUT;
	return *fate == KEPT;
}

static enum fate fate_of(struct cal_selection *selection, const struct cal_batch *batch, size_t row)
{
	const struct cal_filter *filter = selection->filter;
	enum fate fate = selection->threads.items[batch->threads[row]].fate;
	if (!filter || fate == IGNORED)
		return fate;
	uint64_t time_ns = batch->time_unit_ns ? batch->times[row] * batch->time_unit_ns : 0;
	bool is_in_time =
		!filter->has_times || (batch->time_unit_ns && time_ns >= filter->from_ns && time_ns < filter->to_ns);
	return keeps_stack(selection, batch->stacks[row]) && is_in_time ? fate : LEFT_OUT;
}

// Consecutive samples of one run that go to the same table, the omissions or the totals, are added together.
struct stretch {
	enum cal_table table; // CAL_TABLE_COUNT for neither
	uint64_t run;
	size_t start;
};

static void add_stretch(struct cal_selection *selection, const struct cal_batch *batch, struct stretch stretch,
			size_t end)
{
	for (size_t i = 0; stretch.table != CAL_TABLE_COUNT && i < batch->metric_count; i++) {
		uint64_t sum = 0;
		for (size_t row = stretch.start; row < end; row++)
			sum += batch->metrics[i].cells[row];
		cal_runs_add(&selection->runs, stretch.table, stretch.run, batch->metrics[i].id, sum);
	}
}

static void choose_rows(struct cal_selection *selection, const struct cal_batch *batch)
{
	struct cal_numbers *kept = &selection->kept_rows;
	cal_array_reserve(kept, batch->count);
	size_t count = 0;
	struct stretch stretch = { .table = CAL_TABLE_COUNT };
	for (size_t row = 0; row < batch->count; row++) {
		const struct part_thread *thread = &selection->threads.items[batch->threads[row]];
		enum fate fate = fate_of(selection, batch, row);
		enum cal_table table = fate == KEPT && thread->is_totalled ? CAL_TOTALS : CAL_TABLE_COUNT;
		if (fate == LEFT_OUT)
			table = CAL_OMISSIONS;
		if (table != stretch.table || thread->run != stretch.run) {
			add_stretch(selection, batch, stretch, row);
			stretch = (struct stretch){ table, thread->run, row };
		}
		kept->items[count] = row;
		count += fate == KEPT;
	}
	add_stretch(selection, batch, stretch, batch->count);
	kept->count = count;
}

static void drop_metrics(struct cal_selection *selection, struct cal_batch *batch)
{
	size_t kept = 0;
	for (size_t i = 0; i < batch->metric_count; i++)
		if (cal_runs_keep_metric(&selection->runs, batch->metrics[i].id))
			batch->metrics[kept++] = batch->metrics[i];
	batch->metric_count = kept;
	if (!kept)
		batch->count = 0;
}

static void drop_rows(struct cal_batch *batch, const struct cal_numbers *kept)
{
	uint64_t **columns[CAL_MAX_BATCH_COLUMNS];
	size_t column_count = kept->count < batch->count ? cal_batch_columns(batch, columns) : 0;
	for (size_t i = 0; i < column_count; i++)
		for (size_t row = 0; row < kept->count; row++)
			(*columns[i])[row] = (*columns[i])[kept->items[row]];
	batch->count = kept->count;
}

struct cal_error *cal_selection_pass(struct cal_selection *selection, struct cal_batch *batch)
{
	struct cal_import *import = &selection->import;
	CAL_TRY(catch_up(selection));
	drop_metrics(selection, batch);
	choose_rows(selection, batch);
	drop_rows(batch, &selection->kept_rows);

	for (size_t row = 0; row < batch->count; row++)
		batch->threads[row] = selection->threads.items[batch->threads[row]].id;
	cal_import_column(import, CAL_STACKS, batch->stacks, batch->count);
	for (size_t i = 0; i < batch->metric_count; i++)
		batch->metrics[i].id = cal_import_row(import, CAL_METRICS, batch->metrics[i].id);
	for (struct cal_batch_column *label = batch->labels; label < batch->labels + batch->label_count; label++) {
		cal_import_column(import, cal_label_table(cal_label_at(import->from, label->id)), label->cells,
				  batch->count);
		label->id = cal_import_row(import, CAL_LABELS, label->id);
	}
	return NULL;
}

// A recorder's filter shows in the tree what it has left out, but for the descendants of what it ignores.
static void list_unmeasured(struct cal_selection *selection)
{
	struct cal_import *import = &selection->import;
	while (selection->listed_rows < cal_count(import->from, CAL_PROCESSES)) {
		uint64_t id = ++selection->listed_rows;
		const struct cal_process *process = cal_process_at(import->from, id);
		if (keeps_process(selection, id) || !process->pid ||
		    selection->processes.items[process->parent] == IGNORED)
			continue;
		uint64_t treatment = selection->processes.items[id] == IGNORED ? CAL_IGNORE : CAL_TRACK;
		cal_handling_id(import->to,
				(struct cal_handling){ cal_import_row(import, CAL_PROCESSES, id), treatment });
	}
}

static void keep_unmeasured(struct cal_selection *selection)
{
	struct cal_import *import = &selection->import;
	while (selection->listed_rows < cal_count(import->from, CAL_HANDLINGS)) {
		uint64_t process = cal_handling_at(import->from, ++selection->listed_rows)->process;
		if (selection->runs.runs.items[cal_process_at(import->from, process)->run].id)
			cal_import_row(import, CAL_PROCESSES, process);
	}
}

struct cal_error *cal_selection_settle(struct cal_selection *selection)
{
	CAL_TRY(catch_up(selection));
	cal_runs_settle(&selection->runs);
	if (selection->inputs->lists_unmeasured)
		list_unmeasured(selection);
	else if (!selection->filter && !(selection->inputs->dropped_keys & CAL_KEY_PROCESS))
		keep_unmeasured(selection);
	for (enum cal_table table = CAL_FIRST_ANNOTATION; table < CAL_TABLE_COUNT; table++)
		if (cal_schemas[table].fields[0].table != CAL_RUNS)
			cal_import_annotations(&selection->import, table);
	return NULL;
}

struct cal_error *cal_selection_end(struct cal_selection *selection, const char *damage)
{
	CAL_TRY(cal_selection_settle(selection));
	return cal_runs_end(&selection->runs, selection->has_summed_runs, damage);
}
