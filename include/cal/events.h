// What to measure: events by name, the definitions of measurements, and the one door to perf_event_open.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "cal/options.h"

struct cal_event {
	char name[128];			   // as reports show it
	struct perf_event_attr attributes; // what selects the event; the rest is zero
	bool is_clock;			   // it counts nanoseconds of CPU time
};

CAL_CHECKED struct cal_error *cal_event_resolve(const char *name, struct cal_event *out);

// Returns a close-on-exec descriptor, or -1 with errno set.
int cal_perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu);

// Says why the kernel refused to open the named event with errno `cause`, and what would help.
CAL_CHECKED struct cal_error *cal_perf_explain(const struct perf_event_attr *attributes, const char *name, int cause)
	__attribute__((returns_nonnull));

// Zeroed fields are not set.
struct cal_sampling {
	uint64_t period;
	bool period_is_time; // in nanoseconds, rather than in events
	bool has_variation;
	double variation; // a percentage, or if `variation_is_absolute` an amount like the period
	bool variation_is_absolute;
	char event[128];
};

struct cal_measurement {
	const char *name;
	const char *description;
	const char *views; // the sections of its default report
	bool has_call_stacks;
	struct cal_sampling sampling;
	struct cal_arena arena;
};

// The options that choose a measurement and change it. Their fields are a struct cal_measurement.
extern const struct cal_option cal_measurement_options[];

// Reads the definition that `request` names, and applies the rest of `request` over it.
CAL_CHECKED struct cal_error *cal_measurement_load(const struct cal_measurement *request, struct cal_measurement *out);
void cal_measurement_release(struct cal_measurement *measurement);
