// Turns the kernel's samples into rows: with their data and branches, or with the changes of a trace.
#pragma once

#include "plan.h"
#include "stacks.h"
#include "tasks.h"

struct cal_samples;

struct cal_samples *cal_samples_new(const struct cal_plan *plan, struct cal_tasks *tasks, struct cal_stacks *stacks);
void cal_samples_free(struct cal_samples *samples);
void cal_samples_add(struct cal_samples *samples, const struct cal_kernel_record *sample);
