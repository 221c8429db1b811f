// Turns samples into rows of the stacks, locations and modules tables.
#pragma once

#include "cal/tables.h"
#include "cal/target.h"
#include "kernel_record.h"

struct cal_stacks;

struct cal_stacks *cal_stacks_new(struct cal_tables *tables, struct cal_mapped_files *files, bool unwinds,
				  bool is_replay);
void cal_stacks_free(struct cal_stacks *stacks);

// With `is_loading`, the kernel may still be executing the program, and the registers may be the last program's.
uint64_t cal_stacks_intern(struct cal_stacks *stacks, const struct cal_space *space, bool is_loading,
			   const struct cal_kernel_record *sample);

// The same with all user code as the one module "[user]".
uint64_t cal_stacks_intern_outline(struct cal_stacks *stacks, const struct cal_kernel_record *sample);

// The file must have been loaded.
uint64_t cal_stacks_module(struct cal_stacks *stacks, const struct cal_mapped_file *file, enum cal_module_kind kind);
// The location of code anywhere in the process, or in the kernel.
uint64_t cal_stacks_locate(struct cal_stacks *stacks, const struct cal_space *space, uint64_t address);
// The location of data in a program's or library's own segments; 0 if it is elsewhere.
uint64_t cal_stacks_locate_data(struct cal_stacks *stacks, const struct cal_space *space, uint64_t address);
// The stack of a location whose callers are not known.
uint64_t cal_stacks_of_location(struct cal_stacks *stacks, uint64_t location);

// For a replay, in which only such records say where the kernel and its modules lie.
void cal_stacks_map_kernel(struct cal_stacks *stacks, const struct cal_kernel_record *mapping, bool is_from_here);

static inline bool cal_is_kernel_address(uint64_t address)
{
	return address >> 63;
}
