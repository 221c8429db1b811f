// Follows unwind rules over a copy of the stack.
#include "rule.h"

enum {
	WORD_SIZE = sizeof(uint64_t)
};

// What a function must preserve under the System V ABI: rbx, rbp and r12 to r15.
#define PRESERVED_REGISTERS (1U << 3 | 1U << CAL_REGISTER_FP | 0xfU << 12)
#define FRAME_REGISTERS (1U << CAL_REGISTER_SP | 1U << CAL_REGISTER_PC)

bool cal_rule_is_signal_frame(const struct cal_rule *rule)
{
	return rule->is_signal_frame;
}

bool cal_unwind_load(const struct cal_unwind_state *state, uint64_t address, uint64_t *value)
{
	uint64_t offset = address - state->stack_address;
	if (offset >= state->stack.size || state->stack.size - offset < WORD_SIZE)
		return false;
	memcpy(value, state->stack.data + offset, WORD_SIZE);
	return true;
}

static bool read_register(const struct cal_unwind_state *state, unsigned number, uint64_t *value)
{
	*value = state->registers[number];
	return state->known >> number & 1;
}

// `frame` is NULL while the frame address itself is being found.
static bool follow(const struct cal_unwind_state *state, const struct cal_rule *rule, struct cal_recipe recipe,
		   const uint64_t *frame, uint64_t *value)
{
	uint64_t operand = (uint64_t)(int64_t)recipe.operand;
	switch (recipe.kind) {
	case CAL_RECIPE_AT_FRAME:
		if (!frame)
			return false;
		// The rules of an epilogue still name the slots of registers that it has already popped.
		if (*frame + operand < state->registers[CAL_REGISTER_SP] && recipe.target != CAL_REGISTER_PC)
			return read_register(state, recipe.target, value);
		return cal_unwind_load(state, *frame + operand, value);
	case CAL_RECIPE_FRAME:
		*value = frame ? *frame + operand : 0;
		return frame;
	case CAL_RECIPE_REGISTER: {
		bool is_known = read_register(state, recipe.source, value);
		*value += operand;
		return is_known;
	}
	case CAL_RECIPE_AT_EXPRESSION:
	case CAL_RECIPE_EXPRESSION:
		return cal_expression_evaluate(cal_strings_bytes(rule->expressions, operand), state, frame, value) &&
		       (recipe.kind == CAL_RECIPE_EXPRESSION || cal_unwind_load(state, *value, value));
	default:
		return false;
	}
}

enum cal_step cal_unwind_by_rule(struct cal_unwind_state *state, const struct cal_rule *rule)
{
	if (rule->is_root)
		return CAL_STEP_AT_ROOT;
	uint64_t frame = 0;
	if (!follow(state, rule, rule->frame, NULL, &frame))
		return CAL_STEP_STUCK;

	uint64_t values[CAL_REGISTER_COUNT];
	uint32_t known = (state->known & PRESERVED_REGISTERS) | 1U << CAL_REGISTER_SP;
	for (uint32_t i = 0; i < rule->count; i++) {
		uint32_t bit = 1U << rule->registers[i].target;
		values[i] = 0;
		known = follow(state, rule, rule->registers[i], &frame, &values[i]) ? known | bit : known & ~bit;
	}
	if ((known & FRAME_REGISTERS) != FRAME_REGISTERS)
		return CAL_STEP_STUCK;

	state->registers[CAL_REGISTER_SP] = frame;
	for (uint32_t i = 0; i < rule->count; i++)
		state->registers[rule->registers[i].target] = values[i];
	state->known = known;
	return state->registers[CAL_REGISTER_PC] ? CAL_STEP_TO_CALLER : CAL_STEP_AT_ROOT;
}

enum cal_step cal_unwind_by_frame_pointer(struct cal_unwind_state *state, bool (*is_code)(void *, uint64_t),
					  void *context)
{
	uint64_t frame = 0;
	uint64_t saved_frame = 0;
	uint64_t return_address = 0;
	if (!read_register(state, CAL_REGISTER_FP, &frame) || frame < state->registers[CAL_REGISTER_SP] ||
	    !cal_unwind_load(state, frame, &saved_frame) ||
	    !cal_unwind_load(state, frame + WORD_SIZE, &return_address) || !is_code(context, return_address))
		return CAL_STEP_STUCK;

	// A function that has not set up a frame leaves its own return address below its caller's frame.
	for (uint64_t address = state->registers[CAL_REGISTER_SP]; address <= frame; address += WORD_SIZE) {
		uint64_t word = 0;
		if (!cal_unwind_load(state, address, &word) || is_code(context, word))
			return CAL_STEP_STUCK;
	}
	state->registers[CAL_REGISTER_FP] = saved_frame;
	state->registers[CAL_REGISTER_SP] = frame + 2 * (uint64_t)WORD_SIZE;
	state->registers[CAL_REGISTER_PC] = return_address;
	state->known = FRAME_REGISTERS | 1U << CAL_REGISTER_FP;
	return CAL_STEP_TO_CALLER;
}
