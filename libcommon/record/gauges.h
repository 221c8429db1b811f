// What is read from /proc now and then: each process's memory, and each CPU's use.
#pragma once

#include "census.h"

struct cal_gauges {
	struct cal_map memory_hashes;	    // by pid, of what was last recorded
	CAL_ARRAY(struct cal_cpu_use) cpus; // since the machine started
};

// Adds a CAL_RECORD_MEMORY for each process whose use has changed.
void cal_gauges_read_memory(struct cal_gauges *gauges, const struct cal_census *census, struct cal_chunk *chunk);
// Adds a CAL_RECORD_CPU_USE for each CPU, but for the first time.
void cal_gauges_read_cpus(struct cal_gauges *gauges, struct cal_chunk *chunk);
