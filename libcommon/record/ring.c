#include "ring.h"

#include <sys/mman.h>
#include <unistd.h>

bool cal_ring_map(struct cal_ring *ring, size_t size)
{
	void *memory =
		mmap(NULL, size + (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, ring->descriptor, 0);
	if (memory == MAP_FAILED)
		return false;
	ring->control = memory;
	ring->size = size;
	return true;
}

void cal_ring_unmap(struct cal_ring *ring)
{
	if (ring->control)
		munmap(CAL_TAKE(ring->control), ring->size + (size_t)getpagesize());
}

struct cal_error *cal_ring_explain(bool lacks_memory)
{
	if (lacks_memory)
		return cal_fail("too little locked memory for the kernel's buffers, which all of this user's recorders "
				"share; raise 'ulimit -l' or kernel.perf_event_mlock_kb");
	return cal_fail_errno("cannot set up the kernel's buffers");
}

// Empty if the header makes no sense.
static struct cal_bytes record_at(const struct cal_ring *ring, uint64_t tail, uint64_t head, struct cal_buffer *scratch)
{
	const uint8_t *data = (const uint8_t *)ring->control + ring->control->data_offset;
	size_t offset = tail & (ring->size - 1);
	struct perf_event_header header;
	memcpy(&header, data + offset, sizeof(header)); // records are aligned, so a header never wraps
	if (header.size < sizeof(header) || header.size % sizeof(header) || header.size > head - tail)
		return (struct cal_bytes){ 0 };
	if (header.size <= ring->size - offset)
		return (struct cal_bytes){ data + offset, header.size };
	scratch->count = 0;
	cal_buffer_append(scratch, data + offset, ring->size - offset);
	cal_buffer_append(scratch, data, header.size - scratch->count);
	return cal_buffer_bytes(scratch);
}

void cal_ring_drain(struct cal_ring *ring, struct cal_chunk *chunk, struct cal_buffer *scratch)
{
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	chunk->was_late |= head - ring->control->data_tail > ring->size / 2;
	for (uint64_t tail = ring->control->data_tail; tail < head;) {
		struct cal_bytes bytes = record_at(ring, tail, head, scratch);
		struct cal_kernel_record record;
		const struct cal_record_shape *shape =
			ring->shapes ? cal_map_get_pointer(ring->shapes,
							   cal_kernel_record_id(&ring->shape->attributes, bytes))
				     : NULL;
		if (!cal_kernel_record_decode(shape ?: ring->shape, bytes, &record)) {
			ring->lost++;
		} else if (record.time_ns >= chunk->horizon_ns) {
			break;
		} else if (record.type == PERF_RECORD_LOST || record.type == PERF_RECORD_LOST_SAMPLES) {
			ring->lost += record.count;
		} else if (record.type == PERF_RECORD_THROTTLE) {
			ring->throttles++;
		} else {
			cal_chunk_add(chunk, &record);
		}
		tail = bytes.size ? tail + bytes.size : head;
		__atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
	}
}
