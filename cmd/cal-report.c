// cal-report: renders, compares and gates profiles.
#include "cal/report.h"

#define FIELD(member) offsetof(struct cal_report_settings, member)

static struct cal_error *run(void *settings, struct cal_invocation *invocation)
{
	return cal_report_write(settings, invocation);
}

int main(int argc, char **argv)
{
	static const struct cal_option_group groups[] = {
		{ cal_report_options, 0 },
		{ cal_input_options, FIELD(inputs) },
		{ cal_filter_options, FIELD(filter) },
		{ cal_reader_filter_options, FIELD(filter) },
		{ cal_symbol_options, FIELD(symbols) },
		{ 0 },
	};
	static const struct cal_tool tool = {
		.name = "cal-report",
		.operands = "[DATABASE|DIRECTORY...]",
		.summary = "Show where the time went, or what has changed since a baseline.",
		.groups = groups,
		.run = run,
	};
	struct cal_report_settings settings;
	cal_report_settings_init(&settings);
	int status = cal_tool_main(&tool, &settings, argc, argv);
	cal_report_settings_release(&settings);
	return status;
}
