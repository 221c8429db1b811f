// The inside of the tracer, and what it does at each kind of stop.
#pragma once

#include <sys/ptrace.h>

#include "poller.h"
#include "translation.h"

#define CAL_TRACE_OPTIONS                                                                                              \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACEEXIT)

struct cal_tracer {
	const struct cal_plan *plan;
	int signals;
	struct cal_map tracees;		     // by tid
	struct cal_poller poller;	     // with the records
	struct cal_translation *translation; // or NULL
	pid_t unstarted;		     // the root, until it executes the program
	size_t interrupted_count;
	struct cal_map last_signals; // by pid: the thread that took one, paired with its number
	bool is_finishing;	     // no more calls are recorded
	bool is_leaving;	     // nor completed
	unsigned spin_backoff;
	unsigned spins_to_skip;

	uint64_t next_deadline_ns; // of a restarted call, at the earliest
	uint64_t next_look_ns;
	uint64_t interval_ns;
	uint64_t worked_ns; // for the last look
	uint64_t earlier_worked_ns;
	// Where there are no perf events, by pid: the hash of its mappings, and the look in which they were read.
	struct cal_map mapping_hashes;
	struct cal_map mapping_looks;
};

// Where perf events tell of processes and mappings, the tracer does not.
static inline bool cal_tracer_tells_of_tasks(const struct cal_tracer *tracer)
{
	return !cal_plan_has_events(tracer->plan);
}

static inline bool cal_tracer_traces_calls(const struct cal_tracer *tracer)
{
	return cal_plan_traces_calls(tracer->plan) && !tracer->is_finishing;
}

struct cal_tracee *cal_tracer_add(struct cal_tracer *tracer, pid_t pid, pid_t tid, bool is_new);
void cal_tracer_interrupt(struct cal_tracer *tracer, struct cal_tracee *tracee);

// Each adds records, where the tracer tells of tasks.
void cal_tracer_update_mappings(struct cal_tracer *tracer, const struct cal_tracee *tracee);
void cal_tracer_update_name(struct cal_tracer *tracer, struct cal_tracee *tracee);

// Takes what waitpid() has told, and lets the thread go on.
void cal_tracer_serve(struct cal_tracer *tracer, pid_t tid, int status);
