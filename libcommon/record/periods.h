// The periods that the kernel is given.
#pragma once

#include "plan.h"

// Sets the pace of `out`'s event, in one stream.
CAL_CHECKED struct cal_error *cal_periods_choose(const struct cal_measurement *measurement,
						 struct cal_planned_event *out);
// Splits it into streams, by its variation.
void cal_periods_interleave(struct cal_planned_event *planned, uint64_t seed);
