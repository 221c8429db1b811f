// cal-attach: measures processes that are already running.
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
		return cal_fail_usage("no process to attach to; try 'cal-attach PID'");
	CAL_AUTO(cal_stage) stage = cal_filter_stage_new(&settings->filter, &invocation->console);
	settings->record.stage = stage;
	return cal_record_running(&settings->record, invocation->operands,
				  cal_filter_picks_processes(&settings->filter), &invocation->console);
}

int main(int argc, char **argv)
{
	static const struct cal_option_group groups[] = {
		{ cal_measurement_options, FIELD(record.measurement) },
		{ cal_recorder_options, FIELD(record) },
		{ cal_filter_options, FIELD(filter) },
		{ 0 },
	};
	static const struct cal_tool tool = {
		.name = "cal-attach",
		.operands = "PID...",
		.summary = "Measure running processes, until --duration, Ctrl-C or their exit.",
		.groups = groups,
		.gather = cal_measurement_gather,
		.run = run,
	};
	struct settings settings = { 0 };
	int status = cal_tool_main(&tool, &settings, argc, argv);
	cal_filter_release(&settings.filter);
	cal_measurement_release(&settings.record.measurement);
	return status;
}
