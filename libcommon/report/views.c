#include "views.h"

static const struct cal_view all_views[] = {
	{ "runs", "Runs", cal_build_runs, 0, 10, 0, 0 },
	{ "failures", "Failures", cal_build_failures, CAL_KEY_STACK, 3, 0, CAL_NEEDS_NAMES },
	{ "stacks", "Stacks", cal_build_stacks, CAL_KEY_STACK, 0, 0, CAL_NEEDS_NAMES | CAL_CAN_BE_MAIN },
	{ "cpus", "CPUs", cal_build_cpus, 0, 16, 0, 0 },
	{ "syscalls", "System calls", cal_build_syscalls, 0, 20, 0, CAL_CAN_BE_MAIN },
	{ "callers", "Their callers", cal_build_callers, CAL_KEY_STACK, 15, 0, CAL_NEEDS_NAMES },
	{ "counters", "Counters", cal_build_counters, 0, 0, 0, CAL_CAN_BE_MAIN },
	{ "rates", "Per second, over the intervals", cal_build_rates, CAL_KEY_TIME, 0, 0, 0 },
	{ "timeline", "Over time", cal_build_timeline, CAL_KEY_TIME, 20, 0, CAL_CAN_BE_MAIN },
	{ "trace", "Trace", cal_build_trace, CAL_KEY_TIME, 40, 0,
	  CAL_NEEDS_NAMES | CAL_CAN_BE_MAIN | CAL_NEEDS_ALL_TIMES },
	{ "processes", "Processes", cal_build_processes, CAL_KEY_PROCESS, 12, 0.5, 0 },
	{ "executables", "Executables", cal_build_executables, CAL_KEY_EXECUTABLE, 8, 0.5, 0 },
	{ "threads", "Threads", cal_build_threads, CAL_KEY_THREAD, 8, 0.5, 0 },
	{ "modules", "Modules", cal_build_modules, CAL_KEY_MODULE, 8, 0.1, 0 },
	{ "functions", "Functions", cal_build_functions, CAL_KEY_FUNCTION, 15, 0.1, CAL_NEEDS_NAMES },
	{ "lines", "Lines", cal_build_lines, CAL_KEY_LOCATION, 15, 0.1, CAL_NEEDS_NAMES },
	{ "instructions", "Instructions", cal_build_instructions, CAL_KEY_LOCATION, 15, 0.1, CAL_NEEDS_NAMES },
	{ "callgraph", "Calls", cal_build_callgraph, CAL_KEY_STACK, 15, 0.1, CAL_NEEDS_NAMES },
	{ "paths", "Call paths", cal_build_paths, CAL_KEY_STACK, 6, 0.5, CAL_NEEDS_NAMES },
	{ "waits", "Waits", cal_build_waits, CAL_KEY_STACK, 10, 0.5, CAL_NEEDS_NAMES | CAL_CAN_BE_MAIN },
	{ "memory", "Memory", cal_build_memory, 0, 8, 0, 0 },
	{ "arcs", "Branches", cal_build_arcs, CAL_KEY_LOCATION, 15, 0.1, CAL_NEEDS_NAMES | CAL_CAN_BE_MAIN },
	{ "data", "Data", cal_build_data, CAL_KEY_LOCATION, 15, 0.1, CAL_NEEDS_NAMES | CAL_CAN_BE_MAIN },
	{ "levels", "Where data was found", cal_build_levels, 0, 0, 0, 0 },
	{ "covered-modules", "Coverage by module", cal_build_covered_modules, CAL_KEY_FUNCTION, 20, 0,
	  CAL_NEEDS_NAMES },
	{ "covered-directories", "Coverage by directory", cal_build_covered_directories, CAL_KEY_FUNCTION, 20, 0,
	  CAL_NEEDS_NAMES },
	{ "covered-files", "Coverage by file", cal_build_covered_files, CAL_KEY_FUNCTION, 20, 0, CAL_NEEDS_NAMES },
	{ "covered-lines", "Coverage by line", cal_build_covered_lines, CAL_KEY_LOCATION, 0, 0, CAL_NEEDS_NAMES },
	{ "coverage", "Coverage", cal_build_coverage, CAL_KEY_FUNCTION, 20, 0, CAL_NEEDS_NAMES | CAL_CAN_BE_MAIN },
	{ "ranks", "Functions across ranks", cal_build_ranks, CAL_KEY_RANK | CAL_KEY_FUNCTION, 10, 0.5,
	  CAL_NEEDS_NAMES },
	{ "source", "Source", cal_build_source, CAL_KEY_LOCATION, 3, 2, CAL_NEEDS_NAMES | CAL_IS_LISTING },
	{ "disassembly", "Disassembly", cal_build_disassembly, CAL_KEY_LOCATION, 3, 2,
	  CAL_NEEDS_NAMES | CAL_IS_LISTING },
	{ "records", "Records", NULL, 0, 0, 0, 0 },
};

