// A measurement is data: settings that pick an event, a way of recording and views. See formats/settings.md.
#pragma once

#include "cal/events.h"
#include "cal/options.h"

struct cal_sampling {
	uint64_t period;
	bool period_is_time; // in nanoseconds, rather than in events
	double variation;    // a percentage, or if `variation_is_absolute` an amount like the period
	bool variation_is_absolute;
	bool variation_is_time;
	char event[256];     // a list
	bool is_event_named; // by -s, so that -e does not replace it
};

// name = factor * numerator / denominator
struct cal_formula_setting {
	char name[64];
	char numerator[128];
	char denominator[128];
	uint64_t factor;
};

// All but the first measure the whole system.
enum cal_scope {
	CAL_PROCESS_SCOPE,
	CAL_SYSTEM_BY_MODULE,
	CAL_SYSTEM_BY_PROCESS,
	CAL_SYSTEM_AS_ONE
};

// What a translated program's counts are turned into, as bits.
enum cal_exact_count {
	CAL_EXACT_INSTRUCTIONS = 1 << 0,
	CAL_EXACT_CALLS = 1 << 1,
	CAL_EXACT_ARCS = 1 << 2,
	CAL_EXACT_COVERAGE = 1 << 3,
};

// Its texts are the settings'.
struct cal_measurement {
	const char *name; // as it was asked for, or NULL
	const char *description;
	const char *views; // the sections of its default report
	CAL_ARRAY(struct cal_formula_setting) formulas;

	unsigned exact_counts; // with any, nothing is sampled

	struct cal_sampling sampling;
	struct cal_words event_lists;
	struct cal_words event_sets;
	const char *branch_events; // to sample for their branch records; or NULL
	bool samples_events;	   // rather than count them

	// What a sample holds, as far as the processor gives it.
	bool has_call_stacks;
	bool is_precise;
	bool has_data_addresses;

	bool is_trace; // the counters' change

	bool has_wall_clock; // it samples threads that do not run, too
	bool has_system_calls;
	bool has_memory_usage;
	bool has_failure_stacks;

	enum cal_scope scope;
	const char *cgroup; // or NULL
	bool has_triggers;
	bool has_regions;
	uint64_t interval_ns; // between readings of the counters; 0 for none
	bool has_duration;
	uint64_t duration_ns;
	uint64_t run_count; // 0 for one
};

void cal_measurement_release(struct cal_measurement *measurement);

// Their fields are a struct cal_measurement.
extern const struct cal_option cal_measurement_options[];
extern const struct cal_option cal_scope_options[];
extern const struct cal_option cal_exact_options[]; // those of the first that exact counts take

// Adds .caliperinit, the measurement's file and the defaults, in that order.
CAL_CHECKED struct cal_error *cal_measurement_gather(struct cal_settings *settings);
// The same for exact counts.
CAL_CHECKED struct cal_error *cal_measurement_gather_exact(struct cal_settings *settings);
// Drops what files have said about sampling.
void cal_measurement_keep_exact(struct cal_measurement *measurement);

// Adds only the last two, for the measurement of this name or in this file.
CAL_CHECKED struct cal_error *cal_measurement_add(struct cal_settings *settings, const char *name);

// What a report calls the measurement: its own name, or the last part of its file's.
const char *cal_measurement_name(const struct cal_measurement *measurement);

struct cal_built_in {
	const char *name;
	const char *text;
};

// They end with a zeroed one.
extern const struct cal_built_in cal_built_in_measurements[];

// By either of its names; NULL if there is none.
const struct cal_built_in *cal_built_in_find(const char *name);
