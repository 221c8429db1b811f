#include "follower.h"

#include <errno.h>

#include <sys/ioctl.h>
#include <unistd.h>

#include "cal/proc.h"
#include "marks.h"
#include "registers.h"
#include "slots.h"

enum {
	SAMPLE_STREAM,
	MARK_STREAM
};

enum {
	RECORD_ROOM = 256 // apart from values and stack
};

void cal_follower_free(struct cal_follower *follower)
{
	if (!follower)
		return;
	cal_ring_unmap(&follower->ring);
	cal_descriptor_close(&follower->watchpoint);
	while (follower->members.count)
		cal_descriptor_close(&follower->members.items[--follower->members.count]);
	free(follower->members.items);
	cal_map_release(&follower->shapes_by_id);
	free(follower);
}

// All of a group's samples have one layout.
static struct perf_event_attr in_group(const struct cal_plan *plan, struct perf_event_attr attributes, size_t ring_size)
{
	cal_attributes_for_ring(&attributes, ring_size / 2);
	attributes.read_format = PERF_FORMAT_GROUP;
	attributes.remove_on_exec = !plan->measurement->is_trace;
	attributes.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER;
	attributes.sample_regs_user = cal_mark_register_mask();
	if (plan->measurement->is_trace && plan->measurement->has_call_stacks) {
		cal_attributes_with_stacks(&attributes, ring_size / 16);
		attributes.sample_type |= PERF_SAMPLE_CALLCHAIN;
		attributes.exclude_callchain_kernel = attributes.exclude_kernel;
	}
	return attributes;
}

// *out stays -1 if the thread has ended.
static struct cal_error *open_member(struct cal_follower *follower, struct perf_event_attr attributes, const char *name,
				     int *out)
{
	int leader = follower->ring.descriptor;
	*out = cal_perf_open(&attributes, CAL_THREAD_TARGET((pid_t)follower->tid), leader);
	if (*out < 0 && errno == EINVAL && attributes.remove_on_exec) { // before Linux 5.13
		attributes.remove_on_exec = false;
		return open_member(follower, attributes, name, out);
	}
	if (*out < 0)
		return errno == ESRCH ? NULL : cal_perf_explain(&attributes, name, errno);
	if (leader >= 0 && attributes.sample_period && ioctl(*out, PERF_EVENT_IOC_SET_OUTPUT, leader))
		return cal_ring_explain(false);
	return NULL;
}

static struct cal_error *open_group(struct cal_follower *follower, size_t ring_size, bool awaits_exec,
				    bool *lacks_memory)
{
	cal_array_each(planned, &follower->plan->counted) {
		struct perf_event_attr attributes =
			in_group(follower->plan, cal_planned_attributes(planned, 0, 0), ring_size);
		bool is_leader = !follower->members.count;
		attributes.pinned = attributes.disabled = is_leader;
		attributes.enable_on_exec = is_leader && awaits_exec;
		int descriptor = -1;
		CAL_AUTO(cal_error) error = open_member(follower, attributes, planned->event.name, &descriptor);
		if (descriptor >= 0)
			cal_array_push(&follower->members, descriptor);
		if (error || descriptor < 0)
			return CAL_TAKE(error);
		if (!is_leader)
			continue;
		follower->shapes[SAMPLE_STREAM] = (struct cal_record_shape){ attributes, .stream = SAMPLE_STREAM };
		follower->shapes[MARK_STREAM] = (struct cal_record_shape){ attributes, .stream = MARK_STREAM };
		follower->ring = (struct cal_ring){ .descriptor = descriptor,
						    .shape = follower->shapes,
						    .shapes = &follower->shapes_by_id };
		if (!cal_ring_map(&follower->ring, ring_size))
			return cal_ring_explain(*lacks_memory = errno == EPERM || errno == ENOMEM);
	}
	return NULL;
}

struct cal_error *cal_follower_open(const struct cal_plan *plan, uint32_t pid, uint32_t tid, size_t ring_size,
				    bool awaits_exec, struct cal_follower **out)
{
	CAL_AUTO(cal_follower) follower = CAL_NEW(struct cal_follower);
	*follower =
		(struct cal_follower){ .plan = plan, .pid = pid, .tid = tid, .ring.descriptor = -1, .watchpoint = -1 };
	bool lacks_memory = false;
	CAL_AUTO(cal_error) error = open_group(follower, ring_size, awaits_exec, &lacks_memory);
	if (lacks_memory && ring_size > (size_t)getpagesize())
		return cal_follower_open(plan, pid, tid, ring_size / 2, awaits_exec, out);
	if (error || follower->members.count < plan->counted.count)
		return CAL_TAKE(error);
	if (!awaits_exec)
		ioctl(follower->ring.descriptor, PERF_EVENT_IOC_ENABLE, 0);
	*out = CAL_TAKE(follower);
	return NULL;
}

struct cal_error *cal_follower_watch(struct cal_follower *follower)
{
	uint64_t address = follower->watchpoint < 0 ? cal_proc_random_bytes((pid_t)follower->tid) : 0;
	if (!address)
		return NULL;
	struct perf_event_attr attributes =
		in_group(follower->plan, cal_watchpoint_attributes(address), follower->ring.size);
	CAL_TRY(open_member(follower, attributes, "a watchpoint", &follower->watchpoint));
	uint64_t id = 0;
	if (follower->watchpoint < 0 || ioctl(follower->watchpoint, PERF_EVENT_IOC_ID, &id))
		return NULL;
	cal_map_set(&follower->shapes_by_id, id, (uintptr_t)&follower->shapes[MARK_STREAM]);
	return NULL;
}

