#include "groups.h"

struct group_key {
	uint64_t process;
	uint64_t program;
	uint64_t tid;
	uint64_t start_ns;
	uint64_t name;
};

static bool is_of_threads(enum cal_grouping grouping)
{
	return grouping == CAL_BY_THREAD || grouping == CAL_BY_THREAD_NAME;
}

static bool is_individual(const struct cal_analysis *analysis, enum cal_grouping grouping,
			  const struct cal_thread *thread)
{
	return (grouping == CAL_BY_THREAD || grouping == CAL_BY_PROCESS) && !cal_is_comparison(analysis) &&
	       !(thread->dropped_keys & CAL_KEY_PROCESS);
}

static uint64_t program_key(struct cal_analysis *analysis, uint64_t process)
{
	const struct cal_process *row = cal_process_at(analysis->tables, process);
	const char *path =
		row->origin == CAL_UNATTRIBUTED ? "[unattributed]" : cal_string(analysis->tables, row->executable);
	return cal_naming_path_key(&analysis->naming, *path ? path : CAL_UNKNOWN_NAME);
}

const char *cal_program_name(struct cal_analysis *analysis, uint64_t process)
{
	return cal_strings_text(&analysis->naming.names, program_key(analysis, process));
}

// A thread that was never named has the first 15 letters of its program's, and so follows it when that is renamed.
static uint64_t thread_name_key(struct cal_analysis *analysis, const struct cal_thread *thread)
{
	const struct cal_tables *tables = analysis->tables;
	const char *program = cal_base_name(cal_string(tables, cal_process_at(tables, thread->process)->executable));
	return cal_is_comparison(analysis) && !strncmp(program, cal_string(tables, thread->name), 15) ? 0
												      : thread->name;
}

static struct group_key key_of(struct cal_analysis *analysis, const struct cal_thread *thread,
			       enum cal_grouping grouping)
{
	struct group_key key = { 0 };
	if (grouping == CAL_BY_RANK)
		key.name = cal_run_at(analysis->tables, cal_process_at(analysis->tables, thread->process)->run)->rank;
	if (grouping == CAL_BY_RANK || grouping == CAL_ALL_TOGETHER)
		return key;
	bool is_own = is_individual(analysis, grouping, thread);
	key.process = is_own ? thread->process : 0;
	key.program = is_own ? 0 : program_key(analysis, thread->process);
	if (is_of_threads(grouping)) {
		key.tid = is_own ? thread->tid : 0;
		key.start_ns = is_own ? thread->start_ns : 0;
		key.name = is_own ? 0 : thread_name_key(analysis, thread);
	}
	return key;
}

// A renamed thread has a row for each name, and the last is the one to show. The baseline is read first.
void cal_groups_init(struct cal_groups *groups, struct cal_analysis *analysis, enum cal_grouping grouping)
{
	*groups = (struct cal_groups){ .grouping = grouping };
	CAL_SCOPED(cal_rows) keys;
	cal_rows_init(&keys, CAL_WIDTH(struct group_key));
	cal_array_extend(&groups->of_thread, 1);
	cal_array_extend(&groups->threads, 1);
	for (uint64_t id = 1; id <= cal_count(analysis->tables, CAL_THREADS); id++) {
		struct group_key key = key_of(analysis, cal_thread_at(analysis->tables, id), grouping);
		uint64_t group = cal_rows_intern(&keys, &key);
		cal_array_push(&groups->of_thread, group);
		cal_array_at(&groups->threads, group) = id;
	}
}

void cal_groups_release(struct cal_groups *groups)
{
	free(groups->of_thread.items);
	free(groups->threads.items);
}

enum cal_grouping cal_requested_grouping(const struct cal_report_settings *settings)
{
	if (settings->is_per_thread)
		return CAL_BY_THREAD;
	return settings->is_per_process ? CAL_BY_PROCESS : CAL_ALL_TOGETHER;
}

bool cal_group_is_individual(const struct cal_analysis *analysis, const struct cal_groups *groups, uint64_t group)
{
	return is_individual(analysis, groups->grouping, cal_thread_at(analysis->tables, groups->threads.items[group]));
}

void cal_groups_add_columns(const struct cal_groups *groups, struct cal_view_table *table)
{
	static const struct cal_column of_thread[] = {
		CAL_PID_COLUMN,
		{ "tid", CAL_ID_COLUMN, CAL_ESSENTIAL, .meaning = "the thread id" },
		{ "thread", CAL_TEXT_COLUMN, CAL_ESSENTIAL, .meaning = "the thread's last name" },
		{ 0 },
	};
	static const struct cal_column of_process[] = { CAL_PID_COLUMN, CAL_COMMAND_COLUMN, { 0 } };
	if (is_of_threads(groups->grouping) || groups->grouping == CAL_BY_PROCESS)
		cal_table_add_columns(table, is_of_threads(groups->grouping) ? of_thread : of_process);
}

void cal_put_command(struct cal_analysis *analysis, uint64_t process, bool is_own, struct cal_view_table *table)
{
	uint64_t command = cal_process_at(analysis->tables, process)->command;
	CAL_AUTO_FREE char *text = is_own && command ? cal_command_text(analysis->tables, command) : NULL;
	cal_table_put_text(table, text ?: cal_program_name(analysis, process));
}

void cal_groups_put_cells(struct cal_analysis *analysis, const struct cal_groups *groups, uint64_t group,
			  struct cal_view_table *table)
{
	if (!is_of_threads(groups->grouping) && groups->grouping != CAL_BY_PROCESS)
		return;
	const struct cal_thread *thread = cal_thread_at(analysis->tables, groups->threads.items[group]);
	bool is_own = is_individual(analysis, groups->grouping, thread);
	cal_table_put_id(table, is_own ? cal_process_at(analysis->tables, thread->process)->pid : 0);
	if (groups->grouping == CAL_BY_PROCESS) {
		cal_put_command(analysis, thread->process, is_own, table);
		return;
	}
	cal_table_put_id(table, is_own ? thread->tid : 0);
	cal_table_put_text(table, thread->name ? cal_string(analysis->tables, thread->name)
					       : cal_program_name(analysis, thread->process));
}
