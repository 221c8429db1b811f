// The perf events that follow threads with all their descendants, or that watch the whole system.
#pragma once

#include "cal/file.h"
#include "chunk.h"
#include "losses.h"
#include "plan.h"

// While a child has just the events of its parent, the kernel swaps the two sets rather than stop and start them. A
// thread whose children keep ending then loses its part-used periods with them, and gets hardly a sample. One event
// that is not inherited prevents that, at some cost to each context switch. Returns its descriptor, or -1.
int cal_anchor_open(pid_t tid);

struct cal_sampler;

// `launcher` is not measured itself. The events switch on in a child of it, when that executes a program. If it is 0,
// threads are added one by one. The whole system is watched at once.
CAL_CHECKED struct cal_error *cal_sampler_open(const struct cal_plan *plan, pid_t launcher, struct cal_sampler **out);
void cal_sampler_free(struct cal_sampler *sampler);
CAL_DEFINE_AUTO(cal_sampler)

// The thread founds a family, which all that it starts from then on belong to. With `tells_exits`, which takes
// locked memory, each of those tells what it has counted. Sets *cause to errno, and adds nothing, on failure.
CAL_CHECKED struct cal_error *cal_sampler_add_thread(struct cal_sampler *sampler, pid_t tid, bool tells_exits,
						     int *cause);
// Takes the events from its whole family.
void cal_sampler_drop_thread(struct cal_sampler *sampler, pid_t tid);

// What an exiting thread has counted comes in as many PERF_RECORD_READs.
size_t cal_sampler_reads_per_thread(const struct cal_sampler *sampler);

// Adds what to wait on for a ring that needs draining.
void cal_sampler_add_waits(const struct cal_sampler *sampler, struct cal_waits *waits);
// Adds the records from before the chunk's horizon, with all that they depend on, though not sorted.
void cal_sampler_drain(struct cal_sampler *sampler, struct cal_chunk *chunk);
// Adds what all threads have counted so far to `readings`.
void cal_sampler_read(const struct cal_sampler *sampler, struct cal_reading *readings);
void cal_sampler_stop(struct cal_sampler *sampler);

// After the last drain: adds a CAL_RECORD_TOTALS for each family, and returns the CPU time of all threads.
uint64_t cal_sampler_finish(const struct cal_sampler *sampler, struct cal_chunk *chunk, struct cal_losses *losses);
