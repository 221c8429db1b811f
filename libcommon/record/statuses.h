// Catches the exit statuses of processes that are not our children. Since Linux 6.15, a descriptor of a process tells
// it once the parent has waited; so one must be opened while the process lives.
#pragma once

#include "census.h"

struct cal_statuses {
	struct cal_map descriptors; // by pid, plus 1
	struct cal_numbers ended;   // pids that have yet to be waited for
};

// Follows the chunk's changes, which the census has seen, and adds a CAL_RECORD_STATUS for each that is known by now.
void cal_statuses_read(struct cal_statuses *statuses, const struct cal_census *census, struct cal_chunk *chunk);
