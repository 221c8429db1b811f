#include "plan.h"

#include <sys/random.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/text.h"
#include "periods.h"

enum {
	MOST_PRECISE = 3
};

#define DATA_FIELDS (PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC)
#define MIN_POLL_NS (100 * CAL_NS_PER_US)

struct planning {
	struct cal_plan *plan;
	struct cal_catalog catalog;
	bool wants_branches;
	CAL_ARRAY(int) held; // counters that must never be shared, until all have been tried
};

static void planning_release(struct planning *planning)
{
	cal_array_each(descriptor, &planning->held)
		cal_descriptor_close(descriptor);
	free(planning->held.items);
	cal_catalog_release(&planning->catalog);
}

struct perf_event_attr cal_planned_attributes(const struct cal_planned_event *planned, size_t encoding, size_t stream)
{
	struct perf_event_attr base = { .freq = planned->frequency_hz != 0, .sample_type = planned->fields };
	base.sample_period = planned->frequency_hz ?: planned->stream_periods[stream];
	base.branch_sample_type = planned->fields & PERF_SAMPLE_BRANCH_STACK ? PERF_SAMPLE_BRANCH_ANY : 0;
	return cal_event_attributes(&planned->event, encoding, base);
}

// A pinned event that finds no free counter reads as empty.
static struct cal_error *hold_counter(struct planning *planning, const struct cal_planned_event *planned)
{
	for (size_t i = 0; i < planned->event.encoding_count && cal_event_needs_counter(&planned->event); i++) {
		struct perf_event_attr attributes = cal_planned_attributes(planned, i, 0);
		attributes.pinned = true;
		CAL_AUTO_CLOSE int leader = -1;
		CAL_AUTO_CLOSE int descriptor =
			cal_event_open(&planned->event.encodings[i], &attributes, CAL_THREAD_TARGET(0), &leader);
		uint64_t value = 0;
		if (descriptor < 0 || read(leader < 0 ? descriptor : leader, &value, sizeof(value)) <= 0)
			return cal_error_new(
				CAL_ERROR_EXHAUSTED,
				"no counter is left for %s: samples, traces and regions cannot share one, so "
				"name fewer events",
				planned->event.name);
		cal_array_push(&planning->held, cal_descriptor_take(&descriptor));
		cal_array_push(&planning->held, cal_descriptor_take(&leader));
	}
	return NULL;
}

// A thread's counters are read as one group, which cannot span two kinds of core.
static struct cal_error *confine_to_our_cores(struct cal_event *event)
{
	cpu_set_t allowed;
	if (!event->encodings[0].is_for_some_cpus || sched_getaffinity(0, sizeof(allowed), &allowed))
		return NULL;
	for (size_t i = 0; i < event->encoding_count; i++) {
		cpu_set_t both;
		CPU_AND(&both, &allowed, &event->encodings[i].cpus);
		if (CPU_EQUAL(&both, &allowed)) {
			event->encodings[0] = event->encodings[i];
			event->encoding_count = 1;
			return NULL;
		}
	}
	return cal_fail("in a trace or a region, %s can be counted on one kind of core only; choose one with taskset",
			event->name);
}

static bool is_planned(const struct cal_planned_events *events, const struct cal_event *event)
{
	cal_array_each(other, events) {
		const struct cal_encoding *encoding = other->event.encodings;
		if ((event->is_clock && other->event.is_clock &&
		     (!event->level || event->level == other->event.level)) ||
		    (encoding->type == event->encodings->type && other->event.level == event->level &&
		     !memcmp(encoding->configs, event->encodings->configs, sizeof(encoding->configs))))
			return true;
	}
	return false;
}

static struct cal_error *add(struct planning *planning, struct cal_planned_events *events,
			     struct cal_planned_event *planned)
{
	bool is_followed = events == &planning->plan->counted && cal_plan_follows_threads(planning->plan);
	CAL_TRY(is_followed ? confine_to_our_cores(&planned->event) : NULL);
	if (is_planned(events, &planned->event))
		return NULL;
	if (events->count == CAL_MAX_EVENTS)
		return cal_fail_usage("there can be at most %d events", CAL_MAX_EVENTS);

	struct cal_error *error =
		is_followed || events == &planning->plan->sampled ? hold_counter(planning, planned) : NULL;
	while (error && events->count &&
	       cal_name_matches(events->items[events->count - 1].event.name, planned->event.name, false))
		events->count--; // a metric that sums several events needs them all
	if (!error)
		cal_array_push(events, *planned);
	return error;
}

static struct cal_error *repeat_refusal(const struct cal_plan *plan)
{
	return plan->refusal ? cal_fail("%s", plan->refusal->message) : NULL;
}

