#include "slots.h"

#include <errno.h>
#include <time.h>

#include "registers.h"

enum {
	MAX_STACK_COPY = 65528,
	CALLER_STACK_COPY = 8 << 10,
	LARGEST_FLAT_RING = 512 << 10,
	LARGEST_SIDE_RING = 256 << 10,
	// The records of starting a program take more than this. Waking us for each would slow a script by a quarter.
	EXEC_SIZE = 400,
};

struct perf_event_attr cal_dummy_attributes(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = true, .exclude_kernel = true
	};
}

static bool is_understood(struct perf_event_attr attributes)
{
	CAL_AUTO_CLOSE int descriptor = cal_perf_open(&attributes, CAL_THREAD_TARGET(0), -1);
	return descriptor >= 0 || errno != EINVAL;
}

struct cal_kernel_features cal_kernel_features_probe(void)
{
	struct perf_event_attr attributes = cal_dummy_attributes();
	attributes.build_id = true;
	attributes.read_format = CAL_FORMAT_LOST;
	if (is_understood(attributes))
		return (struct cal_kernel_features){ true, true };
	attributes.read_format = 0;
	return (struct cal_kernel_features){ .has_build_ids = is_understood(attributes) };
}

void cal_attributes_for_ring(struct perf_event_attr *attributes, size_t wake_at_bytes)
{
	attributes->sample_id_all = attributes->use_clockid = attributes->watermark = true;
	attributes->clockid = CLOCK_MONOTONIC;
	attributes->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attributes->wakeup_watermark = (uint32_t)wake_at_bytes;
}

void cal_attributes_with_stacks(struct perf_event_attr *attributes, size_t copy_size)
{
	attributes->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attributes->sample_type |= attributes->exclude_kernel ? 0 : PERF_SAMPLE_CALLCHAIN;
	attributes->exclude_callchain_user = true;
	attributes->sample_regs_user = cal_unwind_register_mask();
	attributes->sample_stack_user = (uint32_t)CAL_MIN(MAX_STACK_COPY, copy_size);
}

static struct cal_slot side_slot(const struct cal_plan *plan, struct cal_kernel_features features, size_t size)
{
	struct cal_slot slot = { .shape.attributes = cal_dummy_attributes(),
				 .planned = plan->counted.items,
				 .ring_size = size };
	struct perf_event_attr *attributes = &slot.shape.attributes;
	cal_attributes_for_ring(attributes,
				cal_plan_follows_threads(plan) ? 1 : EXEC_SIZE); // at each new thread
	attributes->mmap = attributes->mmap2 = attributes->comm = attributes->comm_exec = attributes->task = true;
	attributes->build_id = features.has_build_ids;
	attributes->mmap_data = cal_plan_samples_data(plan);
	return slot;
}

static void add_counting(struct cal_slots *slots, const struct cal_plan *plan, int cpu, size_t size)
{
	// On a whole CPU, the clock would count idle time.
	for (size_t i = plan->measurement->scope ? 1 : 0;
	     i < (cal_plan_follows_threads(plan) ? 1 : plan->counted.count); i++) {
		const struct cal_event *event = &plan->counted.items[i].event;
		struct cal_slot slot = { .shape.event = (uint16_t)i,
					 .kind = CAL_COUNTING_SLOT,
					 .planned = &plan->counted.items[i],
					 .encoding = cal_event_encoding_for(event, cpu),
					 .ring_size = size };
		if (slot.encoding == event->encoding_count) // this kind of core has no such event
			continue;
		slot.shape.attributes =
			cal_event_attributes(event, slot.encoding, (struct perf_event_attr){ .inherit_stat = true });
		slot.shape.attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
		cal_attributes_for_ring(&slot.shape.attributes, size / 4);
		cal_array_push(slots, slot);
	}
}

