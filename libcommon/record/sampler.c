#include "sampler.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ring.h"
#include "slots.h"

enum {
	ALL_RINGS = 256 << 20
};

struct open_event {
	int descriptor;
	int leader; // or -1
	const struct cal_slot *slot;
	size_t ring;
};

struct cal_sampler {
	const struct cal_plan *plan;
	size_t cpu_count;
	struct cal_slots slots;
	CAL_ARRAY(struct open_event) events;
	CAL_ARRAY(struct cal_ring) rings;
	struct cal_map shapes; // of the sampling events, by id
	int anchor;
	struct cal_buffer scratch;
};

static void close_events(struct cal_sampler *sampler)
{
	cal_array_each(ring, &sampler->rings)
		cal_ring_unmap(ring);
	cal_array_each(event, &sampler->events) {
		cal_descriptor_close(&event->descriptor);
		cal_descriptor_close(&event->leader);
	}
	cal_map_release(&sampler->shapes);
	sampler->shapes = (struct cal_map){ 0 };
	sampler->rings.count = sampler->events.count = sampler->slots.count = 0;
}

void cal_sampler_free(struct cal_sampler *sampler)
{
	if (!sampler)
		return;
	close_events(sampler);
	cal_descriptor_close(&sampler->anchor);
	free(sampler->slots.items);
	free(sampler->events.items);
	free(sampler->rings.items);
	free(sampler->scratch.items);
	free(sampler);
}

int cal_anchor_open(pid_t tid)
{
	struct perf_event_attr attributes = cal_dummy_attributes();
	return cal_perf_open(&attributes, CAL_THREAD_TARGET(tid), -1);
}

// *lacks_memory may be set on failure.
static struct cal_error *add_event(struct cal_sampler *sampler, const struct cal_slot *slot, pid_t launcher,
				   bool *lacks_memory)
{
	struct perf_event_attr attributes = slot->shape.attributes;
	attributes.disabled = attributes.enable_on_exec = attributes.inherit = true;
	struct open_event event = { .slot = slot, .ring = sampler->rings.count - !slot->ring_size };
	event.descriptor = cal_event_open(&slot->planned->event.encodings[slot->encoding], &attributes,
					  (struct cal_perf_target){ .pid = launcher, .cpu = slot->cpu }, &event.leader);
	if (event.descriptor < 0)
		return cal_perf_explain(&attributes, slot->planned->event.name, errno);
	cal_array_push(&sampler->events, event);

	uint64_t id = 0;
	bool is_sampling = slot->kind == CAL_SAMPLING_SLOT;
	if (is_sampling && !ioctl(event.descriptor, PERF_EVENT_IOC_ID, &id))
		cal_map_set(&sampler->shapes, id, (uintptr_t)&slot->shape);
	if (slot->ring_size)
		cal_array_push(&sampler->rings, (struct cal_ring){ .descriptor = event.descriptor,
								   .shape = &slot->shape,
								   .shapes = is_sampling ? &sampler->shapes : NULL });
	struct cal_ring *ring = &sampler->rings.items[event.ring];
	if (slot->ring_size ? cal_ring_map(ring, slot->ring_size)
			    : !ioctl(event.descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor))
		return NULL;
	*lacks_memory = slot->ring_size && (errno == EPERM || errno == ENOMEM);
	return cal_ring_explain(*lacks_memory);
}

// The quota of locked memory is not known, and other recorders share it: halve the rings until they fit.
static struct cal_error *add_cpus(struct cal_sampler *sampler, pid_t launcher, const struct cal_numbers *cpus)
{
	struct cal_kernel_features features = cal_kernel_features_probe();
	size_t scale =
		cal_plan_follows_threads(sampler->plan) ? CAL_LARGEST_RING / 4 : CAL_LARGEST_RING; // they need some too
	while (scale * cpus->count > ALL_RINGS)
		scale /= 2;
	for (;; scale /= 2) {
		cal_array_each(cpu, cpus)
			cal_slots_add_cpu(&sampler->slots, sampler->plan, features, (int)*cpu, scale);
		bool lacks_memory = false;
		CAL_AUTO(cal_error) error = NULL;
		for (size_t i = 0; i < sampler->slots.count && !error; i++)
			error = add_event(sampler, &sampler->slots.items[i], launcher, &lacks_memory);
		if (!lacks_memory || scale <= CAL_SMALLEST_RING)
			return CAL_TAKE(error);
		close_events(sampler);
	}
}

