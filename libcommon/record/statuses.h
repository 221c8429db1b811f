// Catches the exit statuses of processes that are not our children. Since Linux 6.15, a descriptor of a process tells
// it once the parent has waited; so one must be opened while the process lives.
#pragma once

#include <sys/wait.h>

#include "cal/tables.h"
#include "census.h"

static inline enum cal_outcome cal_outcome_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? CAL_KILLED : CAL_EXITED;
}

static inline uint64_t cal_outcome_code(int wait_status)
{
	return (uint64_t)(WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

struct cal_statuses {
	struct cal_map descriptors; // by pid, plus 1
	struct cal_numbers ended;   // pids that have yet to be waited for
};

// Follows the chunk's changes, which the census has seen, and adds a CAL_RECORD_STATUS for each that is known by now.
void cal_statuses_read(struct cal_statuses *statuses, const struct cal_census *census, struct cal_chunk *chunk);