// Half of the ring is left to samples, and to the marks of other libraries, which each keep their own count.
uint32_t cal_follower_room(const struct cal_follower *follower)
{
	size_t size = RECORD_ROOM + follower->members.count * sizeof(uint64_t) +
		      follower->shapes->attributes.sample_stack_user;
	return (uint32_t)(follower->ring.size / 2 / size);
}

static bool is_measured(const struct cal_follower *follower)
{
	return follower->depth || !follower->plan->measurement->has_regions;
}

static void advance(struct cal_follower *follower, struct cal_bytes values)
{
	struct cal_counter_value value;
	for (size_t i = 0; i < follower->members.count && cal_counter_value_at(PERF_FORMAT_GROUP, values, i, &value);
	     i++) {
		uint64_t change = value.reading.value - CAL_MIN(value.reading.value, follower->last[i]);
		follower->unspent[i] += is_measured(follower) ? change : 0;
		follower->last[i] += change;
	}
}

static struct cal_kernel_record own_record(const struct cal_follower *follower, uint32_t type, uint64_t time_ns)
{
	return (struct cal_kernel_record){
		.type = type, .time_ns = time_ns, .pid = follower->pid, .tid = follower->tid
	};
}

static void add_counts(struct cal_follower *follower, struct cal_chunk *chunk, uint64_t time_ns)
{
	if (follower->plan->measurement->is_trace || !follower->unspent[0])
		return;
	struct cal_reading readings[CAL_MAX_EVENTS];
	uint64_t cpu_ns = follower->unspent[0];
	for (size_t i = 0; i < follower->members.count; i++) {
		readings[i] = (struct cal_reading){ follower->unspent[i], cpu_ns, cpu_ns };
		follower->unspent[i] = 0;
	}
	cal_chunk_add_readings(chunk, own_record(follower, CAL_RECORD_COUNTS, time_ns), readings,
			       follower->members.count * sizeof(*readings));
}

static void set_depth(struct cal_follower *follower, uint64_t depth, struct cal_chunk *chunk, uint64_t time_ns)
{
	struct cal_kernel_record record = own_record(follower, CAL_RECORD_REGION, time_ns);
	record.count = depth != 0;
	if (!depth != !follower->depth)
		cal_chunk_add(chunk, &record);
	follower->depth = depth;
}

static void take_sample(struct cal_follower *follower, struct cal_kernel_record *sample, struct cal_chunk *chunk)
{
	const struct cal_measurement *measurement = follower->plan->measurement;
	advance(follower, sample->pieces[CAL_PIECE_VALUES]);
	unsigned mark = sample->stream == MARK_STREAM ? cal_mark_of(sample) : 0;
	if (measurement->has_regions && (mark == CAL_MARK_ENABLE || (mark == CAL_MARK_DISABLE && follower->depth)))
		set_depth(follower, mark == CAL_MARK_ENABLE ? follower->depth + 1 : follower->depth - 1, chunk,
			  sample->time_ns);

	bool is_trigger = mark && mark <= CAL_LAST_TRIGGER && measurement->has_triggers;
	if (!measurement->is_trace || !is_measured(follower) || (sample->stream == MARK_STREAM && !is_trigger))
		return;
	size_t size = follower->members.count * sizeof(uint64_t);
	sample->sample.origin = (uint8_t)mark;
	sample->sample.is_past = mark;
	sample->pieces[CAL_PIECE_VALUES] = (struct cal_bytes){ (const uint8_t *)follower->unspent, size };
	cal_chunk_add(chunk, sample);
	memset(follower->unspent, 0, size);
}

bool cal_follower_peek(struct cal_follower *follower)
{
	ssize_t size = read(follower->ring.descriptor, follower->peeked, sizeof(follower->peeked));
	follower->peeked_size = (size_t)CAL_MAX(size, 0);
	return size > 0;
}

// If a later mark has been seen, nothing has moved.
static void use_peek(struct cal_follower *follower)
{
	advance(follower, (struct cal_bytes){ (const uint8_t *)follower->peeked, follower->peeked_size });
	follower->peeked_size = 0;
}

void cal_follower_drain(struct cal_follower *follower, struct cal_chunk *chunk, uint64_t horizon_ns)
{
	if (cal_ring_is_empty(&follower->ring) && !follower->peeked_size)
		return;
	CAL_AUTO(cal_chunk) raw = CAL_NEW(struct cal_chunk);
	CAL_AUTO_ARRAY struct cal_buffer scratch = { 0 };
	raw->horizon_ns = horizon_ns;
	cal_ring_drain(&follower->ring, raw, &scratch);
	cal_array_each(record, &raw->records)
		if (record->type == PERF_RECORD_SAMPLE)
			take_sample(follower, record, chunk);
	use_peek(follower);
	add_counts(follower, chunk, horizon_ns - 1);
}

void cal_follower_settle(struct cal_follower *follower, struct cal_chunk *chunk, uint64_t time_ns,
			 struct cal_losses *losses)
{
	cal_follower_drain(follower, chunk, time_ns);
	cal_descriptor_close(&follower->watchpoint);
	if (!cal_follower_peek(follower))
		cal_losses_add_damage(losses, cal_fail("something else took the counters of thread %u", follower->tid));
	if (!follower->plan->measurement->is_trace || follower->depth)
		use_peek(follower);
	follower->peeked_size = 0;
	add_counts(follower, chunk, time_ns - 1);
	set_depth(follower, 0, chunk, time_ns - 1);

	if (follower->ring.lost && follower->plan->measurement->has_regions)
		cal_losses_add_damage(losses,
				      cal_fail("some bounds of the regions of thread %u were lost", follower->tid));
	losses->samples += follower->ring.lost;
	losses->throttles += follower->ring.throttles;
	follower->ring.lost = follower->ring.throttles = 0;
}