static struct cal_error *take_counted(void *context, struct cal_event *event, uint64_t factor)
{
	struct planning *planning = context;
	if (event->is_clock)
		return event->level == CAL_USER_CODE || event->level == CAL_KERNEL_CODE
			       ? cal_fail_usage("a clock counts user and kernel time together")
			       : NULL;
	CAL_TRY(repeat_refusal(planning->plan));
	CAL_TRY(cal_event_try(event, (struct perf_event_attr){ 0 }));
	return add(planning, &planning->plan->counted,
		   &(struct cal_planned_event){ .event = *event, .factor = factor });
}

static bool tells_latency(const struct cal_event *event)
{
	static const char *const signs[] = { "mem-loads", "ibs_op", "load_latency", "ldlat" };
	for (size_t i = 0; i < CAL_COUNT(signs); i++)
		if (strstr(event->name, signs[i]))
			return true;
	return false;
}

// Takes the highest precision that works, unless the event's name says which.
static struct cal_error *try_sampling(struct cal_planned_event *planned, bool wants_precision)
{
	struct cal_event *event = &planned->event;
	unsigned least = event->precision;
	if (wants_precision && !least && cal_event_needs_counter(event))
		event->precision = MOST_PRECISE;
	for (;; event->precision--) {
		CAL_AUTO(cal_error) error = cal_event_try(event, cal_planned_attributes(planned, 0, 0));
		if (!error || event->precision == least)
			return CAL_TAKE(error);
	}
}

static struct cal_error *take_sampled(void *context, struct cal_event *event, uint64_t factor)
{
	struct planning *planning = context;
	struct cal_plan *plan = planning->plan;
	const struct cal_measurement *measurement = plan->measurement;
	struct cal_planned_event planned = { .event = *event, .factor = factor };
	CAL_TRY(cal_periods_choose(measurement, &planned));
	if (event->is_clock && measurement->has_wall_clock)
		return NULL;
	if (plan->refusal && event->is_clock && event->level != CAL_KERNEL_CODE) {
		planned.event.level = CAL_ALL_CODE; // time in a system call shows at its caller
		return add(planning, &plan->sampled,
			   &(struct cal_planned_event){ .event = planned.event, .factor = factor });
	}
	CAL_TRY(repeat_refusal(plan));
	if (tells_latency(event) && !measurement->is_trace)
		planned.fields = DATA_FIELDS;
	else if (measurement->has_data_addresses && !event->is_clock && !measurement->is_trace)
		planned.fields = PERF_SAMPLE_ADDR;
	planned.fields |= planning->wants_branches ? PERF_SAMPLE_BRANCH_STACK : 0;
	CAL_TRY(try_sampling(&planned, (measurement->is_precise || tells_latency(event)) && !planning->wants_branches));
	if (!measurement->is_trace)
		return add(planning, &plan->sampled, &planned);
	if (!event->is_clock)
		return add(planning, &plan->counted, &planned);
	planned.event.encodings[0] = plan->counted.items[0].event.encodings[0];
	plan->counted.items[0] = planned;
	return NULL;
}

static struct cal_error *choose(struct planning *planning, const char *list, bool samples)
{
	const struct cal_event_choice choice = { &planning->catalog, &planning->plan->measurement->event_sets,
						 samples ? take_sampled : take_counted, planning,
						 &planning->plan->left_out };
	return cal_events_choose(&choice, list);
}

static struct cal_error *plan_cpu_time(struct planning *planning)
{
	struct cal_planned_event clock = { .factor = 1 };
	CAL_TRY(cal_event_resolve(&planning->catalog, "task-clock:user", &clock.event)); // it counts all time even so
	planning->plan->refusal = cal_event_try(&clock.event, (struct perf_event_attr){ 0 });
	clock.event.entry = (struct cal_event_entry){ 0 };
	cal_array_push(&planning->plan->counted, clock);
	return NULL;
}

// Where they cannot be had, system calls are traced.
static void plan_call_points(struct planning *planning)
{
	static const char *const names[] = { "raw_syscalls:sys_enter:all", "raw_syscalls:sys_exit:all" };
	struct cal_planned_events *points = &planning->plan->call_points;
	for (size_t i = 0; i < CAL_COUNT(names) && !planning->plan->refusal && cal_tracepoints_are_visible(); i++) {
		struct cal_planned_event point = { .period = 1, .stream_count = 1, .stream_periods = { 1 } };
		CAL_AUTO(cal_error) error = cal_event_resolve(&planning->catalog, names[i], &point.event);
		struct perf_event_attr attributes = cal_planned_attributes(&point, 0, 0);
		attributes.sample_type = PERF_SAMPLE_RAW;
		attributes.disabled = true;
		int descriptor = error ? -1 : cal_perf_open(&attributes, CAL_THREAD_TARGET(0), -1);
		if (descriptor < 0)
			break;
		cal_array_push(&planning->plan->held_points, descriptor);
		cal_array_push(points, point);
	}
	points->count = points->count == CAL_COUNT(names) ? points->count : 0;
}