static void add_sampling(struct cal_slots *slots, const struct cal_plan *plan, int cpu, size_t size)
{
	size_t first = slots->count;
	cal_array_each(planned, &plan->sampled) {
		size_t encoding = cal_event_encoding_for(&planned->event, cpu);
		for (size_t stream = 0; stream < planned->stream_count && encoding < planned->event.encoding_count;
		     stream++) {
			struct perf_event_attr attributes = cal_planned_attributes(planned, encoding, stream);
			attributes.pinned = cal_event_needs_counter(&planned->event);
			attributes.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
			attributes.exclude_idle = plan->measurement->scope && planned->event.is_clock;
			attributes.sample_type |=
				PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | (planned->period ? 0 : PERF_SAMPLE_PERIOD);
			cal_attributes_for_ring(&attributes, size / 4);
			if (plan->measurement->has_call_stacks)
				cal_attributes_with_stacks(&attributes, size / 8);
			struct cal_record_shape shape = { attributes, (uint16_t)(planned - plan->sampled.items),
							  (uint32_t)slots->count, 0 };
			cal_array_push(slots, (struct cal_slot){ shape, CAL_SAMPLING_SLOT, planned, encoding, cpu,
								 slots->count == first ? size : 0 });
		}
	}
}

// Callers have a ring of their own, so that a flood of their stacks costs no count.
static void add_system_calls(struct cal_slots *slots, const struct cal_plan *plan, size_t size)
{
	static const uint32_t types[] = { CAL_RECORD_CALL, CAL_RECORD_RETURN, CAL_RECORD_CALLER };
	for (size_t i = 0; plan->call_points.count && i < CAL_COUNT(types); i++) {
		const struct cal_planned_event *point = &plan->call_points.items[types[i] == CAL_RECORD_RETURN];
		struct cal_slot slot = { .shape = { cal_planned_attributes(point, 0, 0), .own_type = types[i] },
					 .kind = CAL_SAMPLING_SLOT,
					 .planned = point,
					 .ring_size = types[i] == CAL_RECORD_RETURN ? 0 : size };
		struct perf_event_attr *attributes = &slot.shape.attributes;
		cal_attributes_for_ring(attributes, size / 8);
		attributes->sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_REGS_USER |
					   (types[i] == CAL_RECORD_CALLER ? 0 : PERF_SAMPLE_RAW);
		attributes->sample_regs_user = cal_mark_register_mask(); // any, to learn the program's width
		if (types[i] == CAL_RECORD_CALLER) {
			cal_attributes_with_stacks(attributes, CAL_MIN(CALLER_STACK_COPY, size / 8));
			attributes->sample_type &= ~(uint64_t)PERF_SAMPLE_CALLCHAIN;
		}
		cal_array_push(slots, slot);
	}
}

// Such events come as fast as the program can cause them.
static bool has_bursts(const struct cal_plan *plan)
{
	cal_array_each(planned, &plan->sampled)
		if (planned->period && !planned->event.is_clock)
			return true;
	return false;
}

void cal_slots_add_cpu(struct cal_slots *slots, const struct cal_plan *plan, struct cal_kernel_features features,
		       int cpu, size_t scale)
{
	size_t first = slots->count;
	size_t side_size = CAL_MAX(CAL_MIN(scale / 8, LARGEST_SIDE_RING), CAL_SMALLEST_RING);
	cal_array_push(slots, side_slot(plan, features, side_size));
	add_counting(slots, plan, cpu, CAL_MAX(side_size / 4, CAL_SMALLEST_RING));
	add_sampling(slots, plan, cpu,
		     plan->measurement->has_call_stacks || has_bursts(plan) ? scale
									    : CAL_MIN(scale, LARGEST_FLAT_RING));
	add_system_calls(slots, plan, scale);
	for (struct cal_slot *slot = slots->items + first; slot < slots->items + slots->count; slot++) {
		slot->cpu = cpu;
		slot->shape.attributes.read_format |= features.counts_losses ? CAL_FORMAT_LOST : 0;
	}
}
