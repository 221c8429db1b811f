// The x86-64 registers in a sample.
#pragma once

#include "cal/unwind.h"
#include "kernel_record.h"

// Those that unwind rules can name, in perf's numbering.
uint64_t cal_unwind_register_mask(void);

// Fills the state from a sample's user registers and stack. False if it has none.
bool cal_unwind_state_of(const struct cal_kernel_record *sample, struct cal_unwind_state *state);

// For a thread that is in the kernel: whether it got there by the instruction before its program counter.
bool cal_is_in_system_call(const struct cal_unwind_state *state);

// The one that says which mark of caliper_control.h a thread has passed.
uint64_t cal_mark_register_mask(void);
uint64_t cal_mark_register(const struct cal_kernel_record *sample);

struct user_regs_struct;

// Appends a stopped thread's registers as a sample has them, and returns their mask. Without `has_all`, they are only
// the stack pointer and the program counter.
uint64_t cal_registers_pack(const struct user_regs_struct *registers, bool has_all, struct cal_buffer *words);
