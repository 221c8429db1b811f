// Turns the kernel's records into one run of a stream: orders them, unwinds, interns and writes. One thread at a time.
#pragma once

#include "cal/stream.h"
#include "chunk.h"
#include "losses.h"
#include "plan.h"

// Where and when a run was measured.
struct cal_run_origin {
	uint8_t uuid[16];
	char host[65];
	char kernel[65];
	char processor[65];
	uint64_t cpu_count;
	int64_t rank; // or -1
	uint64_t start_unix_ns;
};

// Of a run that starts here, at a time on the monotonic clock.
struct cal_run_origin cal_run_origin_here(uint64_t start_ns, size_t cpu_count);

struct cal_run_start {
	const struct cal_plan *plan;
	const struct cal_stage *stage; // or NULL
	struct cal_run_origin origin;
	struct cal_bytes command; // its arguments, each ended by a zero
	pid_t pid;		  // of the program that was started, or 0
	pid_t ppid;
	uint64_t start_ns; // on the records' clock
	size_t reads_per_thread;
	// For records from a file; see struct cal_tasks.
	bool is_replay;
	bool is_from_elsewhere;
	uint64_t latest_unix_ns;
};

struct cal_run_end {
	struct cal_ending ending; // but for its `run` and its losses
	uint64_t cpu_ns;	  // of all processes
	struct cal_losses losses;
	const char *remark; // or NULL
};

struct cal_collector;

CAL_CHECKED struct cal_error *cal_collector_new(const struct cal_run_start *start, cal_frame_sink *sink, void *context,
						struct cal_collector **out);
void cal_collector_free(struct cal_collector *collector);
CAL_DEFINE_AUTO(cal_collector)

// Call it a few times a second, with an empty chunk if need be, so that frames end on time. Returns whether writing
// still works.
bool cal_collector_add(struct cal_collector *collector, const struct cal_chunk *chunk);

// Returns the first error that writing has met.
CAL_CHECKED struct cal_error *cal_collector_finish(struct cal_collector *collector, const struct cal_run_end *end);
