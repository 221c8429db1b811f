// Unwinds one frame at a time, from a copy of the stack. A frame that cannot be known for certain is not guessed.
#pragma once

#include "cal/elf.h"

// x86-64, by DWARF's numbers.
enum {
	CAL_REGISTER_FP = 6,
	CAL_REGISTER_SP = 7,
	CAL_REGISTER_PC = 16,
	CAL_REGISTER_COUNT
};

struct cal_unwind_state {
	uint64_t registers[CAL_REGISTER_COUNT];
	uint32_t known; // a bit for each register
	uint64_t stack_address;
	struct cal_bytes stack;
};

// The unwind rules of one ELF file: .eh_frame, then .debug_frame.
struct cal_rules;

// How to reach the caller from one address. It lasts as long as its cal_rules.
struct cal_rule;

// Copies the sections now, since the file may be overwritten, and parses them at the first search.
// Unreadable sections yield no rules. `elf` must outlast the result, but may be detached.
struct cal_rules *cal_rules_new(struct cal_elf *elf);
void cal_rules_free(struct cal_rules *rules);
CAL_DEFINE_AUTO(cal_rules)

// NULL if there is none. It takes about a microsecond: cache the result.
const struct cal_rule *cal_rules_find(struct cal_rules *rules, uint64_t elf_vaddr);

// Whether the frame is the kernel's signal frame, whose "caller" was interrupted rather than making a call.
bool cal_rule_is_signal_frame(const struct cal_rule *rule);

enum cal_step {
	CAL_STEP_TO_CALLER,
	CAL_STEP_AT_ROOT,
	CAL_STEP_STUCK
};

enum cal_step cal_unwind_by_rule(struct cal_unwind_state *state, const struct cal_rule *rule);

// For code with no rules. Follows the frame pointer only where that provably skips no caller: the return address
// beside it must be the nearest word on the stack for which `is_code` holds.
enum cal_step cal_unwind_by_frame_pointer(struct cal_unwind_state *state, bool (*is_code)(void *, uint64_t),
					  void *context);
