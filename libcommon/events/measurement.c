// A measurement is a settings file, named after the options that change it.
#include "cal/measurement.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/text.h"

#define DEFAULT_MEASUREMENT "scgprof"
#define DEFAULT_EXACT_MEASUREMENT "acount"
#define PERSONAL_FILE ".caliperinit"

const struct cal_built_in cal_built_in_measurements[] = {
#include "measurements.inc"
	{ 0 },
};

static const struct cal_built_in defaults[] = {
#include "defaults.inc"
};

static const char *const other_names[][2] = {
	{ "sample_ip", "fprof" },	   { "total_cpu", "ecount" },	{ "sample_cpu", "pmu_trace" },
	{ "branch_prediction", "branch" }, { "dcache_miss", "dcache" }, { "icache_miss", "icache" },
	{ "dtlb_miss", "dtlb" },	   { "itlb_miss", "itlb" },	{ "arc_count", "acount" },
	{ "func_count", "fcount" },	   { "func_cover", "fcover" },
};

// A bare number counts events; one with a unit is a time.
static struct cal_error *parse_amount(const char *text, uint64_t *amount, bool *is_time)
{
	*is_time = !isdigit((unsigned char)text[strlen(text) - 1]);
	return *is_time ? cal_parse_time(text, amount) : cal_parse_count(text, amount);
}

static struct cal_error *parse_variation(const char *text, struct cal_sampling *sampling)
{
	sampling->variation_is_time = false;
	sampling->variation_is_absolute = !strchr(text, '%');
	if (!sampling->variation_is_absolute)
		return cal_parse_percent(text, &sampling->variation);
	uint64_t amount = 0;
	CAL_TRY(parse_amount(text, &amount, &sampling->variation_is_time));
	sampling->variation = (double)amount;
	return NULL;
}

