// What the translator needs to know of one of the program's instructions.
#pragma once

#include "assembler.h"

// All but the first end a block.
enum cal_flow {
	CAL_FLOWS_ON,
	CAL_BRANCHES,
	CAL_BRANCHES_SHORT, // jrcxz and loop have no long form
	CAL_CALLS,
	CAL_CALLS_INDIRECTLY,
	// Nothing more is decoded after these.
	CAL_JUMPS,
	CAL_JUMPS_INDIRECTLY,
	CAL_RETURNS,
	CAL_CALLS_KERNEL,
	CAL_TRAPS,
	CAL_MAY_MARK,	 // as in formats/control.md
	CAL_UNSUPPORTED, // or invalid; it has no length
};

static inline bool cal_is_conditional(enum cal_flow flow)
{
	return flow == CAL_BRANCHES || flow == CAL_BRANCHES_SHORT;
}

static inline bool cal_has_target(enum cal_flow flow)
{
	return cal_is_conditional(flow) || flow == CAL_CALLS || flow == CAL_JUMPS;
}

enum cal_flag_use {
	CAL_MAY_READ_FLAGS,
	CAL_IGNORES_FLAGS,
	CAL_REPLACES_FLAGS,
};

struct cal_instruction {
	uint64_t address;
	const uint8_t *bytes;
	uint64_t target; // of a branch, or of an operand relative to rip; for a return, how much more it pops
	uint16_t mnemonic;
	uint8_t length;
	uint8_t flow;
	uint8_t flag_use;
	uint8_t replaced_register;   // which it writes whole, without reading it or risking a fault; or CAL_NO_REGISTER
	uint8_t displacement_offset; // of an operand relative to rip; 0 if it has none
	bool extends_base;	     // its prefix's bits, which such an operand ignores and others would not
	bool extends_index;
	bool is_head; // for the caller
};

// It remembers each form of instruction, which is all its bytes but the numbers at its end.
struct cal_decoder {
	ZydisDecoder zydis;
	struct cal_map index;
	CAL_ARRAY(struct cal_form) forms;
};

// It is zeroed.
void cal_decoder_init(struct cal_decoder *decoder);
void cal_decoder_release(struct cal_decoder *decoder);

// False if `code` ends within the instruction.
bool cal_decode(struct cal_decoder *decoder, struct cal_bytes code, uint64_t address, struct cal_instruction *out);

// Where an indirect branch finds its target, in a form that can be loaded into rax from anywhere.
struct cal_operand cal_branch_operand(const struct cal_instruction *instruction);

// A register that the instruction does not use, and that can be the base of its operand in place of rip.
unsigned cal_spare_base(const struct cal_instruction *instruction);
