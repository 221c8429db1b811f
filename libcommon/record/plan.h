// Turns a measurement into the periods that the kernel is given.
#pragma once

#include "cal/measurement.h"

enum {
	CAL_MAX_INTERLEAVED = 2
};

struct cal_plan {
	const struct cal_measurement *measurement;
	struct cal_event event; // without its entry

	// What one sample stands for, in the event's unit; or 0 if the kernel keeps to `frequency_hz` instead, and
	// reports each sample's own period.
	uint64_t period;
	uint64_t frequency_hz;
	double variation; // as a fraction

	// The kernel cannot vary the period of an inherited event on every thread. So two events run side by side,
	// one faster and one slower than half the rate, and their samples drift through each other.
	size_t stream_count;
	uint64_t stream_periods[CAL_MAX_INTERLEAVED];
};

CAL_CHECKED struct cal_error *cal_plan_make(const struct cal_measurement *measurement, uint64_t seed,
					    struct cal_plan *out);
