// A measurement is a settings file, named after the options that change it.
#include "cal/events.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define DEFAULT_MEASUREMENT "scgprof"

static const struct {
	const char *name;
	const char *text;
} built_in[] = {
#include "measurements.inc"
};

static const struct {
	const char *name;
	const char *meaning;
} other_names[] = { { "sample_ip", "fprof" } };

// A bare number counts events; one with a unit is a time.
static struct cal_error *parse_amount(const char *text, uint64_t *amount, bool *is_time)
{
	*is_time = !isdigit((unsigned char)text[strlen(text) - 1]);
	return *is_time ? cal_parse_time(text, amount) : cal_parse_count(text, amount);
}

static struct cal_error *parse_variation(const char *text, struct cal_sampling *sampling)
{
	sampling->has_variation = true;
	sampling->variation_is_absolute = !strchr(text, '%');
	if (!sampling->variation_is_absolute)
		return cal_parse_percent(text, &sampling->variation);
	uint64_t amount = 0;
	bool is_time = false;
	CAL_TRY(parse_amount(text, &amount, &is_time));
	sampling->variation = (double)amount;
	return NULL;
}

static struct cal_error *parse_sampling(const char *text, void *field)
{
	struct cal_sampling *sampling = field;
	CAL_AUTO_FREE char *copy = cal_format("%s", text);
	char *rest = copy;
	const char *period = cal_next_field(&rest, ',');
	const char *variation = cal_next_field(&rest, ',');
	const char *event = cal_next_field(&rest, 0);
	if (*period) {
		CAL_TRY(parse_amount(period, &sampling->period, &sampling->period_is_time));
		if (!sampling->period)
			return cal_fail_usage("the period cannot be 0");
	}
	if (*variation)
		CAL_TRY(parse_variation(variation, sampling));
	if (strlen(event) >= sizeof(sampling->event))
		return cal_fail_usage("the event's name is too long");
	if (*event)
		snprintf(sampling->event, sizeof(sampling->event), "%s", event);
	return NULL;
}

static struct cal_error *parse_frequency(const char *text, void *field)
{
	struct cal_sampling *sampling = field;
	uint64_t hertz = 0;
	CAL_TRY(cal_parse_positive(text, &hertz));
	sampling->period = CAL_MAX((CAL_NS_PER_S + hertz / 2) / hertz, 1);
	sampling->period_is_time = true;
	return NULL;
}

#define FIELD(member) offsetof(struct cal_measurement, member)

// clang-format off
#define SAMPLING_OPTIONS \
	{ "sampling", 's', "PERIOD[,VARIATION[,EVENT]]", parse_sampling, FIELD(sampling), \
	  "when to sample: 250us, or 400000,10%,cycles" }, \
	{ "frequency", 'F', "HZ", parse_frequency, FIELD(sampling), "the period as a rate (997)" }, \
	{ "call-stacks", 'g', NULL, cal_parse_flag, FIELD(has_call_stacks), "record call stacks, as scgprof does" }
// clang-format on

const struct cal_option cal_measurement_options[] = {
	{ "measurement", 'm', "NAME", cal_parse_text, FIELD(name), "scgprof (the default) or fprof" },
	SAMPLING_OPTIONS,
	{ 0 },
};

static const struct cal_option definition_options[] = {
	{ .name = "description", .parse = cal_parse_text, .offset = FIELD(description) },
	{ .name = "views", .parse = cal_parse_text, .offset = FIELD(views) },
	SAMPLING_OPTIONS,
	{ 0 },
};

static void overlay(struct cal_sampling *sampling, const struct cal_sampling *changes)
{
	if (changes->period) {
		sampling->period = changes->period;
		sampling->period_is_time = changes->period_is_time;
	}
	if (changes->has_variation) {
		sampling->variation = changes->variation;
		sampling->variation_is_absolute = changes->variation_is_absolute;
	}
	if (changes->event[0])
		memcpy(sampling->event, changes->event, sizeof(sampling->event));
}

struct cal_error *cal_measurement_load(const struct cal_measurement *request, struct cal_measurement *out)
{
	const char *name = request->name ?: DEFAULT_MEASUREMENT;
	for (size_t i = 0; i < CAL_COUNT(other_names); i++)
		if (!strcasecmp(name, other_names[i].name))
			name = other_names[i].meaning;
	size_t index = 0;
	CAL_TRY(cal_error_wrap(CAL_PARSE_CHOICE(name, built_in, &index), "--measurement"));

	out->name = built_in[index].name;
	CAL_TRY(cal_error_wrap(cal_settings_apply(built_in[index].text, definition_options, out, &out->arena), "%s",
			       name));
	overlay(&out->sampling, &request->sampling);
	out->has_call_stacks |= request->has_call_stacks;
	return NULL;
}

void cal_measurement_release(struct cal_measurement *measurement)
{
	cal_arena_release(&measurement->arena);
}