struct cal_error *cal_sampler_open(const struct cal_plan *plan, pid_t launcher, struct cal_sampler **out)
{
	CAL_AUTO(cal_sampler) sampler = CAL_NEW(struct cal_sampler);
	*sampler = (struct cal_sampler){ .plan = plan, .anchor = -1 };
	CAL_AUTO_ARRAY struct cal_numbers cpus = { 0 };
	cal_online_cpus(&cpus);
	sampler->cpu_count = cpus.count;
	CAL_TRY(add_cpus(sampler, launcher, &cpus));
	sampler->anchor = cal_anchor_open(launcher); // whose own events would report no CPU time
	if (sampler->anchor < 0)
		return cal_fail_errno("cannot open an event");
	*out = CAL_TAKE(sampler);
	return NULL;
}

size_t cal_sampler_cpu_count(const struct cal_sampler *sampler)
{
	return sampler->cpu_count;
}

size_t cal_sampler_reads_per_thread(const struct cal_sampler *sampler)
{
	size_t count = 0;
	cal_array_each(slot, &sampler->slots)
		count += slot->kind == CAL_COUNTING_SLOT;
	return count;
}

void cal_sampler_add_waits(const struct cal_sampler *sampler, struct cal_waits *waits)
{
	cal_array_each(ring, &sampler->rings)
		cal_array_push(waits, (struct pollfd){ .fd = ring->descriptor, .events = POLLIN });
}

// Whatever a record from before the horizon depends on was written before it, and so is drained with it.
void cal_sampler_drain(struct cal_sampler *sampler, struct cal_chunk *chunk)
{
	cal_array_each(ring, &sampler->rings)
		cal_ring_drain(ring, chunk, &sampler->scratch);
}

void cal_sampler_stop(struct cal_sampler *sampler)
{
	cal_array_each(event, &sampler->events)
		ioctl(event->descriptor, PERF_EVENT_IOC_DISABLE, 0);
}

// False for a pinned event that has lost its counter.
static bool read_event(const struct open_event *event, struct cal_counter_value *value)
{
	uint64_t words[4];
	ssize_t size = read(event->descriptor, words, sizeof(words));
	return cal_counter_value_at(event->slot->shape.attributes.read_format,
				    (struct cal_bytes){ (const uint8_t *)words, (size_t)CAL_MAX(size, 0) }, 0, value);
}

void cal_sampler_read(const struct cal_sampler *sampler, struct cal_reading *readings)
{
	struct cal_counter_value value;
	cal_array_each(event, &sampler->events)
		if (event->slot->kind == CAL_COUNTING_SLOT && read_event(event, &value))
			cal_reading_add_cpu(&readings[event->slot->shape.event], value.reading);
}

// The kernel reports a loss in the ring only with the next record that fits. Its counters know of all.
static void count_losses(const struct cal_sampler *sampler, struct cal_losses *losses)
{
	CAL_AUTO_FREE uint64_t *counted = cal_allocate(sampler->rings.count, sizeof(*counted));
	cal_array_each(event, &sampler->events) {
		struct cal_counter_value value;
		if (read_event(event, &value))
			counted[event->ring] += value.lost;
		else
			cal_losses_add_damage(losses, cal_fail("something else took the counter of %s",
							       event->slot->planned->event.name));
	}
	for (size_t i = 0; i < sampler->rings.count; i++) {
		const struct cal_ring *ring = &sampler->rings.items[i];
		*(ring->shapes ? &losses->samples : &losses->records) += CAL_MAX(ring->lost, counted[i]);
		losses->throttles += ring->throttles;
	}
}

uint64_t cal_sampler_finish(const struct cal_sampler *sampler, struct cal_chunk *chunk, struct cal_losses *losses)
{
	count_losses(sampler, losses);
	struct cal_reading readings[CAL_MAX_EVENTS] = { 0 };
	cal_sampler_read(sampler, readings);
	cal_chunk_add_readings(chunk,
			       (struct cal_kernel_record){ .type = CAL_RECORD_TOTALS, .time_ns = chunk->horizon_ns },
			       readings, sampler->plan->counted.count);
	return readings[0].value;
}
