// The perf events that follow every program which one process starts, with all threads and descendants.
#pragma once

#include <poll.h>

#include "kernel_record.h"
#include "plan.h"

// While a child has just the events of its parent, the kernel swaps the two sets rather than stop and start them. A
// thread whose children keep ending then loses its part-used periods with them, and gets hardly a sample. One event
// that is not inherited prevents that, at some cost to each context switch. Returns its descriptor, or -1.
int cal_anchor_open(pid_t tid);

struct cal_sampler;

// `launcher` is not measured itself. The events switch on in a child of it, when that executes a program.
CAL_CHECKED struct cal_error *cal_sampler_open(const struct cal_plan *plan, pid_t launcher, struct cal_sampler **out);
void cal_sampler_free(struct cal_sampler *sampler);
CAL_DEFINE_AUTO(cal_sampler)

bool cal_sampler_sees_kernel(const struct cal_sampler *sampler);

// An exiting thread's CPU time comes in as many PERF_RECORD_READs.
size_t cal_sampler_cpu_count(const struct cal_sampler *sampler);

// Waits until a ring needs draining, `descriptor` is readable, or the deadline. Returns whether it was the second.
bool cal_sampler_wait(struct cal_sampler *sampler, int descriptor, uint64_t deadline_ns);

// The records from before the call, with all that they depend on, though not sorted.
struct cal_chunk *cal_sampler_drain(struct cal_sampler *sampler);

void cal_sampler_stop(struct cal_sampler *sampler);

struct cal_sampler_totals {
	uint64_t cpu_ns;
	uint64_t lost_samples;
	uint64_t lost_records; // of processes and mappings
	uint64_t throttles;
};

// After the last drain.
struct cal_sampler_totals cal_sampler_totals(const struct cal_sampler *sampler);
