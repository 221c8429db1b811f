// The kernel's events that one thread needs on each CPU, and the rings that they write to. A CPU has:
// - a ring for samples, drained when a quarter full;
// - one for forks, execs, mappings and exits. It wakes us at each exec, so that a short process's command line
//   can be read, and a flood of samples cannot push out the mappings that give them their names;
// - one for each counted event, for what exiting threads counted on this CPU. Those records are written from other
//   CPUs, under a lock of the event's: the ring has none.
#pragma once

#include "kernel_record.h"
#include "plan.h"

enum cal_slot_kind {
	CAL_SIDE_SLOT,
	CAL_COUNTING_SLOT,
	CAL_SAMPLING_SLOT
};

struct cal_slot {
	struct cal_record_shape shape;
	enum cal_slot_kind kind;
	const struct cal_planned_event *planned;
	size_t encoding;
	int cpu;
	size_t ring_size; // 0 if it shares the ring of the slot before
};

struct cal_slots {
	CAL_ARRAY_FIELDS(struct cal_slot);
};

// What newer kernels have.
struct cal_kernel_features {
	bool has_build_ids;
	bool counts_losses;
};

enum {
	CAL_LARGEST_RING = 4 << 20,
	CAL_SMALLEST_RING = 16 << 10
};

struct cal_kernel_features cal_kernel_features_probe(void);

// `scale` is the size of the largest ring.
void cal_slots_add_cpu(struct cal_slots *slots, const struct cal_plan *plan, struct cal_kernel_features features,
		       int cpu, size_t scale);

// Gives records their thread and their time, and wakes the reader when a ring holds so many bytes.
void cal_attributes_for_ring(struct perf_event_attr *attributes, size_t wake_at_bytes);
void cal_attributes_with_stacks(struct perf_event_attr *attributes, size_t copy_size);
struct perf_event_attr cal_dummy_attributes(void);
