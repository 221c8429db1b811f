#include "registers.h"

#include <asm/perf_regs.h>
#include <sys/user.h>

#include "cal/cursor.h"

enum {
	DWARF_CX = 2
};

// By DWARF's numbers.
static const uint8_t perf_numbers[CAL_REGISTER_COUNT] = {
	PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,	PERF_REG_X86_SI,  PERF_REG_X86_DI,
	PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,	PERF_REG_X86_R10, PERF_REG_X86_R11,
	PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15, PERF_REG_X86_IP,
};

uint64_t cal_unwind_register_mask(void)
{
	uint64_t mask = 0;
	for (size_t i = 0; i < CAL_REGISTER_COUNT; i++)
		mask |= UINT64_C(1) << perf_numbers[i];
	return mask;
}

bool cal_unwind_state_of(const struct cal_kernel_record *sample, struct cal_unwind_state *state)
{
	uint64_t values[64] = { 0 };
	uint64_t mask = sample->sample.register_mask;
	struct cal_cursor cursor = cal_cursor_over(sample->pieces[CAL_PIECE_REGISTERS]);
	for (uint64_t rest = mask; rest; rest &= rest - 1)
		values[__builtin_ctzll(rest)] = cal_cursor_u64(&cursor);

	*state = (struct cal_unwind_state){ .stack_address = values[PERF_REG_X86_SP] };
	for (size_t i = 0; i < CAL_REGISTER_COUNT; i++) {
		state->registers[i] = values[perf_numbers[i]];
		state->known |= (uint32_t)(mask >> perf_numbers[i] & 1) << i;
	}
	if (sample->sample.register_abi == PERF_SAMPLE_REGS_ABI_64) // the rules of other programs number them otherwise
		state->stack = sample->pieces[CAL_PIECE_STACK];
	return state->known >> CAL_REGISTER_PC & 1;
}

// The syscall instruction leaves its return address in rcx.
bool cal_is_in_system_call(const struct cal_unwind_state *state)
{
	return state->registers[DWARF_CX] == state->registers[CAL_REGISTER_PC];
}

uint64_t cal_mark_register_mask(void)
{
	return UINT64_C(1) << PERF_REG_X86_AX;
}

// It comes first, whichever others there are.
uint64_t cal_mark_register(const struct cal_kernel_record *sample)
{
	struct cal_cursor cursor = cal_cursor_over(sample->pieces[CAL_PIECE_REGISTERS]);
	return cal_cursor_u64(&cursor);
}

uint64_t cal_registers_pack(const struct user_regs_struct *registers, bool has_all, struct cal_buffer *words)
{
	const uint64_t values[] = { registers->rax, registers->rbx, registers->rcx, registers->rdx, registers->rsi,
				    registers->rdi, registers->rbp, registers->rsp, registers->rip, registers->r8,
				    registers->r9,  registers->r10, registers->r11, registers->r12, registers->r13,
				    registers->r14, registers->r15 };
	if (!has_all) {
		cal_buffer_append(words, values + PERF_REG_X86_SP, 2 * sizeof(*values));
		return UINT64_C(1) << PERF_REG_X86_SP | UINT64_C(1) << PERF_REG_X86_IP;
	}
	cal_buffer_append(words, values, sizeof(values));
	return cal_unwind_register_mask();
}