static struct cal_error *check_settings(const struct cal_measurement *measurement)
{
	bool is_per_thread = measurement->is_trace || measurement->has_regions;
	bool is_traced = measurement->has_wall_clock || measurement->has_system_calls;
	if (measurement->is_trace && measurement->interval_ns)
		return cal_fail_usage("a trace reads the counters at each sample, and takes no --interval");
	if (measurement->has_duration && !measurement->duration_ns && !measurement->has_wall_clock)
		return cal_fail_usage(
			"--duration: nothing can be sampled in no time, but cstack then shows each stack once");
	if (measurement->cgroup && !measurement->scope)
		return cal_fail_usage("--cgroup needs --scope system");
	if (measurement->scope && (is_per_thread || measurement->has_wall_clock || measurement->has_failure_stacks))
		return cal_fail_usage(
			"the whole system cannot have traces, regions, wall-clock stacks or failure stacks");
	if ((measurement->is_trace && is_traced) || (measurement->has_wall_clock && measurement->has_system_calls))
		return cal_fail_usage("choose one of trace, wall-clock and system-calls");
	if (measurement->has_wall_clock && measurement->sampling.period < MIN_POLL_NS)
		return cal_fail_usage("threads cannot be looked at more than every 100us");
	return NULL;
}

static struct cal_error *plan_exact_counts(const struct cal_record_settings *settings, struct cal_plan *plan)
{
	const char *name = cal_measurement_name(plan->measurement);
	if (!plan->measurement->exact_counts)
		return cal_fail_usage("%s has no exact counts; try 'cal-record -m %s'", name, name);
	if (!settings->instrumentation.translator)
		return cal_fail_usage("%s counts exactly; try 'cal-instr -m %s -- PROGRAM'", name, name);
	if (plan->measurement->has_duration && !plan->measurement->duration_ns)
		return cal_fail_usage("--duration: nothing can be counted in no time");
	if (cal_read_number("/proc/self/stat", 0) != getpid())
		return cal_fail("/proc is missing, or is that of another PID namespace; give unshare --mount-proc");
	plan->instrumentation = &settings->instrumentation;
	return NULL;
}

struct cal_error *cal_plan_make(const struct cal_record_settings *settings, struct cal_plan *out)
{
	const struct cal_measurement *measurement = &settings->measurement;
	*out = (struct cal_plan){ .measurement = measurement };
	if (measurement->exact_counts || settings->instrumentation.translator)
		return plan_exact_counts(settings, out);
	CAL_SCOPED(planning) planning = { .plan = out };
	CAL_TRY(check_settings(measurement));
	CAL_TRY(plan_cpu_time(&planning));
	CAL_TRY(measurement->scope || measurement->interval_ns || cal_plan_follows_threads(out) ? repeat_refusal(out)
												: NULL);
	if (measurement->has_system_calls)
		plan_call_points(&planning);
	if (measurement->scope && cal_plan_traces_calls(out))
		return cal_fail("the whole system's calls need tracefs, which is not mounted or not open to this user");

	bool lists_samples = measurement->samples_events && measurement->event_lists.count;
	if (!lists_samples || measurement->sampling.is_event_named)
		CAL_TRY(choose(&planning, measurement->sampling.event, true));
	cal_array_each(list, &measurement->event_lists)
		CAL_TRY(choose(&planning, *list, measurement->samples_events));
	planning.wants_branches = true;
	CAL_TRY(measurement->branch_events && !measurement->is_trace
			? choose(&planning, measurement->branch_events, true)
			: NULL);

	// A second stream takes a second counter.
	cal_array_each(planned, &out->sampled) {
		CAL_AUTO(cal_error) error = planned->variation > 0 ? hold_counter(&planning, planned) : NULL;
		planned->variation = error ? 0 : planned->variation;
	}
	if (measurement->has_regions || (measurement->is_trace && measurement->has_triggers))
		while (!out->token)
			(void)!getrandom(&out->token, sizeof(out->token), 0);
	return NULL;
}

bool cal_plan_samples_data(const struct cal_plan *plan)
{
	cal_array_each(planned, &plan->sampled)
		if (planned->fields & PERF_SAMPLE_ADDR)
			return true;
	return false;
}

void cal_plan_vary(struct cal_plan *plan, uint64_t seed)
{
	cal_array_each(planned, &plan->sampled)
		if (planned->variation > 0)
			cal_periods_interleave(planned, seed++);
}

void cal_plan_release(struct cal_plan *plan)
{
	free(plan->sampled.items);
	free(plan->counted.items);
	free(plan->left_out.items);
	free(plan->call_points.items);
	cal_array_each(descriptor, &plan->held_points)
		cal_descriptor_close(descriptor);
	free(plan->held_points.items);
	cal_error_free(plan->refusal);
}
