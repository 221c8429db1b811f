// cal-symbolize: adds functions, source lines and inline chains to a stream.
#include "cal/profile.h"

struct settings {
	struct cal_inputs inputs;
	struct cal_symbol_settings symbols;
};

static struct cal_error *run(void *context, struct cal_invocation *invocation)
{
	struct settings *settings = context;
	CAL_TRY(cal_inputs_prepare(&settings->inputs, invocation->operands, &invocation->console));
	CAL_TRY(cal_copy(&settings->inputs, &settings->symbols));
	invocation->status = settings->inputs.is_damaged ? CAL_STATUS_DAMAGE : CAL_STATUS_DONE;
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct cal_option_group groups[] = {
		{ cal_input_options, offsetof(struct settings, inputs) },
		{ cal_symbol_options, offsetof(struct settings, symbols) },
		{ 0 },
	};
	static const struct cal_tool tool = {
		.name = "cal-symbolize",
		.operands = "[DATABASE...]",
		.summary = "Add functions, source lines and inline chains, so that reports need no binaries.",
		.groups = groups,
		.run = run,
	};
	struct settings settings = { 0 };
	int status = cal_tool_main(&tool, &settings, argc, argv);
	cal_inputs_release(&settings.inputs);
	return status;
}
