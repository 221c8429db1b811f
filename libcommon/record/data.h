// Says what data a sample has touched, and where the processor found it.
#pragma once

#include "cal/target.h"

// The name of the region at an address: one of the space's, which are ids in `tables`, or a new one.
struct cal_tables;
uint64_t cal_region_at(struct cal_tables *tables, const struct cal_space *regions, uint64_t address);

// From a PERF_SAMPLE_DATA_SRC: "L1", "fill buffer", "remote RAM"; "" for an operation that touched no memory.
const char *cal_memory_level(uint64_t data_source);
