#include "routines.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define LOBBY(field) cal_memory(4, CAL_RDI, offsetof(struct cal_lobby, field))

static struct cal_operand mailed_register(unsigned number)
{
	return cal_in_slot(8, offsetof(struct cal_mailbox, registers) + number * sizeof(uint64_t));
}

// Returns the branch that it takes if the call may pass. Otherwise it goes on.
static uint64_t emit_filter(struct cal_assembler *code)
{
	CAL_EMIT(code, CMP, CAL_REGISTER(ECX), cal_number(CAL_ASK_IF_WATCHED));
	uint64_t always = cal_emit_skip(code, ZYDIS_MNEMONIC_JB);
	uint64_t if_watched = cal_emit_skip(code, ZYDIS_MNEMONIC_JZ);
	CAL_EMIT(code, TEST, CAL_REGISTER(R10D), cal_number(MAP_FIXED | MAP_FIXED_NOREPLACE));
	uint64_t not_fixed = cal_emit_skip(code, ZYDIS_MNEMONIC_JZ);

	cal_land(code, if_watched);
	CAL_EMIT(code, ADD, CAL_REGISTER(RSI), CAL_REGISTER(RDI));
	CAL_EMIT(code, MOV, CAL_REGISTER(EAX),
		 cal_number(CAL_TABLE(watched[0].start).value - (int)sizeof(struct cal_range)));
	uint64_t next = code->address;
	CAL_EMIT(code, ADD, CAL_REGISTER(RAX), cal_number(sizeof(struct cal_range)));
	CAL_EMIT(code, MOV, CAL_REGISTER(RCX), cal_memory(8, CAL_RAX, offsetof(struct cal_range, end)));
	uint64_t none_left = cal_emit_skip(code, ZYDIS_MNEMONIC_JRCXZ);
	CAL_EMIT(code, CMP, CAL_REGISTER(RDI), CAL_REGISTER(RCX));
	CAL_EMIT(code, JNB, cal_target(next));
	CAL_EMIT(code, CMP, CAL_REGISTER(RSI), cal_memory(8, CAL_RAX, offsetof(struct cal_range, start)));
	CAL_EMIT(code, JBE, cal_target(next));
	uint64_t overlaps = cal_emit_skip(code, ZYDIS_MNEMONIC_JMP);

	cal_land(code, not_fixed);
	cal_land(code, none_left);
	CAL_EMIT(code, MOV, CAL_MAILBOX(answer), CAL_REGISTER(R11));
	CAL_EMIT(code, MOV, CAL_MAILBOX(state), cal_number(CAL_ANSWERED));
	uint64_t passes = cal_emit_link(code, ZYDIS_MNEMONIC_JMP);
	cal_land(code, always);
	cal_land(code, overlaps);
	return passes;
}

// On the word at rdi. Returns the address of the system call.
static uint64_t emit_futex(struct cal_assembler *code, int operation, int value)
{
	CAL_EMIT(code, MOV, CAL_REGISTER(EAX), cal_number(SYS_futex));
	CAL_EMIT(code, MOV, CAL_REGISTER(ESI), cal_number(operation));
	CAL_EMIT(code, MOV, CAL_REGISTER(EDX), cal_number(value));
	CAL_EMIT(code, XOR, CAL_REGISTER(R10D), CAL_REGISTER(R10D));
	uint64_t address = code->address;
	CAL_EMIT(code, SYSCALL);
	return address;
}

static void emit_wait(struct cal_assembler *code, uint64_t lobby_address, struct cal_routine *routine)
{
	CAL_EMIT(code, MOV, CAL_REGISTER(RDI), cal_number((int64_t)lobby_address));
	cal_assemble(code, CAL_LOCKED + ZYDIS_MNEMONIC_INC, LOBBY(bell), CAL_NOTHING);
	CAL_EMIT(code, CMP, LOBBY(is_asleep), cal_number(0));
	uint64_t is_awake = cal_emit_skip(code, ZYDIS_MNEMONIC_JZ);
	routine->system_call = emit_futex(code, FUTEX_WAKE, 1);
	cal_land(code, is_awake);

	CAL_EMIT(code, MOV, CAL_REGISTER(EDX), LOBBY(patience));
	uint64_t spin = code->address;
	CAL_EMIT(code, PAUSE);
	CAL_EMIT(code, CMP, CAL_MAILBOX(state), cal_number(CAL_ANSWERED));
	uint64_t was_quick = cal_emit_skip(code, ZYDIS_MNEMONIC_JZ);
	CAL_EMIT(code, DEC, CAL_REGISTER(EDX));
	CAL_EMIT(code, JNLE, cal_target(spin));

	uint64_t sleep = code->address;
	CAL_EMIT(code, MOV, CAL_REGISTER(EAX), cal_number(CAL_ASKED));
	CAL_EMIT(code, MOV, CAL_REGISTER(EDX), cal_number(CAL_ASKED_AND_ASLEEP));
	cal_assemble(code, CAL_LOCKED + ZYDIS_MNEMONIC_CMPXCHG, CAL_MAILBOX(state), CAL_REGISTER(EDX));
	CAL_EMIT(code, CMP, CAL_REGISTER(EAX), cal_number(CAL_ANSWERED));
	uint64_t was_slow = cal_emit_skip(code, ZYDIS_MNEMONIC_JZ);
	CAL_EMIT(code, MOV, CAL_REGISTER(RDI), CAL_MAILBOX(own_address));
	emit_futex(code, FUTEX_WAIT, CAL_ASKED_AND_ASLEEP);
	CAL_EMIT(code, JMP, cal_target(sleep));
	cal_land(code, was_quick);
	cal_land(code, was_slow);
}

struct cal_routine cal_emit_routine(struct cal_assembler *code, uint64_t lobby_address, bool is_for_calls)
{
	struct cal_routine routine = { .start = code->address };
	for (unsigned number = 0; number < CAL_MAILED_REGISTERS; number++)
		CAL_EMIT(code, MOV, mailed_register(number), cal_whole_register(number));
	routine.registers_saved = code->address;
	cal_emit_flags_to_ax(code);
	CAL_EMIT(code, MOV, CAL_MAILBOX(flags), CAL_REGISTER(RAX));
	routine.flags_saved = code->address;

	uint64_t passes = is_for_calls ? emit_filter(code) : 0;
	CAL_EMIT(code, MOV, CAL_MAILBOX(state), cal_number(CAL_ASKED));
	routine.asked = code->address;
	emit_wait(code, lobby_address, &routine);
	if (passes)
		cal_redirect(code, passes, code->address);

	CAL_EMIT(code, MOV, CAL_REGISTER(RAX), CAL_MAILBOX(flags));
	cal_emit_flags_from_ax(code);
	for (unsigned number = 0; number < CAL_MAILED_REGISTERS; number++)
		CAL_EMIT(code, MOV, cal_whole_register(number), mailed_register(number));
	CAL_EMIT(code, JMP, CAL_MAILBOX(answer));
	routine.end = code->address;
	return routine;
}
