#include "sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ring.h"
#include "slots.h"

enum {
	ALL_RINGS = 256 << 20
};

#define SLACK_NS (10 * CAL_NS_PER_MS)

// Those of one family are together.
struct open_event {
	int descriptor;
	int leader;		     // or -1
	const struct cal_slot *slot; // NULL for one that only holds a ring, or is an anchor
	pid_t family;
	size_t ring; // plus 1; 0 for none
};

struct cal_sampler {
	const struct cal_plan *plan;
	int cgroup; // or -1
	struct cal_slots slots;
	struct cal_numbers shared_rings; // by slot, plus 1
	CAL_ARRAY(struct open_event) events;
	CAL_ARRAY(struct cal_ring) rings; // one that has been dropped is not mapped
	struct cal_map shapes;		  // of the sampling events, by id
	struct cal_buffer scratch;
};

static void close_event(struct cal_sampler *sampler, struct open_event *event)
{
	struct cal_ring *ring = event->ring ? &sampler->rings.items[event->ring - 1] : NULL;
	if (ring && ring->descriptor == event->descriptor) {
		cal_ring_unmap(ring);
		ring->descriptor = -1;
	}
	cal_descriptor_close(&event->descriptor);
	cal_descriptor_close(&event->leader);
}

static void close_events(struct cal_sampler *sampler)
{
	cal_array_each(event, &sampler->events)
		close_event(sampler, event);
	cal_map_release(&sampler->shapes);
	sampler->rings.count = sampler->events.count = sampler->slots.count = sampler->shared_rings.count = 0;
}

