// The DWARF expressions that occur in unwind rules: arithmetic on registers and on the stack copy, with no branches.
#include "rule.h"

#include <dwarf.h>

#include "cal/cursor.h"

enum {
	MAX_OPERANDS = 16
};

// A fault of any kind fails the cursor.
struct machine {
	struct cal_cursor code;
	const struct cal_unwind_state *state;
	uint64_t operands[MAX_OPERANDS];
	size_t depth;
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth == MAX_OPERANDS)
		cal_cursor_fail(&machine->code);
	else
		machine->operands[machine->depth++] = value;
}

static uint64_t pop(struct machine *machine)
{
	if (machine->depth)
		return machine->operands[--machine->depth];
	cal_cursor_fail(&machine->code);
	return 0;
}

static uint64_t register_plus_offset(struct machine *machine, uint64_t number)
{
	uint64_t offset = (uint64_t)cal_cursor_signed_varint(&machine->code);
	if (number < CAL_REGISTER_COUNT && machine->state->known >> number & 1)
		return machine->state->registers[number] + offset;
	cal_cursor_fail(&machine->code);
	return 0;
}

// DW_OP_const1u to DW_OP_const8s come in pairs of doubling size, unsigned first.
static uint64_t constant(struct machine *machine, unsigned variant)
{
	size_t size = (size_t)1 << variant / 2;
	uint64_t sign = variant % 2 ? UINT64_C(0x80) << 8 * (size - 1) % 64 : 0;
	return (cal_cursor_number(&machine->code, size) ^ sign) - sign;
}

static uint64_t combine(struct machine *machine, unsigned operation)
{
	uint64_t right = pop(machine);
	uint64_t left = pop(machine);
	int order = CAL_COMPARE((int64_t)left, (int64_t)right);
	// clang-format off
	switch (operation) {
	case DW_OP_and: return left & right;
	case DW_OP_or: return left | right;
	case DW_OP_xor: return left ^ right;
	case DW_OP_plus: return left + right;
	case DW_OP_minus: return left - right;
	case DW_OP_mul: return left * right;
	case DW_OP_shl: return right < 64 ? left << right : 0;
	case DW_OP_shr: return right < 64 ? left >> right : 0;
	case DW_OP_eq: return order == 0;
	case DW_OP_ne: return order != 0;
	case DW_OP_ge: return order >= 0;
	case DW_OP_gt: return order > 0;
	case DW_OP_le: return order <= 0;
	case DW_OP_lt: return order < 0;
	default: break;
	}
	// clang-format on
	cal_cursor_fail(&machine->code);
	return 0;
}

// The value that an operation pushes.
static uint64_t compute(struct machine *machine, unsigned operation)
{
	if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31)
		return operation - DW_OP_lit0;
	if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)
		return register_plus_offset(machine, operation - DW_OP_breg0);
	if (operation >= DW_OP_const1u && operation <= DW_OP_const8s)
		return constant(machine, operation - DW_OP_const1u);

	uint64_t value = 0;
	switch (operation) {
	case DW_OP_bregx:
		return register_plus_offset(machine, cal_cursor_varint(&machine->code));
	case DW_OP_constu:
		return cal_cursor_varint(&machine->code);
	case DW_OP_consts:
		return (uint64_t)cal_cursor_signed_varint(&machine->code);
	case DW_OP_plus_uconst:
		value = pop(machine);
		return value + cal_cursor_varint(&machine->code);
	case DW_OP_dup:
		value = pop(machine);
		push(machine, value);
		return value;
	case DW_OP_deref:
		if (!cal_unwind_load(machine->state, pop(machine), &value))
			cal_cursor_fail(&machine->code);
		return value;
	default:
		return combine(machine, operation);
	}
}

bool cal_expression_evaluate(struct cal_bytes expression, const struct cal_unwind_state *state, const uint64_t *pushed,
			     uint64_t *result)
{
	struct machine machine = { .code = cal_cursor_over(expression), .state = state };
	if (pushed)
		push(&machine, *pushed);
	while (cal_cursor_left(&machine.code)) {
		unsigned operation = (unsigned)cal_cursor_number(&machine.code, 1);
		if (operation == DW_OP_drop)
			pop(&machine);
		else if (operation != DW_OP_nop)
			push(&machine, compute(&machine, operation));
	}
	*result = pop(&machine);
	return !machine.code.failed;
}
