// One perf ring, read in place.
#pragma once

#include "kernel_record.h"

struct cal_ring {
	int descriptor; // borrowed
	struct perf_event_attr attributes;
	struct perf_event_mmap_page *control;
	size_t size;
	uint64_t lost; // as far as the kernel has said in the ring
	uint64_t throttles;
};

// `size` is a power of two. False, with errno set, if the kernel refuses.
bool cal_ring_map(struct cal_ring *ring, size_t size);
void cal_ring_unmap(struct cal_ring *ring);

// Moves the records from before its horizon to the chunk. `scratch` holds a record that wraps around.
void cal_ring_drain(struct cal_ring *ring, struct cal_chunk *chunk, struct cal_buffer *scratch);