void cal_sampler_free(struct cal_sampler *sampler)
{
	if (!sampler)
		return;
	close_events(sampler);
	cal_descriptor_close(&sampler->cgroup);
	free(sampler->slots.items);
	free(sampler->shared_rings.items);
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

// Without one, the thread's own events could end with a child, and report nothing.
static struct cal_error *add_anchor(struct cal_sampler *sampler, pid_t tid, pid_t family)
{
	int descriptor = cal_anchor_open(tid);
	cal_array_push(&sampler->events, (struct open_event){ descriptor, -1, NULL, family, 0 });
	return descriptor < 0 ? cal_fail_errno("cannot open an event") : NULL;
}

static struct cal_error *explain(const struct cal_sampler *sampler, const struct perf_event_attr *attributes,
				 const char *name, int cause)
{
	if (sampler->plan->measurement->scope && cause == EACCES)
		return cal_fail("measuring the whole system needs root, CAP_PERFMON, or kernel.perf_event_paranoid of "
				"0 or less");
	if (sampler->cgroup >= 0 && (cause == EBADF || cause == ENOENT))
		return cal_fail("%s is no control group that has perf events", sampler->plan->measurement->cgroup);
	return cal_perf_explain(attributes, name, cause);
}

static struct cal_error *add_event(struct cal_sampler *sampler, const struct cal_slot *slot,
				   struct perf_event_attr attributes, struct cal_perf_target target, pid_t family,
				   int *cause)
{
	struct open_event event = { .slot = slot, .family = family };
	event.descriptor =
		cal_event_open(&slot->planned->event.encodings[slot->encoding], &attributes, target, &event.leader);
	*cause = event.descriptor < 0 ? errno : 0;
	if (*cause)
		return explain(sampler, &attributes, slot->planned->event.name, *cause);
	cal_array_push(&sampler->events, event);
	uint64_t id = 0;
	if (slot->kind == CAL_SAMPLING_SLOT && !ioctl(event.descriptor, PERF_EVENT_IOC_ID, &id))
		cal_map_set(&sampler->shapes, id, (uintptr_t)&slot->shape);
	return NULL;
}

// Both are for the latest event.
static struct cal_error *give_ring(struct cal_sampler *sampler, const struct cal_slot *slot, size_t size, int *cause)
{
	struct open_event *event = &sampler->events.items[sampler->events.count - 1];
	cal_array_push(&sampler->rings,
		       (struct cal_ring){ .descriptor = event->descriptor,
					  .shape = &slot->shape,
					  .shapes = slot->kind == CAL_SAMPLING_SLOT ? &sampler->shapes : NULL });
	event->ring = sampler->rings.count;
	if (cal_ring_map(&sampler->rings.items[event->ring - 1], size))
		return NULL;
	*cause = errno == EPERM ? ENOMEM : errno;
	return cal_ring_explain(*cause == ENOMEM);
}

static struct cal_error *share_ring(struct cal_sampler *sampler, size_t ring)
{
	struct open_event *event = &sampler->events.items[sampler->events.count - 1];
	event->ring = ring;
	return ioctl(event->descriptor, PERF_EVENT_IOC_SET_OUTPUT, sampler->rings.items[ring - 1].descriptor)
		       ? cal_ring_explain(false)
		       : NULL;
}

// Threads that are added later write to rings that events of our own hold, and that therefore outlive any of them.
static struct cal_error *add_ring_holder(struct cal_sampler *sampler, const struct cal_slot *slot, int *cause)
{
	struct perf_event_attr attributes = cal_dummy_attributes();
	cal_attributes_for_ring(&attributes, slot->shape.attributes.wakeup_watermark);
	CAL_TRY(add_event(sampler, &(struct cal_slot){ .planned = sampler->plan->counted.items }, attributes,
			  (struct cal_perf_target){ .cpu = slot->cpu }, 0, cause));
	sampler->events.items[sampler->events.count - 1].slot = NULL;
	return give_ring(sampler, slot, slot->ring_size, cause);
}

static struct cal_error *open_slot(struct cal_sampler *sampler, const struct cal_slot *slot, pid_t launcher, int *cause)
{
	bool is_system = sampler->plan->measurement->scope;
	if (!is_system && !launcher)
		return slot->ring_size && slot->kind != CAL_COUNTING_SLOT ? add_ring_holder(sampler, slot, cause)
									  : NULL;
	struct perf_event_attr attributes = slot->shape.attributes;
	attributes.disabled = attributes.enable_on_exec = attributes.inherit = !is_system;
	struct cal_perf_target target = { is_system ? -1 : launcher, slot->cpu, false };
	if (sampler->cgroup >= 0 && slot->kind != CAL_SIDE_SLOT) // a process may join it with its mappings made
		target = (struct cal_perf_target){ sampler->cgroup, slot->cpu, true };
	CAL_TRY(add_event(sampler, slot, attributes, target, 0, cause));
	if (is_system && slot->kind == CAL_COUNTING_SLOT)
		return NULL;
	return slot->ring_size ? give_ring(sampler, slot, slot->ring_size, cause)
			       : share_ring(sampler, sampler->rings.count);
}

// The quota of locked memory is not known, and other recorders share it: halve the rings until they fit.
static struct cal_error *add_cpus(struct cal_sampler *sampler, pid_t launcher)
{
	CAL_AUTO_ARRAY struct cal_numbers cpus = { 0 };
	cal_online_cpus(&cpus);
	struct cal_kernel_features features = cal_kernel_features_probe();
	size_t scale =
		cal_plan_follows_threads(sampler->plan) ? CAL_LARGEST_RING / 4 : CAL_LARGEST_RING; // they need some too
	while (scale * cpus.count > ALL_RINGS)
		scale /= 2;
	for (;; scale /= 2) {
		cal_array_each(cpu, &cpus)
			cal_slots_add_cpu(&sampler->slots, sampler->plan, features, (int)*cpu, scale);
		int cause = 0;
		CAL_AUTO(cal_error) error = NULL;
		for (size_t i = 0; i < sampler->slots.count && !error; i++) {
			error = open_slot(sampler, &sampler->slots.items[i], launcher, &cause);
			cal_array_push(&sampler->shared_rings, sampler->rings.count);
		}
		if (cause != ENOMEM || scale <= CAL_SMALLEST_RING)
			return CAL_TAKE(error);
		close_events(sampler);
	}
}

struct cal_error *cal_sampler_open(const struct cal_plan *plan, pid_t launcher, struct cal_sampler **out)
{
	CAL_AUTO(cal_sampler) sampler = CAL_NEW(struct cal_sampler);
	*sampler = (struct cal_sampler){ .plan = plan, .cgroup = -1 };
	const char *cgroup = plan->measurement->cgroup;
	if (cgroup) {
		CAL_AUTO_FREE char *path = cal_format(
			"%s%s",
			strncmp(cgroup, "/sys/", strlen("/sys/")) != 0 && access(cgroup, F_OK) ? "/sys/fs/cgroup/" : "",
			cgroup);
		sampler->cgroup = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (sampler->cgroup < 0)
			return cal_fail_errno("--cgroup: %s", path);
	}
	CAL_TRY(add_cpus(sampler, launcher));
	CAL_TRY(launcher && !plan->measurement->scope ? add_anchor(sampler, launcher, 0) : NULL);
	*out = CAL_TAKE(sampler);
	return NULL;
}

// CPU time alone needs no event: /proc has that of the threads that last, and samples tell of the rest.
static struct cal_error *add_thread_slot(struct cal_sampler *sampler, const struct cal_slot *slot, pid_t tid,
					 bool tells_exits, int *cause)
{
	bool is_counting = slot->kind == CAL_COUNTING_SLOT;
	if (is_counting && !tells_exits && !slot->shape.event && !sampler->plan->measurement->interval_ns)
		return NULL;
	struct perf_event_attr attributes = slot->shape.attributes;
	attributes.inherit = true;
	attributes.disabled = false;
	attributes.inherit_stat = is_counting && tells_exits;
	attributes.wakeup_watermark = is_counting ? CAL_SMALLEST_RING / 4 : attributes.wakeup_watermark;
	CAL_TRY(add_event(sampler, slot, attributes, (struct cal_perf_target){ .pid = tid, .cpu = slot->cpu }, tid,
			  cause));
	if (is_counting)
		return tells_exits ? give_ring(sampler, slot, CAL_SMALLEST_RING, cause) : NULL;
	return share_ring(sampler, sampler->shared_rings.items[slot - sampler->slots.items]);
}

// The records of forks come first, so that a child that may have only some of the events is known.
struct cal_error *cal_sampler_add_thread(struct cal_sampler *sampler, pid_t tid, bool tells_exits, int *cause)
{
	struct cal_error *error = NULL;
	for (int is_side = 1; is_side >= 0; is_side--)
		cal_array_each(slot, &sampler->slots)
			if (!error && (slot->kind == CAL_SIDE_SLOT) == is_side)
				error = add_thread_slot(sampler, slot, tid, tells_exits, cause);
	if (!error && (tells_exits || sampler->plan->counted.count > 1))
		cal_error_free(add_anchor(sampler, tid, tid));
	if (error)
		cal_sampler_drop_thread(sampler, tid);
	return error;
}

void cal_sampler_drop_thread(struct cal_sampler *sampler, pid_t tid)
{
	size_t kept = 0;
	cal_array_each(event, &sampler->events) {
		if (event->family == tid)
			close_event(sampler, event);
		else
			sampler->events.items[kept++] = *event;
	}
	sampler->events.count = kept;
}

size_t cal_sampler_reads_per_thread(const struct cal_sampler *sampler)
{
	size_t count = 0;
	cal_array_each(slot, &sampler->slots)
		count += slot->kind == CAL_COUNTING_SLOT && !sampler->plan->measurement->scope;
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
		if (ring->control)
			cal_ring_drain(ring, chunk, &sampler->scratch);
}

void cal_sampler_stop(struct cal_sampler *sampler)
{
	cal_array_each(event, &sampler->events)
		if (event->slot && event->slot->kind != CAL_SIDE_SLOT)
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

// Adds what the family that begins at `first` has counted, and returns the event after its last.
static size_t read_family(const struct cal_sampler *sampler, size_t first, struct cal_reading *readings)
{
	const struct open_event *events = sampler->events.items;
	struct cal_counter_value value;
	size_t at = first;
	for (; at < sampler->events.count && events[at].family == events[first].family; at++)
		if (events[at].slot && events[at].slot->kind == CAL_COUNTING_SLOT && read_event(&events[at], &value))
			(sampler->plan->measurement->scope ? cal_reading_add : cal_reading_add_cpu)(
				&readings[events[at].slot->shape.event], value.reading);
	return at;
}

void cal_sampler_read(const struct cal_sampler *sampler, struct cal_reading *readings)
{
	for (size_t first = 0; first < sampler->events.count;) {
		struct cal_reading family[CAL_MAX_EVENTS] = { 0 };
		first = read_family(sampler, first, family);
		for (size_t i = 0; i < sampler->plan->counted.count; i++)
			cal_reading_add(&readings[i], family[i]);
	}
}

// The kernel reports a loss in the ring only with the next record that fits. Its counters know of all.
static void count_losses(const struct cal_sampler *sampler, struct cal_losses *losses)
{
	CAL_AUTO_FREE uint64_t *counted = cal_allocate(sampler->rings.count, sizeof(*counted));
	cal_array_each(event, &sampler->events) {
		struct cal_counter_value value;
		if (!event->slot || !event->ring)
			continue;
		if (read_event(event, &value))
			counted[event->ring - 1] += value.lost;
		else
			cal_losses_add_damage(losses, cal_fail("something else took the counter of %s",
							       event->slot->planned->event.name));
	}
	for (size_t i = 0; i < sampler->rings.count; i++) {
		const struct cal_ring *ring = &sampler->rings.items[i];
		if (ring->shape->own_type != CAL_RECORD_CALLER) // those show as truncated stacks
			*(ring->shapes ? &losses->samples : &losses->records) += CAL_MAX(ring->lost, counted[i]);
		losses->throttles += ring->throttles;
	}
}

// A thread's copy of a pinned event that finds no counter stops for good, and says nothing.
static void check_counters(const struct cal_sampler *sampler, uint64_t cpu_ns, struct cal_losses *losses)
{
	cal_array_each(planned, &sampler->plan->sampled) {
		if (!cal_event_needs_counter(&planned->event) ||
		    (planned->event.encoding_count == 1 && planned->event.encodings->is_for_some_cpus))
			continue;
		uint64_t running_ns = 0;
		struct cal_counter_value value;
		cal_array_each(event, &sampler->events)
			if (event->slot && event->slot->planned == planned && read_event(event, &value))
				running_ns += value.reading.running_ns / planned->stream_count;
		if (running_ns + SLACK_NS < cpu_ns - cpu_ns / 10)
			cal_losses_add_damage(losses,
					      cal_fail("something else took the counter of %s", planned->event.name));
	}
}

uint64_t cal_sampler_finish(const struct cal_sampler *sampler, struct cal_chunk *chunk, struct cal_losses *losses)
{
	count_losses(sampler, losses);
	uint64_t cpu_ns = 0;
	for (size_t first = 0; first < sampler->events.count;) {
		struct cal_reading readings[CAL_MAX_EVENTS] = { 0 };
		struct cal_kernel_record record = { .type = CAL_RECORD_TOTALS,
						    .time_ns = chunk->horizon_ns,
						    .tid = (uint32_t)sampler->events.items[first].family };
		first = read_family(sampler, first, readings);
		cal_chunk_add_readings(chunk, record, readings, sampler->plan->counted.count * sizeof(*readings));
		cpu_ns += readings[0].value;
	}
	check_counters(sampler, cpu_ns, losses);
	return cpu_ns;
}
