// Turns the readings of gauges.h into rows.
#pragma once

#include "tasks.h"

// The series; each is 0 until it is needed.
struct cal_gauge_rows {
	uint64_t memory;
	uint64_t cpus;
};

// Takes a CAL_RECORD_MEMORY or a CAL_RECORD_CPU_USE.
void cal_gauge_rows_add(struct cal_gauge_rows *rows, struct cal_tasks *tasks, const struct cal_kernel_record *record);
