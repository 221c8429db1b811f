// Each CPU has three rings:
// - one for samples, drained when a quarter full;
// - one for forks, execs, mappings and exits. It wakes us at each exec, so that a short process's command line
//   can be read, and a flood of samples cannot push out the mappings that give them their names;
// - one for the time that each exiting thread spent on this CPU. Those records are written from other CPUs, and a ring
//   has no lock against its own CPU's writers.
#include "sampler.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/target.h"
#include "registers.h"
#include "ring.h"

enum {
	MAX_STACK_COPY = 65528,
	LARGEST_RING = 4 << 20,
	SMALLEST_RING = 16 << 10,
	LARGEST_FLAT_RING = 512 << 10,
	LARGEST_SIDE_RING = 256 << 10,
	ALL_RINGS = 256 << 20,
	// The records of starting a program take more than this. Waking us for each would slow a script by a quarter.
	EXEC_SIZE = 400,
	FORMAT_LOST = 1 << 4, // PERF_FORMAT_LOST, since Linux 6.0
};

struct open_event {
	int descriptor;
	size_t ring; // its index
};

struct cal_sampler {
	const struct cal_plan *plan;
	pid_t launcher;
	struct cal_event event; // as far as it can be had
	bool has_build_ids;
	bool counts_losses;

	CAL_ARRAY(struct open_event) events;
	CAL_ARRAY(struct cal_ring) rings;
	CAL_ARRAY(struct pollfd) waits; // for each ring, and one for the caller
	size_t cpu_count;
	int anchor;
	struct cal_buffer scratch;
};

static void close_events(struct cal_sampler *sampler)
{
	cal_array_each(ring, &sampler->rings)
		cal_ring_unmap(ring);
	cal_array_each(event, &sampler->events)
		cal_descriptor_close(&event->descriptor);
	sampler->rings.count = sampler->events.count = 0;
}

void cal_sampler_free(struct cal_sampler *sampler)
{
	if (!sampler)
		return;
	close_events(sampler);
	cal_descriptor_close(&sampler->anchor);
	free(sampler->events.items);
	free(sampler->rings.items);
	free(sampler->waits.items);
	free(sampler->scratch.items);
	free(sampler);
}

static struct perf_event_attr inherited(const struct cal_sampler *sampler, struct perf_event_attr attributes,
					size_t wake_at_bytes)
{
	attributes.disabled = attributes.enable_on_exec = attributes.inherit = true;
	attributes.sample_id_all = attributes.use_clockid = attributes.watermark = true;
	attributes.clockid = CLOCK_MONOTONIC;
	attributes.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attributes.read_format = sampler->counts_losses ? FORMAT_LOST : 0;
	attributes.wakeup_watermark = (uint32_t)wake_at_bytes;
	return attributes;
}

static struct perf_event_attr software_event(uint64_t config)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE, .config = config, .exclude_kernel = true };
}

int cal_anchor_open(pid_t tid)
{
	struct perf_event_attr attributes = software_event(PERF_COUNT_SW_DUMMY);
	attributes.disabled = true;
	return cal_perf_open(&attributes, tid, -1);
}

static struct perf_event_attr side_event(const struct cal_sampler *sampler)
{
	struct perf_event_attr attributes = inherited(sampler, software_event(PERF_COUNT_SW_DUMMY), EXEC_SIZE);
	attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = attributes.task = true;
	attributes.build_id = sampler->has_build_ids;
	return attributes;
}

static struct perf_event_attr sampling_event(const struct cal_sampler *sampler, size_t encoding, size_t stream,
					     size_t ring_size)
{
	const struct cal_plan *plan = sampler->plan;
	struct perf_event_attr pace = { .freq = !plan->period,
					.sample_period =
						plan->period ? plan->stream_periods[stream] : plan->frequency_hz };
	struct perf_event_attr attributes =
		inherited(sampler, cal_event_attributes(&sampler->event, encoding, pace), ring_size / 4);
	attributes.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | (plan->period ? 0 : PERF_SAMPLE_PERIOD);
	if (plan->measurement->has_call_stacks) {
		attributes.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attributes.sample_type |= attributes.exclude_kernel ? 0 : PERF_SAMPLE_CALLCHAIN;
		attributes.exclude_callchain_user = true;
		attributes.sample_regs_user = cal_unwind_register_mask();
		attributes.sample_stack_user = (uint32_t)CAL_MIN(MAX_STACK_COPY, ring_size / 8);
	}
	return attributes;
}

