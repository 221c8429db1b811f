// Turns samples into rows of the stacks, locations and modules tables.
#pragma once

#include "cal/tables.h"
#include "cal/target.h"
#include "kernel_record.h"

struct cal_stacks;

struct cal_stacks *cal_stacks_new(struct cal_tables *tables, struct cal_mapped_files *files, bool unwinds);
void cal_stacks_free(struct cal_stacks *stacks);

// With `is_loading`, the kernel may still be executing the program, and the registers may be the last program's.
uint64_t cal_stacks_intern(struct cal_stacks *stacks, const struct cal_space *space, bool is_loading,
			   const struct cal_kernel_record *sample);

bool cal_sample_is_in_kernel(const struct cal_kernel_record *sample);
