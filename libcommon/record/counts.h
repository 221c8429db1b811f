// Turns the readings of counters into rows: each thread's totals, and all threads' by interval.
#pragma once

#include "journal.h"
#include "plan.h"
#include "tasks.h"

struct cal_counts;

struct cal_counts *cal_counts_new(struct cal_journal *journal, const struct cal_plan *plan);
void cal_counts_free(struct cal_counts *counts);

cal_task_credit cal_counts_credit;
// Takes a CAL_RECORD_COUNTS with the id of its thread, a CAL_RECORD_INTERVAL or a CAL_RECORD_TOTALS.
void cal_counts_add(struct cal_counts *counts, const struct cal_kernel_record *record, uint64_t thread);
// Before each frame.
void cal_counts_write(struct cal_counts *counts);
// Once all threads are credited, accounts for the rest. `cpu_ns` is that of all processes.
void cal_counts_finish(struct cal_counts *counts, uint64_t cpu_ns);
