// cal-aggregate: sums away time, and whatever else is not asked for.
#include "cal/profile.h"

struct settings {
	uint64_t kept_keys;
	struct cal_inputs inputs;
	struct cal_filter filter;
	struct cal_symbol_settings symbols;
};

static const struct cal_option options[] = {
	{ "by", 0, "KEY,...", cal_parse_keys, offsetof(struct settings, kept_keys),
	  "what to keep apart (executable,thread,stack), of: run, host, rank, process, executable, thread, stack, "
	  "location, function, module",
	  0 },
	{ 0 },
};

static struct cal_error *run(void *context, struct cal_invocation *invocation)
{
	struct settings *settings = context;
	CAL_TRY(cal_inputs_prepare(&settings->inputs, invocation->operands, &invocation->console));
	CAL_TRY(cal_aggregate(&settings->inputs, settings->kept_keys, &settings->symbols));
	invocation->status = settings->inputs.is_damaged ? CAL_STATUS_DAMAGE : CAL_STATUS_DONE;
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct cal_option_group groups[] = {
		{ options, 0 },
		{ cal_input_options, offsetof(struct settings, inputs) },
		{ cal_filter_options, offsetof(struct settings, filter) },
		{ cal_reader_filter_options, offsetof(struct settings, filter) },
		{ cal_symbol_options, offsetof(struct settings, symbols) },
		{ 0 },
	};
	static const struct cal_tool tool = {
		.name = "cal-aggregate",
		.operands = "[DATABASE|DIRECTORY...]",
		.summary = "Sum databases into one whose size follows its distinct keys. Each run's totals are kept.",
		.groups = groups,
		.run = run,
	};
	struct settings settings = { .inputs.filter = &settings.filter };
	int status = cal_tool_main(&tool, &settings, argc, argv);
	cal_inputs_release(&settings.inputs);
	cal_filter_release(&settings.filter);
	return status;
}
