// All that the draining thread takes records from.
#pragma once

#include "collector.h"

struct cal_intake;

// Afterwards, the next program that `launcher` starts will be measured.
CAL_CHECKED struct cal_error *cal_intake_open(const struct cal_plan *plan, pid_t launcher, struct cal_intake **out);
void cal_intake_free(struct cal_intake *intake);
CAL_DEFINE_AUTO(cal_intake)

// For that program's process, before it executes it.
CAL_CHECKED struct cal_error *cal_intake_add_root(struct cal_intake *intake, pid_t pid);
// Completes what the run's start says of the machine, and starts the intervals.
void cal_intake_begin(struct cal_intake *intake, struct cal_run_start *start);

// The records from before the call.
struct cal_chunk *cal_intake_drain(struct cal_intake *intake);
// Waits until it is time to drain, `descriptor` is readable, or the deadline. Returns whether it was the second.
bool cal_intake_wait(struct cal_intake *intake, int descriptor, uint64_t deadline_ns);
// Stops measuring and gives the last records. Sets the end's losses and CPU time.
struct cal_chunk *cal_intake_finish(struct cal_intake *intake, struct cal_run_end *end);
