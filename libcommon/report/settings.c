// The options of cal-report.
#include "gate.h"
#include "views.h"

enum {
	USUAL_CONTEXT_LINES = 2
};

#define FIELD(member) offsetof(struct cal_report_settings, member)

static struct cal_error *parse_views(const char *text, void *field)
{
	return cal_views_parse(text, field);
}

static struct cal_error *parse_detail(const char *text, void *field)
{
	static const char *const names[] = { "statement", "instruction", "all" };
	size_t index = 0;
	CAL_TRY(CAL_PARSE_CHOICE(text, names, &index));
	*(unsigned *)field = (unsigned)index + 1;
	return NULL;
}

static struct cal_error *parse_source_map(const char *text, void *field)
{
	const char *sign = strchr(text, '=');
	return sign && sign > text && sign[1] ? cal_parse_word(text, field)
					      : cal_fail_usage("'%s' is not OLD=NEW", text);
}

static struct cal_error *parse_gate(const char *text, void *field)
{
	struct cal_report_settings *settings = field;
	struct cal_gate *gate = NULL;
	CAL_TRY(cal_gate_parse(text, &gate));
	cal_array_push(&settings->gates, gate);
	return NULL;
}

const struct cal_option cal_report_options[] = {
	{ "format", 0, "NAME", cal_parse_format, FIELD(format),
	  "text, csv, json, markdown or lcov; else by the suffix of -o", 0 },
	{ "view", 0, "NAME,...", parse_views, FIELD(views),
	  "runs, counters, rates, timeline, trace, processes, executables, threads, modules, functions, lines, "
	  "instructions, callgraph, paths, waits, stacks, failures, syscalls, callers, memory, cpus, arcs, data, "
	  "levels, coverage, covered-modules, covered-directories, covered-files, covered-lines, ranks, "
	  "source, disassembly or records",
	  0 },
	{ "sort-by", 0, "METRIC", cal_parse_text, FIELD(sort_column), "sort by this column, such as total_cpu_ns", 0 },
	{ "top", 0, "N", cal_parse_positive, FIELD(top), "show at most N rows of each table", 0 },
	{ "min-percent", 0, "P", cal_parse_percent, FIELD(min_percent), "leave out rows with less than P percent", 0 },
	{ "inlines", 0, NULL, cal_parse_flag, FIELD(has_inlines), "give inlined functions their own rows", 0 },
	{ "per-thread", 0, NULL, cal_parse_flag, FIELD(is_per_thread), "split the rows of code by thread", 0 },
	{ "per-process", 0, NULL, cal_parse_flag, FIELD(is_per_process), "split the rows of code by process", 0 },
	{ "report-details", 'r', "LEVEL", parse_detail, FIELD(detail),
	  "annotate the hottest functions by statement, instruction or all", 0 },
	{ "context-lines", 0, "N", cal_parse_count, FIELD(context_lines), "show N lines around each hot one (2)", 0 },
	{ "source-path-map", 0, "OLD=NEW", parse_source_map, FIELD(source_maps),
	  "look under NEW for source built under OLD", 0 },
	{ "info", 0, NULL, cal_parse_flag, FIELD(explains_columns), "explain the columns", 0 },
	{ "baseline", 0, "DATABASE", cal_parse_word, FIELD(baselines), "compare with these runs", 0 },
	{ "fail-above", 0, "METRIC:N%[@FUNCTION]", parse_gate, 0, "exit with status 3 on a rise of more than N%", 0 },
	{ "strict", 0, NULL, cal_parse_flag, FIELD(is_strict), "also if a gate cannot tell", 0 },
	{ 0 },
};

void cal_report_settings_init(struct cal_report_settings *settings)
{
	*settings = (struct cal_report_settings){ .min_percent = -1, .context_lines = USUAL_CONTEXT_LINES };
	settings->inputs.filter = &settings->filter;
}

void cal_report_settings_release(struct cal_report_settings *settings)
{
	cal_inputs_release(&settings->inputs);
	cal_filter_release(&settings->filter);
	cal_array_each(gate, &settings->gates)
		cal_gate_free(*gate);
	free(settings->gates.items);
	free(settings->views.items);
	free(settings->source_maps.items);
	free(settings->baselines.items);
}
