// Takes a thread out of translated code, wherever it is.
#pragma once

#include "image.h"

unsigned long long *cal_register_in(struct user_regs_struct *registers, unsigned number);

// Sets the registers and flags from the guest's mailbox.
void cal_read_mailbox(const struct cal_guest *guest, struct user_regs_struct *registers);

// Makes the registers those of the program at one of its own instructions, and the counts those of what has run before
// it. The thread must then go on from there. Registers that are the program's already stay as they are.
void cal_recover(struct cal_guest *guest, struct user_regs_struct *registers);

// Whether the instruction there is one of ours that may touch memory that is not aligned.
bool cal_is_own_access(struct cal_cache *cache, uint64_t address);

// For an instruction that may be a mark of caliper_control.h: whether it is.
bool cal_is_mark(const struct user_regs_struct *registers);
