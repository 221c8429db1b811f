// The system calls that concern a translator, and what it does before each.
#pragma once

#include <ucontext.h>

#include "image.h"

void cal_set_call_filters(uint8_t filters[static CAL_TABLE_SIZE]);

// It may set the guest's refusal. Returns false, with rax set to the result, if the call is not to be made.
bool cal_prepare_system_call(struct cal_guest *guest, struct user_regs_struct *registers);

// Where rt_sigreturn finds the address to go on at.
static inline uint64_t cal_signal_frame_rip(uint64_t stack_pointer)
{
	return stack_pointer + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]);
}
