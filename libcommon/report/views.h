// The views. To add one, write its builder and give it a row in views.c.
#pragma once

#include "cal/render.h"
#include "tally.h"

// A builder adds the columns and rows. If the table `is_brief`, it may simplify, and leaves it empty if it has nothing
// to say.
typedef struct cal_error *cal_view_builder(struct cal_analysis *analysis, const struct cal_cut *cut,
					   struct cal_view_table *table);

enum cal_view_trait {
	CAL_NEEDS_NAMES = 1 << 0,
	CAL_IS_LISTING = 1 << 1,  // its cutoffs count functions
	CAL_CAN_BE_MAIN = 1 << 2, // what CSV shows, if the measurement lists it first
	CAL_NEEDS_ALL_TIMES = 1 << 3,
};

struct cal_view {
	const char *name;
	const char *title;
	cal_view_builder *build; // NULL for the one that shows the stream itself
	uint64_t needed_keys;
	uint64_t brief_rows;
	double brief_percent; // the least that a row of a brief table has
	unsigned traits;
};

// Adds the views in a list separated by commas, each once.
CAL_CHECKED struct cal_error *cal_views_parse(const char *names, struct cal_views *views);

// Adds those that the runs' measurements suggest, in the usual order.
void cal_views_suggest(const struct cal_analysis *analysis, bool is_for_people, struct cal_console *console,
		       struct cal_views *views);

// The one view of a format that holds no more.
const char *cal_views_main(const struct cal_analysis *analysis);

// Of totals, and of things in their order.
cal_view_builder cal_build_counters, cal_build_rates, cal_build_timeline, cal_build_trace;
// Of labels.
cal_view_builder cal_build_data, cal_build_levels, cal_build_arcs;
cal_view_builder cal_build_waits, cal_build_syscalls, cal_build_callers, cal_build_cpus;
// Of single stacks, and of memory.
cal_view_builder cal_build_stacks, cal_build_failures, cal_build_memory;
// Of coverage.
cal_view_builder cal_build_coverage, cal_build_covered_modules, cal_build_covered_directories;
cal_view_builder cal_build_covered_files, cal_build_covered_lines;
// Of tasks.
cal_view_builder cal_build_runs, cal_build_processes, cal_build_executables, cal_build_threads;

// Of code.
cal_view_builder cal_build_modules, cal_build_functions, cal_build_lines, cal_build_instructions;
cal_view_builder cal_build_callgraph, cal_build_paths, cal_build_ranks, cal_build_source, cal_build_disassembly;

// What was measured and how well. `has_warnings_only` leaves out what needs no attention.
void cal_build_summary(struct cal_analysis *analysis, bool has_warnings_only, struct cal_view_table *table);

// Renders the inputs' records as they are read.
CAL_CHECKED struct cal_error *cal_render_records(struct cal_inputs *inputs, uint64_t top,
						 struct cal_renderer *renderer);