static void add(struct cal_views *views, const struct cal_view *view)
{
	cal_array_each(present, views)
		if (*present == view)
			return;
	cal_array_push(views, view);
}

struct cal_error *cal_views_parse(const char *names, struct cal_views *views)
{
	CAL_AUTO_FREE char *copy = cal_format("%s", names);
	for (char *rest = copy; rest;) {
		size_t index = 0;
		CAL_TRY(CAL_PARSE_CHOICE(cal_next_field(&rest, ','), all_views, &index));
		add(views, &all_views[index]);
	}
	return NULL;
}

// After summing, a trace is a profile.
const char *cal_views_main(const struct cal_analysis *analysis)
{
	const char *main = NULL;
	cal_array_each(facts, &analysis->runs[CAL_CURRENT]) {
		CAL_AUTO_FREE char *list =
			cal_format("%s", cal_string(analysis->tables, cal_run_at(analysis->tables, facts->run)->views));
		size_t index = 0;
		CAL_AUTO(cal_error) error = CAL_PARSE_CHOICE(cal_next_field(&(char *){ list }, ','), all_views, &index);
		const struct cal_view *view = &all_views[index];
		bool is_possible = !(view->needed_keys &
				     (analysis->dropped_keys | (cal_is_comparison(analysis) ? CAL_KEY_TIME : 0)));
		if (error || !(view->traits & CAL_CAN_BE_MAIN) || !is_possible || (main && main != view->name))
			return "functions";
		main = view->name;
	}
	return main ?: "functions";
}

// A newer recorder may name views that are not known here.
void cal_views_suggest(const struct cal_analysis *analysis, bool is_for_people, struct cal_console *console,
		       struct cal_views *views)
{
	bool is_suggested[CAL_COUNT(all_views)] = { !is_for_people };
	bool has_ranks = cal_all_runs_have_ranks(analysis) && analysis->code_metrics.count;
	uint64_t last_list = 0;
	cal_array_each(facts, &analysis->runs[CAL_CURRENT]) {
		const struct cal_run *run = cal_run_at(analysis->tables, facts->run);
		CAL_AUTO_FREE char *list =
			cal_format("%s,%s", run->views == last_list ? "" : cal_string(analysis->tables, run->views),
				   has_ranks ? "ranks" : "");
		last_list = run->views;
		for (char *rest = list; rest;) {
			const char *name = cal_next_field(&rest, ',');
			size_t index = 0;
			if (!*name)
				continue;
			CAL_AUTO(cal_error) error = CAL_PARSE_CHOICE(name, all_views, &index);
			if (error)
				cal_console_say(console, "the views of the measurement: %s", error->message);
			else
				is_suggested[index] |= all_views[index].build != NULL;
		}
	}
	for (size_t i = 0; i < CAL_COUNT(all_views); i++)
		if (is_suggested[i])
			add(views, &all_views[i]);
}
