// The threads that are alive, as the draining thread knows them.
#pragma once

#include "cal/map.h"
#include "chunk.h"

struct cal_census {
	struct cal_map pids;		 // by tid
	struct cal_timed_places changes; // the latest chunk's births, execs and exits
};

void cal_census_update(struct cal_census *census, const struct cal_chunk *chunk);
void cal_census_release(struct cal_census *census);
