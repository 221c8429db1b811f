// Says what a blocked thread is waiting for.
#pragma once

#include "cal/map.h"
#include "tracee.h"

// Appends the kind of wait, its object and who holds that, each ended by a zero. Returns the address of a lock, or 0.
// `tracees` are by tid.
uint64_t cal_wait_describe(const struct cal_tracee *tracee, const struct cal_blocked_call *call,
			   const struct cal_map *tracees, struct cal_buffer *texts);

// "read", or NULL.
const char *cal_system_call_name(int64_t number);
