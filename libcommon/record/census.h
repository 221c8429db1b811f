// The threads that are alive, as the draining thread knows them.
#pragma once

#include "cal/map.h"
#include "chunk.h"

struct cal_census {
	struct cal_map pids;		 // by tid
	struct cal_timed_places changes; // the latest chunk's births, execs and exits
	struct cal_numbers renamed;	 // pid and former tid of the threads that took over their process's id in it
};

void cal_census_update(struct cal_census *census, const struct cal_chunk *chunk);
