// Turns what is known of threads' states into rows: wall-clock time, system calls, and failures.
#pragma once

#include "plan.h"
#include "stacks.h"
#include "tasks.h"

struct cal_states {
	const struct cal_plan *plan;
	struct cal_tasks *tasks;
	struct cal_stacks *stacks;
	// The series of each kind of row.
	uint64_t running;
	uint64_t waiting;
	uint64_t calls;
	uint64_t failures;
	struct cal_map call_names; // strings, by width and number
};

void cal_states_init(struct cal_states *states, const struct cal_plan *plan, struct cal_tasks *tasks,
		     struct cal_stacks *stacks);
void cal_states_release(struct cal_states *states);

// Takes any record, before the tasks do.
void cal_states_add(struct cal_states *states, const struct cal_kernel_record *record);
// Counts the calls that have not returned.
void cal_states_finish(struct cal_states *states, uint64_t time_ns);
