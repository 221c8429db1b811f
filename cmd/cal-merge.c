// cal-merge: joins databases with nothing lost.
#include "cal/profile.h"

struct settings {
	struct cal_inputs inputs;
	struct cal_filter filter;
};

static struct cal_error *run(void *context, struct cal_invocation *invocation)
{
	struct settings *settings = context;
	CAL_TRY(cal_inputs_prepare(&settings->inputs, invocation->operands, &invocation->console));
	CAL_TRY(cal_copy(&settings->inputs, NULL));
	invocation->status = settings->inputs.is_damaged ? CAL_STATUS_DAMAGE : CAL_STATUS_DONE;
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct cal_option_group groups[] = {
		{ cal_input_options, offsetof(struct settings, inputs) },
		{ cal_filter_options, offsetof(struct settings, filter) },
		{ cal_reader_filter_options, offsetof(struct settings, filter) },
		{ 0 },
	};
	static const struct cal_tool tool = {
		.name = "cal-merge",
		.operands = "[DATABASE|DIRECTORY...]",
		.summary = "Join databases into one, with nothing lost; each run keeps its identity.",
		.groups = groups,
		.run = run,
	};
	struct settings settings = { .inputs.filter = &settings.filter };
	int status = cal_tool_main(&tool, &settings, argc, argv);
	cal_inputs_release(&settings.inputs);
	cal_filter_release(&settings.filter);
	return status;
}
