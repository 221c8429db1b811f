// Adds to a profile.
#pragma once

#include "cal/profile.h"

enum {
	CAL_MAX_SERIES = 256
};

// The batch has the ids of the profile's tables. Its stacks are overwritten.
CAL_CHECKED struct cal_error *cal_profile_add(struct cal_profile *profile, struct cal_batch *batch, enum cal_side side);
