// cal-events: lists and describes events and measurements.
#include "cal/guide.h"
#include "cal/measurement.h"

struct settings {
	struct cal_catalog catalog;
	bool wants_all;
	bool describes;
	bool checks;
	const char *measurement;
	const struct cal_format *format;
	const char *output;
};

#define FIELD(member) offsetof(struct settings, member)

static const struct cal_option options[] = {
	{ "all", 0, NULL, cal_parse_flag, FIELD(wants_all), "also list tracepoints, and what cannot be counted here",
	  0 },
	{ "pmu", 0, "NAME", cal_parse_text, FIELD(catalog.other_processor), "take another processor's events: icl, spr",
	  0 },
	{ "describe", 0, NULL, cal_parse_flag, FIELD(describes), "explain the named events or measurements", 0 },
	{ "measurement", 0, "NAME", cal_parse_text, FIELD(measurement), "print a measurement file to copy and edit",
	  0 },
	{ "check", 0, NULL, cal_parse_flag, FIELD(checks), "say what works here, and how to get the rest", 0 },
	{ "format", 0, "NAME", cal_parse_format, FIELD(format), "text, csv, json or markdown; else by the suffix of -o",
	  0 },
	{ "output", 'o', "FILE", cal_parse_text, FIELD(output), "write to FILE", CAL_NOT_IN_FILES },
	{ 0 },
};

static struct cal_error *print_measurement(const struct settings *settings)
{
	const struct cal_built_in *built_in = cal_built_in_find(settings->measurement);
	if (!built_in)
		return cal_fail_usage("there is no measurement '%s'; --describe lists them", settings->measurement);
	CAL_AUTO(cal_output) output = NULL;
	CAL_TRY(cal_output_open(settings->output, 0, &output));
	CAL_TRY(cal_output_write(output, built_in->text, strlen(built_in->text)));
	return cal_output_finish(output);
}

static struct cal_error *list(struct settings *settings, struct cal_invocation *invocation,
			      struct cal_renderer *renderer)
{
	size_t count = 0;
	CAL_TRY(cal_guide_list(&settings->catalog, invocation->operands, settings->wants_all, renderer, &count));
	if (!count)
		cal_console_say(&invocation->console, "no event matches");
	else if (count > renderer->row_count)
		cal_console_say(&invocation->console,
				"%zu more cannot be counted here; --all lists them, and --check says why",
				count - renderer->row_count);
	return NULL;
}

static struct cal_error *run(void *context, struct cal_invocation *invocation)
{
	struct settings *settings = context;
	if (settings->describes + settings->checks + (settings->measurement != NULL) > 1)
		return cal_fail_usage("choose one of --describe, --measurement and --check");
	if ((settings->checks || settings->measurement) &&
	    (invocation->operand_count || settings->catalog.other_processor))
		return cal_fail_usage("--check and --measurement take no pattern and no --pmu");
	if (settings->measurement)
		return print_measurement(settings);

	CAL_SCOPED(cal_renderer) renderer = { 0 };
	const struct cal_format *format = settings->format ?: cal_format_of_path(settings->output);
	if (format->only_view)
		return cal_fail_usage("%s cannot hold events", format->name);
	CAL_TRY(cal_renderer_open(&renderer, format, settings->output));
	if (settings->checks)
		CAL_TRY(cal_guide_check(&settings->catalog, &renderer));
	else if (settings->describes)
		CAL_TRY(cal_guide_describe(&settings->catalog, invocation->operands, &renderer));
	else
		CAL_TRY(list(settings, invocation, &renderer));
	return cal_renderer_finish(&renderer);
}

int main(int argc, char **argv)
{
	static const struct cal_option_group groups[] = { { options, 0 }, { 0 } };
	static const struct cal_tool tool = {
		.name = "cal-events",
		.operands = "[PATTERN|NAME...]",
		.summary = "List and describe events and measurements.",
		.groups = groups,
		.run = run,
	};
	struct settings settings = { 0 };
	int status = cal_tool_main(&tool, &settings, argc, argv);
	cal_catalog_release(&settings.catalog);
	return status;
}
