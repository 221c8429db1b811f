// Writes x86-64 instructions. Zydis encodes each shape of instruction once, and its numbers are filled in afterwards.
#pragma once

#include <Zydis/Zydis.h>

#include "cal/array.h"
#include "cal/map.h"
#include "layout.h"

enum cal_operand_kind {
	CAL_NO_OPERAND,
	CAL_REGISTER_OPERAND,
	CAL_NUMBER_OPERAND,
	CAL_MEMORY_OPERAND,
	CAL_NEARBY_OPERAND, // memory within 2 GB of the instruction
	CAL_TARGET_OPERAND,
	CAL_SHORT_TARGET_OPERAND,
};

enum cal_segment {
	CAL_FLAT,
	CAL_FS,
	CAL_GS
};

struct cal_operand {
	uint8_t kind;
	uint8_t size; // of memory
	uint8_t scale;
	uint8_t segment;
	uint16_t base; // a ZydisRegister, like the index
	uint16_t index;
	int64_t value;
};

#define CAL_REGISTER(name) ((struct cal_operand){ .kind = CAL_REGISTER_OPERAND, .base = ZYDIS_REGISTER_##name })

static inline struct cal_operand cal_whole_register(unsigned number)
{
	return (struct cal_operand){ .kind = CAL_REGISTER_OPERAND, .base = (uint16_t)(ZYDIS_REGISTER_RAX + number) };
}

static inline struct cal_operand cal_number(int64_t value)
{
	return (struct cal_operand){ .kind = CAL_NUMBER_OPERAND, .value = value };
}

static inline struct cal_operand cal_memory(uint8_t size, unsigned base, int64_t offset)
{
	return (struct cal_operand){ .kind = CAL_MEMORY_OPERAND,
				     .size = size,
				     .base = base == CAL_NO_REGISTER ? 0 : (uint16_t)(ZYDIS_REGISTER_RAX + base),
				     .value = offset };
}

static inline struct cal_operand cal_indexed(struct cal_operand memory, unsigned index, uint8_t scale)
{
	memory.index = (uint16_t)(ZYDIS_REGISTER_RAX + index);
	memory.scale = scale;
	return memory;
}

static inline struct cal_operand cal_in_slot(uint8_t size, uint64_t offset)
{
	return (struct cal_operand){
		.kind = CAL_MEMORY_OPERAND, .size = size, .segment = CAL_GS, .value = (int64_t)offset
	};
}

#define CAL_MAILBOX(field) cal_in_slot(sizeof(((struct cal_mailbox *)0)->field), offsetof(struct cal_mailbox, field))
#define CAL_TABLE(field)                                                            \
	cal_memory(sizeof(((struct cal_shared_tables *)0)->field), CAL_NO_REGISTER, \
		   CAL_TABLES_ADDRESS + offsetof(struct cal_shared_tables, field))

static inline struct cal_operand cal_nearby(uint64_t address)
{
	return (struct cal_operand){ .kind = CAL_NEARBY_OPERAND, .size = 8, .value = (int64_t)address };
}

static inline struct cal_operand cal_target(uint64_t address)
{
	return (struct cal_operand){ .kind = CAL_TARGET_OPERAND, .value = (int64_t)address };
}

// Whether 32 bits can hold the distance.
static inline bool cal_is_near(uint64_t one, uint64_t other)
{
	const uint64_t reach = INT32_MAX - 64;
	return one - other + reach < 2 * reach;
}

// The shapes so far. A zeroed set is empty.
struct cal_shapes {
	struct cal_map index;
	CAL_ARRAY(struct cal_shape) shapes;
};

void cal_shapes_release(struct cal_shapes *shapes);

// It may scribble on the 16 bytes after `address`.
struct cal_assembler {
	struct cal_shapes *shapes;
	uint64_t address; // of the next instruction, in the program
	uint64_t bias;	  // what to add for the same memory here
};

static inline uint8_t *cal_local(const struct cal_assembler *code, uint64_t address)
{
	return (uint8_t *)(address + code->bias); // NOLINT(performance-no-int-to-ptr)
}

enum {
	CAL_LOCKED = 1 << 11 // added to a mnemonic
};

void cal_assemble(struct cal_assembler *code, unsigned mnemonic, struct cal_operand first, struct cal_operand second);

// CAL_EMIT(code, MOV, to, from), with up to two operands.
#define CAL_EMIT(code, ...) CAL_EMIT_(code, __VA_ARGS__, CAL_NOTHING, CAL_NOTHING, 0)
#define CAL_EMIT_(code, mnemonic, first, second, ...) cal_assemble(code, ZYDIS_MNEMONIC_##mnemonic, first, second)
#define CAL_NOTHING ((struct cal_operand){ 0 })

void cal_emit_bytes(struct cal_assembler *code, const void *bytes, size_t size);
void cal_emit_padding(struct cal_assembler *code, size_t size);

// A branch over at most 127 bytes. Returns what cal_land() takes, once they have been written.
uint64_t cal_emit_skip(struct cal_assembler *code, ZydisMnemonic mnemonic);
void cal_land(struct cal_assembler *code, uint64_t skip);

// A jump to anywhere.
void cal_emit_jump(struct cal_assembler *code, uint64_t target);

// A branch that can be redirected while other threads run it. Returns its end, which cal_redirect() takes.
uint64_t cal_emit_link(struct cal_assembler *code, ZydisMnemonic mnemonic);
void cal_redirect(const struct cal_assembler *code, uint64_t link, uint64_t target);

// Between the flags and ax.
void cal_emit_flags_to_ax(struct cal_assembler *code);
void cal_emit_flags_from_ax(struct cal_assembler *code);
uint64_t cal_flags_pack(uint64_t flags);
uint64_t cal_flags_unpack(uint64_t flags, uint64_t ax);
