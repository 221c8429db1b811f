// The views of runs, processes, executables and threads.
#include "views.h"

#include <signal.h>

#include "cal/text.h"
#include "groups.h"

#define EXIT_STATUS_COLUMN(importance)                                                                             \
	{                                                                                                          \
		"exit_status", CAL_ID_COLUMN, importance,                                                          \
			.title = "status", .meaning = "as a shell reports it; empty where it could not be learned" \
	}
#define WALL_COLUMN(text)                                                                   \
	{                                                                                   \
		"wall_ns", CAL_TIME_COLUMN, CAL_WELCOME, .title = "wall", .meaning = (text) \
	}

static void put_uuid(const struct cal_tables *tables, uint64_t run, struct cal_view_table *table)
{
	cal_table_put_text(table, cal_text_uuid(cal_string_bytes(tables, cal_run_at(tables, run)->uuid)).text);
}

static void put_run(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct cal_analysis *analysis = context;
	const struct cal_tables *tables = analysis->tables;
	const struct cal_run_facts *facts = &analysis->runs[CAL_CURRENT].items[key.item];
	const struct cal_run *run = cal_run_at(tables, facts->run);
	const struct cal_ending *ending = facts->ending;
	CAL_AUTO_FREE char *command = cal_command_text(tables, run->command);
	put_uuid(tables, facts->run, table);
	cal_table_put_text(table, cal_string(tables, run->host));
	cal_table_put_text(table, command);
	cal_table_put_number(table, ending ? cal_exit_status(ending->outcome, ending->code) : NAN);
	cal_table_put_number(table, ending && !facts->is_damaged);
	cal_table_put_number(table, ending ? (double)ending->lost_samples : NAN);
	cal_table_put_number(table, run->rank ? (double)run->rank - 1 : NAN);
	cal_table_put_text(table, cal_string(tables, run->measurement));
	cal_table_put_text(table, cal_text_utc(run->start_unix_ns).text);
	cal_table_put_number(table, ending ? (double)ending->wall_ns : NAN);
}

struct cal_error *cal_build_runs(struct cal_analysis *analysis, const struct cal_cut *cut, struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "run", CAL_UUID_COLUMN, CAL_ESSENTIAL, .meaning = "the run's UUID" },
		{ "host", CAL_TEXT_COLUMN, CAL_USEFUL, .meaning = "the machine that it ran on" },
		{ "command", CAL_COMMAND_LINE_COLUMN, CAL_ESSENTIAL, .meaning = "the command that was started" },
		EXIT_STATUS_COLUMN(CAL_ESSENTIAL),
		{ "complete", CAL_ID_COLUMN, CAL_USEFUL, .meaning = "1, or 0 if the run is cut short or damaged" },
		{ "lost_samples", CAL_ID_COLUMN, CAL_DETAIL, .title = "lost",
		  .meaning = "samples that the kernel had no room for" },
		{ "rank", CAL_ID_COLUMN, CAL_USEFUL, .meaning = "under MPI or Slurm" },
		{ "measurement", CAL_TAG_COLUMN, CAL_DETAIL, .meaning = "what was measured" },
		{ "start", CAL_TAG_COLUMN, CAL_DETAIL, .meaning = "when it started, in UTC" },
		WALL_COLUMN("how long it was measured"),
		{ 0 },
	};
	const struct cal_metrics *metrics = &analysis->task_metrics;
	CAL_SCOPED(cal_tally) tally;
	cal_tally_init(&tally, metrics, false);
	for (size_t i = 0; i < analysis->runs[CAL_CURRENT].count; i++) {
		uint64_t *slots = cal_tally_own(&tally, cal_tally_row(&tally, (struct cal_tally_key){ .item = i }));
		cal_slots_add(slots, cal_run_slots(analysis, analysis->runs[CAL_CURRENT].items[i].run),
			      metrics->slot_count);
		for (size_t metric = 0; metric < metrics->count && cal_is_comparison(analysis); metric++)
			slots[cal_slot(metrics, metric, CAL_BASELINE)] = metrics->items[metric].totals[CAL_BASELINE];
	}
	if (tally.keys.count && metrics->count && *cal_tally_own(&tally, 1) == UINT64_MAX)
		table->footnote =
			"After a filter, each run's totals need the key 'run', which cal-aggregate has dropped.";
	cal_table_add_columns(table, columns);
	const struct cal_tabulation how = {
		.cut = *cut, .is_each_run = true, .context = analysis, .put_keys = put_run
	};
	return cal_tally_tabulate(analysis, &tally, &how, table);
}

