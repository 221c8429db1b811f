// The compact form of an unwind rule, which rules.c makes and unwind.c follows.
#pragma once

#include "cal/intern.h"
#include "cal/unwind.h"

enum cal_recipe_kind {
	CAL_RECIPE_UNDEFINED,
	CAL_RECIPE_AT_FRAME,	  // saved at the frame address plus `operand`
	CAL_RECIPE_FRAME,	  // the frame address plus `operand`
	CAL_RECIPE_REGISTER,	  // register `source` plus `operand`
	CAL_RECIPE_AT_EXPRESSION, // saved where expression `operand` says
	CAL_RECIPE_EXPRESSION,
};

// How to find one value of the caller's.
struct cal_recipe {
	uint8_t kind;
	uint8_t source;
	uint16_t target; // the register
	int32_t operand;
};

struct cal_rule {
	const struct cal_strings *expressions;
	struct cal_recipe frame; // the canonical frame address: the stack pointer before the call
	uint16_t is_signal_frame;
	uint16_t is_root;
	uint32_t count;
	struct cal_recipe registers[CAL_REGISTER_COUNT]; // only `count` are stored; the other registers are unchanged
};

bool cal_unwind_load(const struct cal_unwind_state *state, uint64_t address, uint64_t *value);

// Evaluates a DWARF expression. `pushed`, unless NULL, is on the operand stack at the start.
bool cal_expression_evaluate(struct cal_bytes expression, const struct cal_unwind_state *state, const uint64_t *pushed,
			     uint64_t *result);

// Calls `found` with the bounds of every function that has rules.
void cal_rules_each_function(struct cal_rules *rules, void (*found)(void *, uint64_t start, uint64_t size),
			     void *context);
