// All that the draining thread takes records from.
#pragma once

#include "collector.h"

// What is measured, unless that is the whole system: the next program that `launcher` starts, or running processes.
struct cal_subject {
	pid_t launcher;	    // or 0
	bool is_privileged; // so that tracing would change what it does
	struct cal_numbers pids;
	bool with_descendants; // that those have already
};

struct cal_intake;

// Where the plan traces, one thread makes all calls, and then ends. The intake lasts as long as the process.
CAL_CHECKED struct cal_error *cal_intake_open(const struct cal_plan *plan, const struct cal_subject *subject,
					      struct cal_intake **out);
// The last call of that thread, also if opening has failed: it serves the stops that have come meanwhile.
// See cal_tracer_leave() for `descriptor`.
void cal_intake_leave(struct cal_intake *intake, int descriptor);

// For the launcher's program, before its process executes it.
CAL_CHECKED struct cal_error *cal_intake_add_root(struct cal_intake *intake, pid_t pid);
// Lets that process get on until `descriptor` is readable.
void cal_intake_await_root(struct cal_intake *intake, int descriptor);
// Completes the run's start, and starts the intervals.
void cal_intake_begin(struct cal_intake *intake, struct cal_run_start *start);

// The records from before the call.
struct cal_chunk *cal_intake_drain(struct cal_intake *intake);
// When the last of the subject's running processes has exited, or 0.
uint64_t cal_intake_end_ns(const struct cal_intake *intake);
// Waits until it is time to drain, `descriptor` is readable, or the deadline. Returns whether it was the second.
bool cal_intake_wait(struct cal_intake *intake, int descriptor, uint64_t deadline_ns);
// Stops measuring and gives the last records. Sets the end's losses and CPU time, and a lone subject's status.
struct cal_chunk *cal_intake_finish(struct cal_intake *intake, struct cal_run_end *end);
