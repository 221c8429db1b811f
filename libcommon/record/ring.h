// One perf ring, read in place.
#pragma once

#include "cal/error.h"
#include "cal/map.h"
#include "chunk.h"

struct cal_ring {
	int descriptor; // borrowed
	const struct cal_record_shape *shape;
	const struct cal_map *shapes; // by id, where events of several shapes share the ring; or NULL
	struct perf_event_mmap_page *control;
	size_t size;
	uint64_t lost; // as far as the kernel has said in the ring
	uint64_t throttles;
};

// `size` is a power of two. False, with errno set, if the kernel refuses.
bool cal_ring_map(struct cal_ring *ring, size_t size);
void cal_ring_unmap(struct cal_ring *ring);
// Why a ring could not be set up, by errno unless it `lacks_memory`.
CAL_CHECKED struct cal_error *cal_ring_explain(bool lacks_memory);

static inline bool cal_ring_is_empty(const struct cal_ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED) == ring->control->data_tail;
}

// Moves the records from before its horizon to the chunk. `scratch` holds a record that wraps around.
void cal_ring_drain(struct cal_ring *ring, struct cal_chunk *chunk, struct cal_buffer *scratch);
