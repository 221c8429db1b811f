// Sorts threads into groups: the rows of the views of tasks, and what --per-thread and its like split rows by.
#pragma once

#include "analysis.h"
#include "cal/view_table.h"

enum cal_grouping {
	CAL_ALL_TOGETHER,
	CAL_BY_THREAD,
	CAL_BY_THREAD_NAME,
	CAL_BY_PROCESS,
	CAL_BY_EXECUTABLE,
	CAL_BY_RANK
};

// Ids differ from run to run, so a comparison knows a process by its executable, and a thread by that and its name.
struct cal_groups {
	enum cal_grouping grouping;
	struct cal_numbers of_thread; // from 1
	struct cal_numbers threads;   // by group: the one that stands for it
};

void cal_groups_init(struct cal_groups *groups, struct cal_analysis *analysis, enum cal_grouping grouping);
void cal_groups_release(struct cal_groups *groups);

// The grouping that the options ask for.
enum cal_grouping cal_requested_grouping(const struct cal_report_settings *settings);

// Whether the group's ids and command line are its own, rather than those of one member among many.
bool cal_group_is_individual(const struct cal_analysis *analysis, const struct cal_groups *groups, uint64_t group);

// The columns that say which thread or process a row is about, and their cells.
void cal_groups_add_columns(const struct cal_groups *groups, struct cal_view_table *table);
void cal_groups_put_cells(struct cal_analysis *analysis, const struct cal_groups *groups, uint64_t group,
			  struct cal_view_table *table);

// The last part of the executable's path.
const char *cal_program_name(struct cal_analysis *analysis, uint64_t process);
void cal_put_command(struct cal_analysis *analysis, uint64_t process, bool is_own, struct cal_view_table *table);

// The entries of columns that several views have.
#define CAL_PID_COLUMN                                                           \
	{                                                                        \
		"pid", CAL_ID_COLUMN, CAL_ESSENTIAL, .meaning = "the process id" \
	}
#define CAL_COMMAND_COLUMN                                                                         \
	{                                                                                          \
		"command", CAL_COMMAND_LINE_COLUMN, CAL_ESSENTIAL,                                 \
			.meaning = "the command line, or the executable where that was not caught" \
	}