// A row for each group, and group N is row N.
struct task_view {
	struct cal_analysis *analysis;
	struct cal_groups groups;
	struct cal_tally tally;
	struct cal_numbers details; // the view's own, by process or by group
	struct cal_map treatments;  // by process
};

static void task_view_init(struct task_view *view, struct cal_analysis *analysis, enum cal_grouping grouping)
{
	const struct cal_metrics *metrics = &analysis->task_metrics;
	*view = (struct task_view){ .analysis = analysis };
	cal_groups_init(&view->groups, analysis, grouping);
	cal_tally_init(&view->tally, metrics, false);
	for (uint64_t thread = 1; thread < view->groups.of_thread.count; thread++) {
		uint64_t row = cal_tally_row(&view->tally,
					     (struct cal_tally_key){ .group = view->groups.of_thread.items[thread] });
		cal_slots_add(cal_tally_own(&view->tally, row),
			      analysis->thread_slots.items + thread * metrics->slot_count, metrics->slot_count);
	}
}

static void task_view_release(struct task_view *view)
{
	cal_groups_release(&view->groups);
	cal_tally_release(&view->tally);
	free(view->details.items);
	cal_map_release(&view->treatments);
}

static uint64_t process_of(const struct task_view *view, uint64_t group)
{
	if (group >= view->groups.threads.count)
		return cal_handling_at(view->analysis->tables, group - view->groups.threads.count + 1)->process;
	return cal_thread_at(view->analysis->tables, view->groups.threads.items[group])->process;
}

static const struct cal_column process_columns[] = {
	CAL_PID_COLUMN,
	{ "ppid", CAL_ID_COLUMN, CAL_DETAIL, .meaning = "its parent's id" },
	CAL_COMMAND_COLUMN,
	EXIT_STATUS_COLUMN(CAL_WELCOME),
	{ "origin", CAL_TAG_COLUMN, CAL_DETAIL,
	  .meaning = "root, fork or exec; or unattributed, for CPU time of no known process" },
	{ "executable", CAL_FILE_COLUMN, CAL_FOR_PROGRAMS, .meaning = "the file that it ran" },
	{ "run", CAL_UUID_COLUMN, CAL_FOR_PROGRAMS, .meaning = "the run's UUID" },
	{ "start_ns", CAL_TIME_COLUMN, CAL_DETAIL, .title = "start",
	  .meaning = "when it started, from the start of the run" },
	WALL_COLUMN("how long it lived, or was measured"),
	{ "handling", CAL_TAG_COLUMN, CAL_WELCOME,
	  .meaning = "what the recorder's -p made of it: measure, track or ignore" },
	{ 0 },
};

static void put_process(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct task_view *view = context;
	const struct cal_tables *tables = view->analysis->tables;
	uint64_t id = process_of(view, key.group);
	bool is_own = key.group >= view->groups.threads.count ||
		      cal_group_is_individual(view->analysis, &view->groups, key.group);
	const struct cal_process *process = cal_process_at(tables, is_own ? id : 0);
	const struct cal_exit *exit = cal_exit_at(tables, is_own ? view->details.items[id] : 0);
	cal_table_put_id(table, process->pid);
	cal_table_put_id(table, process->ppid);
	cal_put_command(view->analysis, id, is_own, table);
	double status = cal_exit_status(exit->outcome, exit->code);
	cal_table_put_number(table, table->is_brief && status == 0 ? NAN : status);
	cal_table_put_text(table, is_own ? cal_origin_names[process->origin] : "");
	cal_table_put_text(table, cal_string(tables, process->executable));
	put_uuid(tables, process->run, table);
	cal_table_put_number(table, process->pid ? (double)process->start_ns : NAN);
	cal_table_put_number(table, exit->process ? (double)exit->end_ns - (double)process->start_ns : NAN);
	uint64_t treatment = is_own ? cal_map_get(&view->treatments, id) : 0;
	cal_table_put_text(table, !table->is_brief || view->treatments.count ? cal_treatment_names[treatment] : "");
}

