// Adds to a profile.
#pragma once

#include "cal/profile.h"

enum {
	CAL_MAX_SERIES = 256
};

// What tells a sum from others, where a thread and a stack do not.
struct cal_tag {
	uint64_t thread_and_stack;
	uint64_t time_ns;
	struct {
		uint64_t id;
		uint64_t value;
	} labels[CAL_MAX_LABELS];
};

// Returns how many labels it has. The tag is NULL if the sum has none.
size_t cal_sum_tag(const struct cal_profile *profile, size_t sum, const struct cal_tag **tag);

// The batch has the ids of the profile's tables. Its stacks are overwritten.
CAL_CHECKED struct cal_error *cal_profile_add(struct cal_profile *profile, struct cal_batch *batch, enum cal_side side);
