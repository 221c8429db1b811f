// cal-instr: starts a program and counts exactly what it does.
#include "cal/filter.h"
#include "cal/record.h"

struct settings {
	struct cal_record_settings record;
	struct cal_filter filter;
};

#define FIELD(member) offsetof(struct settings, member)

static struct cal_error *run(void *context, struct cal_invocation *invocation)
{
	struct settings *settings = context;
	if (!invocation->operand_count)
		return cal_fail_usage("no program to run; try 'cal-instr -- PROGRAM ARGUMENT...'");
	CAL_AUTO(cal_stage) stage = cal_filter_stage_new(&settings->filter, &invocation->console);
	settings->record.stage = stage;
	settings->record.instrumentation =
		(struct cal_instrumentation){ &cal_translator_calls, cal_filter_admits_module, &settings->filter };
	cal_measurement_keep_exact(&settings->record.measurement);
	return cal_record_program(&settings->record, invocation->operands, &invocation->console, &invocation->status);
}

int main(int argc, char **argv)
{
	static const struct cal_option_group groups[] = {
		{ cal_exact_options, FIELD(record.measurement) },
		{ cal_recorder_options, FIELD(record) },
		{ cal_starter_options, FIELD(record) },
		{ cal_filter_options, FIELD(filter) },
		{ 0 },
	};
	static const struct cal_tool tool = {
		.name = "cal-instr",
		.operands = "[--] PROGRAM [ARGUMENT...]",
		.summary = "Start a program, and count exactly what it and its children do.",
		.groups = groups,
		.file_group = { cal_measurement_options, FIELD(record.measurement) },
		.starts_program = true,
		.gather = cal_measurement_gather_exact,
		.run = run,
	};
	struct settings settings = { 0 };
	int status = cal_tool_main(&tool, &settings, argc, argv);
	cal_filter_release(&settings.filter);
	cal_measurement_release(&settings.record.measurement);
	return status;
}
