// Says what a blocked thread is waiting for.
#pragma once

#include "cal/map.h"
#include "tracee.h"

// Appends the kind of wait, its object and who holds that, each ended by a zero. Returns the address of a lock, or 0.
// `tracees` are by tid.
uint64_t cal_wait_describe(const struct cal_tracee *tracee, const struct cal_blocked_call *call,
			   const struct cal_map *tracees, struct cal_buffer *texts);

// A call that the kernel has restarted no longer says which it is, but keeps its arguments. Returns the likeliest.
int64_t cal_restarted_call(const struct cal_blocked_call *call);

// "read", or NULL.
const char *cal_system_call_name(int64_t number);