// The busiest processes with their ancestors. Ids rise with time, and a parent's is below its child's.
struct family {
	uint64_t row; // 0 if it has none
	bool is_shown;
	uint64_t first_child;
	uint64_t next_sibling;
};

static void list_family(const struct cal_tables *tables, struct family *members, struct cal_numbers *rows,
			struct cal_view_table *table)
{
	for (uint64_t id = cal_count(tables, CAL_PROCESSES); id; id--) {
		struct family *parent = &members[cal_process_at(tables, id)->parent];
		if (!members[id].is_shown)
			continue;
		parent->is_shown = true;
		members[id].next_sibling = parent->first_child;
		parent->first_child = id;
	}
	size_t depth = 0;
	for (uint64_t id = members[0].first_child; id;) {
		if (members[id].row) {
			cal_array_push(rows, members[id].row);
			cal_array_push(&table->marks,
				       (struct cal_row_marks){ .indent = (uint16_t)CAL_MIN(depth, UINT16_MAX) });
		}
		uint64_t next = members[id].first_child;
		for (depth++; id && !next; id = cal_process_at(tables, id)->parent, depth--)
			next = members[id].next_sibling;
		id = next;
	}
}

static struct cal_error *tabulate_tree(struct task_view *view, struct cal_tabulation how, struct cal_view_table *table)
{
	const struct cal_tables *tables = view->analysis->tables;
	CAL_AUTO_ARRAY struct cal_numbers rows = { 0 };
	CAL_TRY(cal_tally_rank(view->analysis, &view->tally, &how, process_columns, &rows));
	CAL_AUTO_FREE struct family *members = cal_allocate(cal_count(tables, CAL_PROCESSES) + 1, sizeof(*members));
	size_t count = 0;
	for (uint64_t row = 1; row <= view->tally.keys.count; row++) {
		members[process_of(view, row)].row = row;
		count += cal_process_at(tables, process_of(view, row))->pid != 0;
	}
	cal_array_each(row, &rows)
		members[process_of(view, *row)].is_shown = true;
	size_t failed_count = 0;
	cal_each_row(exit, exit, tables, CAL_EXITS)
		if (exit->outcome == CAL_KILLED && exit->code != SIGPIPE && failed_count++ < how.cut.top)
			members[exit->process].is_shown = true;
	rows.count = 0;
	list_family(tables, members, &rows, table);

	cal_array_each(row, &rows)
		count -= cal_process_at(tables, process_of(view, *row))->pid != 0;
	how.rows = &rows;
	if (count)
		table->footnote = cal_table_keep(table, "%s more process%s", cal_text_count((int64_t)count).text,
						 count > 1 ? "es" : "");
	return cal_tally_tabulate(view->analysis, &view->tally, &how, table);
}

static bool has_process_tree(const struct cal_analysis *analysis)
{
	return analysis->runs[CAL_CURRENT].count == 1 && !cal_is_comparison(analysis) &&
	       !(analysis->dropped_keys & CAL_KEY_PROCESS);
}

// A process that was not measured has no threads. Its row comes after the groups, with no values.
static void add_unmeasured(struct task_view *view)
{
	struct cal_tables *tables = view->analysis->tables;
	for (uint64_t id = 1; id <= cal_count(tables, CAL_HANDLINGS) && !cal_is_comparison(view->analysis); id++) {
		struct cal_handling handling = *cal_handling_at(tables, id);
		cal_map_set(&view->treatments, handling.process, handling.treatment ?: CAL_TRACK);
		uint64_t *slots = cal_tally_own(
			&view->tally,
			cal_tally_row(&view->tally,
				      (struct cal_tally_key){ .group = view->groups.threads.count + id - 1 }));
		memset(slots, 0xff, view->tally.metrics->slot_count * sizeof(*slots));
	}
}

