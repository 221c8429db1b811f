// cal-record: starts a program and samples it.
#include "cal/filter.h"
#include "cal/record.h"

struct settings {
	struct cal_record_settings record;
	struct cal_filter filter;
	const char *perf_path;
};

#define FIELD(member) offsetof(struct settings, member)

static const struct cal_option options[] = {
	{ "from-perf", 0, "FILE", cal_parse_text, FIELD(perf_path),
	  "convert what perf record has written, and run nothing", CAL_NOT_IN_FILES },
	{ 0 },
};

static struct cal_error *run(void *context, struct cal_invocation *invocation)
{
	struct settings *settings = context;
	if (settings->perf_path && invocation->operand_count)
		return cal_fail_usage("--from-perf takes one file, and runs no program");
	bool lacks_subject = !settings->perf_path && !invocation->operand_count && !settings->record.measurement.scope;
	if (lacks_subject && cal_filter_pid(&settings->filter))
		return cal_fail_usage(
			"-p only chooses among a program's processes; for one that is running, try 'cal-attach %s'",
			cal_filter_pid(&settings->filter));
	if (lacks_subject)
		return cal_fail_usage("no program to run; try 'cal-record -- PROGRAM ARGUMENT...'");
	CAL_AUTO(cal_stage) stage = cal_filter_stage_new(&settings->filter, &invocation->console);
	settings->record.stage = stage;
	if (settings->perf_path)
		return cal_record_from_perf(&settings->record, settings->perf_path, &invocation->console,
					    &invocation->status);
	if (!invocation->operand_count)
		return cal_record_running(&settings->record, invocation->operands, false, &invocation->console);
	return cal_record_program(&settings->record, invocation->operands, &invocation->console, &invocation->status);
}

int main(int argc, char **argv)
{
	static const struct cal_option_group groups[] = {
		{ cal_measurement_options, FIELD(record.measurement) },
		{ cal_scope_options, FIELD(record.measurement) },
		{ cal_recorder_options, FIELD(record) },
		{ cal_starter_options, FIELD(record) },
		{ options, 0 },
		{ cal_filter_options, FIELD(filter) },
		{ 0 },
	};
	static const struct cal_tool tool = {
		.name = "cal-record",
		.operands = "[--] PROGRAM [ARGUMENT...]",
		.summary = "Start a program, and sample or count what it and its children do.",
		.groups = groups,
		.starts_program = true,
		.gather = cal_measurement_gather,
		.run = run,
	};
	struct settings settings = { 0 };
	int status = cal_tool_main(&tool, &settings, argc, argv);
	cal_filter_release(&settings.filter);
	cal_measurement_release(&settings.record.measurement);
	return status;
}