static int try_open(const struct cal_sampler *sampler, struct perf_event_attr attributes)
{
	CAL_AUTO_CLOSE int descriptor = cal_perf_open(&attributes, sampler->launcher, -1);
	return descriptor < 0 ? errno : 0;
}

// Finds out what this kernel, and this user, can have.
static struct cal_error *probe(struct cal_sampler *sampler)
{
	sampler->has_build_ids = sampler->counts_losses = true;
	if (try_open(sampler, side_event(sampler)) == EINVAL)
		sampler->counts_losses = false;
	if (!sampler->counts_losses && try_open(sampler, side_event(sampler)) == EINVAL)
		sampler->has_build_ids = false;
	return cal_event_try(&sampler->event, (struct perf_event_attr){ .sample_period = CAL_TRIAL_PERIOD });
}

// With a `ring_size` the event gets a ring; otherwise it shares the latest. *lacks_memory may be set on failure.
static struct cal_error *add_event(struct cal_sampler *sampler, struct perf_event_attr attributes, int cpu,
				   size_t ring_size, bool *lacks_memory)
{
	int descriptor = cal_perf_open(&attributes, sampler->launcher, cpu);
	if (descriptor < 0)
		return cal_perf_explain(&attributes, sampler->plan->event.name, errno);
	if (ring_size)
		cal_array_push(&sampler->rings,
			       (struct cal_ring){ .descriptor = descriptor, .attributes = attributes });
	cal_array_push(&sampler->events, (struct open_event){ descriptor, sampler->rings.count - 1 });

	struct cal_ring *ring = &sampler->rings.items[sampler->rings.count - 1];
	if (ring_size ? cal_ring_map(ring, ring_size) : !ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor))
		return NULL;
	*lacks_memory = ring_size && (errno == EPERM || errno == ENOMEM);
	if (*lacks_memory)
		return cal_fail("too little locked memory for the kernel's buffers, which all of this user's recorders "
				"share; raise 'ulimit -l' or kernel.perf_event_mlock_kb");
	return cal_fail_errno("cannot set up the kernel's buffers");
}

static struct cal_error *add_cpu(struct cal_sampler *sampler, int cpu, size_t scale, bool *lacks_memory)
{
	size_t side_size = CAL_MAX(CAL_MIN(scale / 8, LARGEST_SIDE_RING), SMALLEST_RING);
	CAL_TRY(add_event(sampler, side_event(sampler), cpu, side_size, lacks_memory));

	size_t clock_size = CAL_MAX(side_size / 4, SMALLEST_RING);
	struct perf_event_attr clock = inherited(sampler, software_event(PERF_COUNT_SW_TASK_CLOCK), clock_size / 4);
	clock.inherit_stat = true;
	CAL_TRY(add_event(sampler, clock, cpu, clock_size, lacks_memory));

	size_t size = sampler->plan->measurement->has_call_stacks ? scale : CAL_MIN(scale, LARGEST_FLAT_RING);
	size_t encoding = cal_event_encoding_for(&sampler->event, cpu);
	if (encoding == sampler->event.encoding_count) // this kind of core has no such event
		return NULL;
	for (size_t stream = 0; stream < sampler->plan->stream_count; stream++)
		CAL_TRY(add_event(sampler, sampling_event(sampler, encoding, stream, size), cpu, stream ? 0 : size,
				  lacks_memory));
	return NULL;
}

