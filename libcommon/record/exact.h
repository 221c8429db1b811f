// Turns the translator's records into rows: instructions, calls, arcs and coverage.
#pragma once

#include "plan.h"
#include "stacks.h"
#include "tasks.h"

// From now on, the programs that this process starts lie at the same addresses in every run, where that is allowed.
void cal_fix_addresses(void);

struct cal_exact;

struct cal_exact *cal_exact_new(const struct cal_plan *plan, struct cal_tasks *tasks, struct cal_stacks *stacks);
void cal_exact_free(struct cal_exact *exact);

void cal_exact_add(struct cal_exact *exact, const struct cal_kernel_record *record);