static struct cal_error *parse_sampled_event(const char *text, void *field)
{
	struct cal_sampling *sampling = field;
	if (!*text)
		return cal_fail_usage("the value is empty; NO_EVENT samples nothing");
	if (strlen(text) >= sizeof(sampling->event))
		return cal_fail_usage("the event's name is too long");
	snprintf(sampling->event, sizeof(sampling->event), "%s", text);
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
	sampling->is_event_named |= *event != 0;
	return *event ? parse_sampled_event(event, sampling) : NULL;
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

static struct cal_error *parse_duration(const char *text, void *field)
{
	struct cal_measurement *measurement = field;
	measurement->has_duration = true;
	return cal_parse_time(text, &measurement->duration_ns);
}

static struct cal_error *parse_scope(const char *text, void *field)
{
	static const char *const scopes[] = { "process", "system" };
	static const char *const attributions[] = { "attr-mod", "attr-proc", "attr-none" };
	CAL_AUTO_FREE char *copy = cal_format("%s", text);
	char *rest = copy;
	size_t scope = 0;
	size_t attribution = 0;
	CAL_TRY(CAL_PARSE_CHOICE(cal_next_field(&rest, ','), scopes, &scope));
	if (rest && !scope)
		return cal_fail_usage("only the system takes an attribution");
	CAL_TRY(rest ? CAL_PARSE_CHOICE(cal_next_field(&rest, 0), attributions, &attribution) : NULL);
	*(enum cal_scope *)field = (enum cal_scope)(scope + attribution);
	return NULL;
}

static struct cal_error *parse_all_cpus(const char *text, void *field)
{
	bool is_wanted = false;
	CAL_TRY(cal_parse_flag(text, &is_wanted));
	*(enum cal_scope *)field = is_wanted ? CAL_SYSTEM_BY_MODULE : CAL_PROCESS_SCOPE;
	return NULL;
}

static struct cal_error *parse_interval(const char *text, void *field)
{
	CAL_TRY(cal_parse_time(text, field));
	return *(uint64_t *)field >= CAL_NS_PER_MS ? NULL : cal_fail_usage("the least is 1ms");
}

static struct cal_error *parse_event_set(const char *text, void *field)
{
	return strchr(text, ':') ? cal_parse_word(text, field) : cal_fail_usage("expected 'NAME: EVENT,...'");
}

static struct cal_error *parse_formula(const char *text, void *field)
{
	struct cal_measurement *measurement = field;
	struct cal_formula_setting formula = { .factor = 1 };
	CAL_AUTO_FREE char *copy = cal_format("%s", text);
	char *rest = copy;
	snprintf(formula.name, sizeof(formula.name), "%s", cal_next_field(&rest, ':'));
	if (rest && strchr(rest, '*'))
		CAL_TRY(cal_parse_positive(cal_next_field(&rest, '*'), &formula.factor));
	snprintf(formula.numerator, sizeof(formula.numerator), "%s", cal_next_field(&rest, '/'));
	snprintf(formula.denominator, sizeof(formula.denominator), "%s", cal_next_field(&rest, '/'));
	if (rest || !*formula.name || !*formula.numerator || !*formula.denominator)
		return cal_fail_usage("expected 'NAME: [FACTOR *] METRIC / METRIC'");
	size_t place = 0;
	while (place < measurement->formulas.count &&
	       strcmp(measurement->formulas.items[place].name, formula.name) != 0)
		place++;
	cal_array_at(&measurement->formulas, place) = formula;
	return NULL;
}

static struct cal_error *parse_exact_counts(const char *text, void *field)
{
	static const char *const names[] = { "instructions", "calls", "arcs", "coverage" };
	CAL_AUTO_FREE char *copy = cal_format("%s", text);
	unsigned *counts = field;
	*counts = 0;
	for (char *rest = copy; rest;) {
		size_t index = 0;
		CAL_TRY(CAL_PARSE_CHOICE(cal_next_field(&rest, ','), names, &index));
		*counts |= 1U << index;
	}
	return NULL;
}

void cal_measurement_keep_exact(struct cal_measurement *measurement)
{
	measurement->has_call_stacks = measurement->has_wall_clock = measurement->has_system_calls = false;
	measurement->has_memory_usage = measurement->is_trace = false;
	measurement->interval_ns = 0;
}

void cal_measurement_release(struct cal_measurement *measurement)
{
	free(measurement->formulas.items);
	free(measurement->event_lists.items);
	free(measurement->event_sets.items);
}

#define FIELD(member) offsetof(struct cal_measurement, member)
#define REGIONS_OPTION                                                                           \
	{                                                                                        \
		"user-regions", 0, NULL, cal_parse_flag, FIELD(has_regions),                     \
			"measure only between CALIPER_PMU_ENABLE() and CALIPER_PMU_DISABLE()", 0 \
	}
#define DURATION_OPTION                                                                            \
	{                                                                                          \
		"duration", 0, "TIME", parse_duration, 0, "stop measuring after 10s, 500ms, 2m", 0 \
	}
#define REPEAT_OPTION                                                                                      \
	{                                                                                                  \
		"repeat", 0, "N", cal_parse_positive, FIELD(run_count), "record N runs in one database", 0 \
	}

const struct cal_option cal_exact_options[] = {
	{ "measurement", 'm', "NAME|FILE", cal_parse_text, FIELD(name),
	  "acount (the default), fcount, fcover, or a file", CAL_NAMES_NEXT_FILE },
	REGIONS_OPTION,
	DURATION_OPTION,
	REPEAT_OPTION,
	{ 0 },
};

const struct cal_option cal_measurement_options[] = {
	{ "measurement", 'm', "NAME|FILE", cal_parse_text, FIELD(name),
	  "scgprof (the default), fprof, ecount, cpu, pmu_trace, cstack, traps, syscalls, overview, branch, dcache, "
	  "icache, dtlb, itlb, or a file",
	  CAL_NAMES_NEXT_FILE },
	{ "sampling", 's', "PERIOD[,VARIATION[,EVENT]]", parse_sampling, FIELD(sampling),
	  "when to sample: 250us, or 400000,10%,cycles", 0 },
	{ "frequency", 'F', "HZ", parse_frequency, FIELD(sampling), "the period as a rate (997)", 0 },
	{ "events", 'e', "EVENT,...", cal_parse_word, FIELD(event_lists),
	  "what fprof and scgprof sample, and the others count", CAL_ADDS_UP },
	{ "call-stacks", 'g', NULL, cal_parse_flag, FIELD(has_call_stacks), "record call stacks, as scgprof does", 0 },
	REGIONS_OPTION,
	{ "interval", 0, "TIME", parse_interval, FIELD(interval_ns), "read the counters this often, as cpu does", 0 },
	{ "memory-usage", 0, NULL, cal_parse_flag, FIELD(has_memory_usage),
	  "add resident, shared and private memory over time", 0 },
	{ "failure-stack", 0, NULL, cal_parse_flag, FIELD(has_failure_stacks),
	  "trace the program, for the stack of a thread that crashes", 0 },
	DURATION_OPTION,
	REPEAT_OPTION,

	{ .name = "description", .parse = cal_parse_text, .offset = FIELD(description) },
	{ .name = "views", .parse = cal_parse_text, .offset = FIELD(views) },
	{ .name = "exact-counts", .parse = parse_exact_counts, .offset = FIELD(exact_counts) },
	{ .name = "formula", .parse = parse_formula, .offset = 0 },
	{ .name = "event-set", .parse = parse_event_set, .offset = FIELD(event_sets) },
	{ .name = "sample-events", .parse = cal_parse_flag, .offset = FIELD(samples_events) },
	{ .name = "precise", .parse = cal_parse_flag, .offset = FIELD(is_precise) },
	{ .name = "data-addresses", .parse = cal_parse_flag, .offset = FIELD(has_data_addresses) },
	{ .name = "branch-records", .parse = cal_parse_text, .offset = FIELD(branch_events) },
	{ .name = "wall-clock", .parse = cal_parse_flag, .offset = FIELD(has_wall_clock) },
	{ .name = "system-calls", .parse = cal_parse_flag, .offset = FIELD(has_system_calls) },
	{ .name = "trace", .parse = cal_parse_flag, .offset = FIELD(is_trace) },
	{ .name = "collect-sample-desc", .parse = cal_parse_flag, .offset = FIELD(has_triggers) },
	{ .name = "sampling-counter", .parse = parse_sampled_event, .offset = FIELD(sampling) },
	{ 0 },
};

const struct cal_option cal_scope_options[] = {
	{ "scope", 0, "SCOPE", parse_scope, FIELD(scope), "process, or system[,attr-mod|attr-proc|attr-none]",
	  CAL_NOT_IN_FILES },
	{ "all-cpus", 'a', NULL, parse_all_cpus, FIELD(scope), "the same as --scope system", CAL_NOT_IN_FILES },
	{ "cgroup", 0, "PATH", cal_parse_text, FIELD(cgroup), "of the system, only this control group",
	  CAL_NOT_IN_FILES },
	{ 0 },
};

const struct cal_built_in *cal_built_in_find(const char *name)
{
	for (size_t i = 0; i < CAL_COUNT(other_names); i++)
		if (cal_name_matches(name, other_names[i][0], false))
			name = other_names[i][1];
	for (const struct cal_built_in *built_in = cal_built_in_measurements; built_in->name; built_in++)
		if (cal_name_matches(name, built_in->name, false))
			return built_in;
	return NULL;
}

const char *cal_measurement_name(const struct cal_measurement *measurement)
{
	if (!measurement->name)
		return measurement->exact_counts ? DEFAULT_EXACT_MEASUREMENT : DEFAULT_MEASUREMENT;
	const struct cal_built_in *built_in = cal_built_in_find(measurement->name);
	return built_in ? built_in->name : cal_base_name(measurement->name);
}

static struct cal_error *add_file(struct cal_settings *settings, const char *path)
{
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	if (!cal_read_text(path, &text))
		return cal_fail_errno("%s", path);
	if (strlen(cal_buffer_text(&text)) < text.count)
		return cal_fail_usage("%s is not text in UTF-8", path);
	return cal_settings_add(settings, path, cal_buffer_text(&text));
}

static struct cal_error *add_personal_file(struct cal_settings *settings)
{
	CAL_AUTO_FREE char *at_home = cal_format("%s/" PERSONAL_FILE, getenv("HOME") ?: "");
	const char *path = access(PERSONAL_FILE, F_OK) ? at_home : PERSONAL_FILE;
	struct stat status;
	return stat(path, &status) || !S_ISREG(status.st_mode) ? NULL : add_file(settings, path);
}

static struct cal_error *fail_unknown(const char *name)
{
	CAL_AUTO_ARRAY struct cal_buffer names = { 0 };
	for (const struct cal_built_in *built_in = cal_built_in_measurements; built_in->name; built_in++)
		cal_buffer_printf(&names, "%s%s", names.count ? ", " : "", built_in->name);
	return cal_fail_usage("the measurement '%s' is no file, and not one of: %s", name, cal_buffer_text(&names));
}

struct cal_error *cal_measurement_add(struct cal_settings *settings, const char *name)
{
	const struct cal_built_in *built_in = cal_built_in_find(name);
	if (!built_in && access(name, F_OK))
		return fail_unknown(name);
	CAL_TRY(built_in ? cal_settings_add(settings, built_in->name, built_in->text) : add_file(settings, name));
	return cal_settings_add(settings, defaults->name, defaults->text);
}

// A personal file chooses the measurement only of the tools that have it.
static struct cal_error *gather(struct cal_settings *settings, bool is_exact)
{
	CAL_TRY(add_personal_file(settings));
	const char *origin = NULL;
	const char *name = cal_settings_choose_file(settings, &origin);
	const struct cal_built_in *built_in = origin ? cal_built_in_find(name) : NULL;
	if (built_in && !strstr(built_in->text, "exact-counts") == is_exact) {
		cal_settings_forget_choice(settings);
		name = origin = NULL;
	}
	if (!origin)
		return cal_measurement_add(settings, name
							     ?: is_exact ? DEFAULT_EXACT_MEASUREMENT
									 : DEFAULT_MEASUREMENT);
	bool is_beside = name[0] != '/' && !built_in;
	CAL_AUTO_FREE char *path =
		cal_format("%.*s%s", is_beside ? (int)(cal_base_name(origin) - origin) : 0, origin, name);
	return cal_error_wrap(cal_measurement_add(settings, path), "%s", origin);
}

struct cal_error *cal_measurement_gather(struct cal_settings *settings)
{
	return gather(settings, false);
}

struct cal_error *cal_measurement_gather_exact(struct cal_settings *settings)
{
	return gather(settings, true);
}