// The quota of locked memory is not known, and other recorders share it: halve the rings until they fit.
static struct cal_error *add_cpus(struct cal_sampler *sampler, const struct cal_numbers *cpus)
{
	size_t scale = LARGEST_RING;
	while (scale * cpus->count > ALL_RINGS)
		scale /= 2;
	for (;; scale /= 2) {
		bool lacks_memory = false;
		CAL_AUTO(cal_error) error = NULL;
		for (size_t i = 0; i < cpus->count && !error; i++)
			error = add_cpu(sampler, (int)cpus->items[i], scale, &lacks_memory);
		if (!lacks_memory || scale <= SMALLEST_RING)
			return CAL_TAKE(error);
		close_events(sampler);
	}
}

struct cal_error *cal_sampler_open(const struct cal_plan *plan, pid_t launcher, struct cal_sampler **out)
{
	CAL_AUTO(cal_sampler) sampler = CAL_NEW(struct cal_sampler);
	*sampler = (struct cal_sampler){ .plan = plan, .launcher = launcher, .event = plan->event, .anchor = -1 };
	CAL_TRY(probe(sampler));

	CAL_AUTO_ARRAY struct cal_numbers cpus = { 0 };
	cal_online_cpus(&cpus);
	sampler->cpu_count = cpus.count;
	CAL_TRY(add_cpus(sampler, &cpus));

	sampler->anchor = cal_anchor_open(launcher); // whose own events would report no CPU time
	if (sampler->anchor < 0)
		return cal_fail_errno("cannot open an event");

	cal_array_each(ring, &sampler->rings)
		cal_array_push(&sampler->waits, (struct pollfd){ .fd = ring->descriptor, .events = POLLIN });
	cal_array_push(&sampler->waits, (struct pollfd){ .events = POLLIN });
	*out = CAL_TAKE(sampler);
	return NULL;
}

bool cal_sampler_sees_kernel(const struct cal_sampler *sampler)
{
	return sampler->event.level != CAL_USER_CODE;
}

size_t cal_sampler_cpu_count(const struct cal_sampler *sampler)
{
	return sampler->cpu_count;
}

bool cal_sampler_wait(struct cal_sampler *sampler, int descriptor, uint64_t deadline_ns)
{
	struct pollfd *callers = &sampler->waits.items[sampler->rings.count];
	callers->fd = descriptor;
	return cal_poll_until(sampler->waits.items, sampler->waits.count, deadline_ns) > 0 && callers->revents;
}

// Whatever a record from before the horizon depends on was written before it, and so is drained with it.
struct cal_chunk *cal_sampler_drain(struct cal_sampler *sampler)
{
	struct cal_chunk *chunk = CAL_NEW(struct cal_chunk);
	chunk->horizon_ns = cal_monotonic_ns();
	cal_array_each(ring, &sampler->rings)
		cal_ring_drain(ring, chunk, &sampler->scratch);
	return chunk;
}

void cal_sampler_stop(struct cal_sampler *sampler)
{
	cal_array_each(event, &sampler->events)
		ioctl(event->descriptor, PERF_EVENT_IOC_DISABLE, 0);
}

struct cal_sampler_totals cal_sampler_totals(const struct cal_sampler *sampler)
{
	// The kernel reports a loss in the ring only with the next record that fits. Its counters know of all.
	struct cal_sampler_totals totals = { 0 };
	CAL_AUTO_FREE uint64_t *counted = cal_allocate(sampler->rings.count, sizeof(*counted));
	cal_array_each(event, &sampler->events) {
		struct {
			uint64_t value;
			uint64_t lost;
		} reading = { 0 };
		if (read(event->descriptor, &reading, sizeof(reading)) > 0 &&
		    sampler->rings.items[event->ring].attributes.inherit_stat)
			totals.cpu_ns += reading.value;
		counted[event->ring] += reading.lost;
	}
	for (size_t i = 0; i < sampler->rings.count; i++) {
		const struct cal_ring *ring = &sampler->rings.items[i];
		*(ring->attributes.sample_period ? &totals.lost_samples : &totals.lost_records) +=
			CAL_MAX(ring->lost, counted[i]);
		totals.throttles += ring->throttles;
	}
	return totals;
}