struct cal_error *cal_build_processes(struct cal_analysis *analysis, const struct cal_cut *cut,
				      struct cal_view_table *table)
{
	if (table->is_brief && !has_process_tree(analysis))
		return NULL;
	CAL_SCOPED(task_view) view;
	task_view_init(&view, analysis, CAL_BY_PROCESS);
	add_unmeasured(&view);
	cal_array_extend(&view.details, cal_count(analysis->tables, CAL_PROCESSES) + 1);
	for (uint64_t id = 1; id <= cal_count(analysis->tables, CAL_EXITS); id++)
		view.details.items[cal_exit_at(analysis->tables, id)->process] = id;
	cal_table_add_columns(table, process_columns);
	const struct cal_tabulation how = { .cut = *cut, .context = &view, .put_keys = put_process };
	return table->is_brief ? tabulate_tree(&view, how, table)
			       : cal_tally_tabulate(analysis, &view.tally, &how, table);
}

static void put_executable(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct task_view *view = context;
	cal_table_put_text(table, cal_program_name(view->analysis, process_of(view, key.group)));
	cal_table_put_id(table, view->details.items[key.group]);
}

// Returns their number.
static size_t count_processes(struct task_view *view)
{
	const struct cal_analysis *analysis = view->analysis;
	CAL_SCOPED(cal_map) seen = { 0 };
	cal_array_extend(&view->details, view->groups.threads.count);
	if (cal_is_comparison(analysis) || analysis->dropped_keys & CAL_KEY_PROCESS)
		return 0;
	for (uint64_t thread = 1; thread < view->groups.of_thread.count; thread++) {
		uint64_t process = cal_thread_at(analysis->tables, thread)->process;
		if (cal_map_get(&seen, process) || !cal_process_at(analysis->tables, process)->pid)
			continue;
		cal_map_set(&seen, process, true);
		view->details.items[view->groups.of_thread.items[thread]]++;
	}
	return seen.count;
}

static size_t count_real_groups(const struct task_view *view)
{
	size_t count = 0;
	for (uint64_t group = 1; group < view->groups.threads.count; group++)
		count += cal_process_at(view->analysis->tables, process_of(view, group))->origin != CAL_UNATTRIBUTED;
	return count;
}

struct cal_error *cal_build_executables(struct cal_analysis *analysis, const struct cal_cut *cut,
					struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "executable", CAL_TEXT_COLUMN, CAL_ESSENTIAL,
		  .meaning = "the name of the file that the processes ran" },
		{ "processes", CAL_COUNT_COLUMN, CAL_ESSENTIAL, .meaning = "how many there were" },
		{ 0 },
	};
	CAL_SCOPED(task_view) view;
	task_view_init(&view, analysis, CAL_BY_EXECUTABLE);
	size_t process_count = count_processes(&view);
	if (table->is_brief &&
	    (has_process_tree(analysis) ? process_count == count_real_groups(&view) : count_real_groups(&view) < 2))
		return NULL;
	cal_table_add_columns(table, columns);
	const struct cal_tabulation how = { .cut = *cut, .context = &view, .put_keys = put_executable };
	return cal_tally_tabulate(analysis, &view.tally, &how, table);
}

static void put_thread(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct task_view *view = context;
	cal_groups_put_cells(view->analysis, &view->groups, key.group, table);
	cal_table_put_text(table, cal_program_name(view->analysis, process_of(view, key.group)));
}

struct cal_error *cal_build_threads(struct cal_analysis *analysis, const struct cal_cut *cut,
				    struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "executable", CAL_TEXT_COLUMN, CAL_USEFUL, .meaning = "the name of the file that its process ran" },
		{ 0 },
	};
	CAL_SCOPED(task_view) view;
	bool is_by_name = table->is_brief && !has_process_tree(analysis);
	task_view_init(&view, analysis, is_by_name ? CAL_BY_THREAD_NAME : CAL_BY_THREAD);
	CAL_SCOPED(cal_groups) processes;
	cal_groups_init(&processes, analysis, is_by_name ? CAL_BY_EXECUTABLE : CAL_BY_PROCESS);
	if (table->is_brief && processes.threads.count == view.groups.threads.count)
		return NULL;
	cal_groups_add_columns(&view.groups, table);
	cal_table_add_columns(table, columns);
	const struct cal_tabulation how = { .cut = *cut, .context = &view, .put_keys = put_thread };
	return cal_tally_tabulate(analysis, &view.tally, &how, table);
}
