// Tells what can be measured: lists and describes events and measurements, and checks the machine.
#pragma once

#include "cal/events.h"
#include "cal/render.h"

// Adds the events whose name or meaning holds one of the patterns, or all if there is none. `patterns` ends with NULL.
// Sets *count to how many match, even if they are left out because this machine cannot count them.
CAL_CHECKED struct cal_error *cal_guide_list(struct cal_catalog *catalog, const char *const *patterns, bool wants_all,
					     struct cal_renderer *renderer, size_t *count);

// `names` ends with NULL. With none, it describes the built-in measurements.
CAL_CHECKED struct cal_error *cal_guide_describe(struct cal_catalog *catalog, const char *const *names,
						 struct cal_renderer *renderer);

// What works here, and how to get the rest.
CAL_CHECKED struct cal_error *cal_guide_check(struct cal_catalog *catalog, struct cal_renderer *renderer);
