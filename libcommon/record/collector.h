// Turns the kernel's records into one run of a stream: orders them, unwinds, interns and writes. One thread at a time.
#pragma once

#include "cal/stream.h"
#include "kernel_record.h"
#include "plan.h"

struct cal_run_start {
	const struct cal_plan *plan;
	const struct cal_stage *stage; // or NULL
	bool sees_kernel;
	size_t cpu_count;
	const char *const *argv;
	pid_t pid;
	pid_t ppid;
	uint64_t start_ns; // on the monotonic clock
};

struct cal_run_end {
	struct cal_ending ending; // but for its `run`
	uint64_t cpu_ns;	  // of all processes
	const char *damage;	  // why the run is cut short, or NULL
};

struct cal_collector;

CAL_CHECKED struct cal_error *cal_collector_new(const struct cal_run_start *start, cal_frame_sink *sink, void *context,
						struct cal_collector **out);
void cal_collector_free(struct cal_collector *collector);
CAL_DEFINE_AUTO(cal_collector)

// Call it a few times a second, with an empty chunk if need be, so that frames end on time.
void cal_collector_add(struct cal_collector *collector, struct cal_chunk *chunk);

// Returns the first error that writing has met.
CAL_CHECKED struct cal_error *cal_collector_finish(struct cal_collector *collector, const struct cal_run_end *end);
