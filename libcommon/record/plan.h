// Turns a measurement into the events that this machine will count and sample for this user.
#pragma once

#include "cal/record.h"

enum {
	CAL_MAX_INTERLEAVED = 2,
	CAL_MAX_EVENTS = 48 // to sample, and as many to count
};

struct cal_planned_event {
	struct cal_event event; // its level and precision are settled
	uint64_t factor;	// how much of its metric one event is

	// What one sample stands for, in the event's unit; or 0 if the kernel keeps to `frequency_hz` instead, and
	// reports each sample's own period. Both are 0 if it takes no samples.
	uint64_t period;
	uint64_t frequency_hz;
	double variation; // as a fraction
	// The kernel cannot vary the period of an inherited event on every thread. So two events run side by side,
	// one faster and one slower than half the rate, and their samples drift through each other.
	size_t stream_count;
	uint64_t stream_periods[CAL_MAX_INTERLEAVED];
	uint64_t fields; // the PERF_SAMPLE_* of data and branches that its samples have
};

struct cal_planned_events {
	CAL_ARRAY_FIELDS(struct cal_planned_event);
};

struct cal_plan {
	const struct cal_measurement *measurement;
	const struct cal_instrumentation *instrumentation; // NULL unless it counts exactly, and so has no events
	struct cal_planned_events sampled;
	struct cal_planned_events counted; // CPU time is the first; in a trace, one of them may take samples
	struct cal_buffer left_out;	   // the optional events that cannot be had
	struct cal_planned_events
		call_points;	    // the tracepoints at the start and the end of system calls, if they are used
	CAL_ARRAY(int) held_points; // closing the last event of a tracepoint takes tens of milliseconds
	struct cal_error *refusal;  // why there are no perf events, so that CPU time is sampled by tracing; or NULL
	uint32_t token;		    // by which the program's marks find us; 0 if they are not wanted
};

// The plan must be released even if this fails.
CAL_CHECKED struct cal_error *cal_plan_make(const struct cal_record_settings *settings, struct cal_plan *out);
// Draws new interleaved periods, for another run.
void cal_plan_vary(struct cal_plan *plan, uint64_t seed);
void cal_plan_release(struct cal_plan *plan);

static inline bool cal_plan_has_events(const struct cal_plan *plan)
{
	return !plan->refusal && !plan->instrumentation;
}

// Whether each thread gets counters of its own, rather than inherit them.
static inline bool cal_plan_follows_threads(const struct cal_plan *plan)
{
	return !plan->instrumentation && (plan->measurement->is_trace || plan->measurement->has_regions);
}

// Whether the threads are looked at, now and then, through ptrace.
static inline bool cal_plan_polls(const struct cal_plan *plan)
{
	return plan->measurement->has_wall_clock || (plan->refusal && plan->sampled.count);
}

static inline bool cal_plan_traces_calls(const struct cal_plan *plan)
{
	return plan->measurement->has_system_calls && !plan->call_points.count;
}

static inline bool cal_plan_traces(const struct cal_plan *plan)
{
	return !cal_plan_has_events(plan) || plan->measurement->has_failure_stacks || cal_plan_polls(plan) ||
	       cal_plan_traces_calls(plan);
}

bool cal_plan_samples_data(const struct cal_plan *plan);

// The attributes with which the event takes one stream of its samples, or only counts.
struct perf_event_attr cal_planned_attributes(const struct cal_planned_event *planned, size_t encoding, size_t stream);
