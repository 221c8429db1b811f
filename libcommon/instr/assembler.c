#include "assembler.h"

#include <assert.h>

enum {
	FETCH_WINDOW = 32, // the processor sees a store within one of these whole, or not at all
	OVERFLOW_BIT = 11,
	LOW_STATUS_FLAGS = 0xd5
};

struct field {
	uint8_t offset;
	uint8_t size;
};

struct cal_shape {
	uint8_t bytes[16];
	uint8_t length;
	struct field fields[2]; // of each operand's number
};

void cal_shapes_release(struct cal_shapes *shapes)
{
	cal_map_release(&shapes->index);
	free(shapes->shapes.items);
}

static bool is_relative(struct cal_operand operand)
{
	return operand.kind >= CAL_NEARBY_OPERAND;
}

// 0, 1 or 2 for a number of 8, 32 or 64 bits.
static unsigned width_of(struct cal_operand operand)
{
	if (is_relative(operand))
		return operand.kind != CAL_SHORT_TARGET_OPERAND;
	return (unsigned)(operand.value != (int8_t)operand.value) + (operand.value != (int32_t)operand.value);
}

static uint64_t key_of(struct cal_operand operand)
{
	return operand.kind | width_of(operand) << 3 | (unsigned)operand.base << 5;
}

// An instruction has one memory operand at most.
static uint64_t memory_key_of(struct cal_operand operand)
{
	return operand.size | (unsigned)operand.scale << 4 | (unsigned)operand.segment << 8 |
	       (unsigned)operand.index << 10;
}

static void add_operand(ZydisEncoderRequest *request, struct cal_operand operand)
{
	static const int64_t examples[] = { INT8_MAX, INT32_MAX, INT64_MAX };
	static const ZydisInstructionAttributes prefixes[] = { 0, ZYDIS_ATTRIB_HAS_SEGMENT_FS,
							       ZYDIS_ATTRIB_HAS_SEGMENT_GS };
	if (!operand.kind)
		return;
	ZydisEncoderOperand *out = &request->operands[request->operand_count++];
	int64_t example = examples[width_of(operand)];
	if (operand.kind == CAL_REGISTER_OPERAND) {
		out->type = ZYDIS_OPERAND_TYPE_REGISTER;
		out->reg.value = operand.base;
	} else if (operand.kind == CAL_MEMORY_OPERAND || operand.kind == CAL_NEARBY_OPERAND) {
		out->type = ZYDIS_OPERAND_TYPE_MEMORY;
		out->mem.base = is_relative(operand) ? ZYDIS_REGISTER_RIP : operand.base;
		out->mem.index = operand.index;
		out->mem.scale = operand.scale;
		// With a positive one alone, Zydis would choose a form that does not extend the sign.
		out->mem.displacement = !out->mem.base && width_of(operand) < 2 ? INT32_MIN : example;
		out->mem.size = operand.size;
		request->prefixes |= prefixes[operand.segment];
	} else {
		out->type = ZYDIS_OPERAND_TYPE_IMMEDIATE;
		out->imm.s = example;
	}
}

static struct cal_shape encode(unsigned mnemonic, const struct cal_operand operands[static 2])
{
	ZydisEncoderRequest request = { .machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
					.mnemonic = mnemonic & ~(unsigned)CAL_LOCKED,
					.prefixes = mnemonic & CAL_LOCKED ? ZYDIS_ATTRIB_HAS_LOCK : 0 };
	add_operand(&request, operands[0]);
	add_operand(&request, operands[1]);
	struct cal_shape shape = { 0 };
	ZyanUSize length = sizeof(shape.bytes);
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	bool exists = ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, shape.bytes, &length)) &&
		      ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, shape.bytes, length, &decoded));
	assert(exists);

	shape.length = (uint8_t)length;
	for (size_t i = 0; i < request.operand_count; i++)
		if (request.operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
			shape.fields[i] = (struct field){ decoded.raw.disp.offset, decoded.raw.disp.size / 8 };
		else if (request.operands[i].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			shape.fields[i] = (struct field){ decoded.raw.imm->offset, decoded.raw.imm->size / 8 };
	return shape;
}

// A displacement comes before an immediate, and only the first operand can have one then: each store's excess is
// overwritten by the next, or lies past the end.
void cal_assemble(struct cal_assembler *code, unsigned mnemonic, struct cal_operand first, struct cal_operand second)
{
	static_assert((int)ZYDIS_MNEMONIC_MAX_VALUE < CAL_LOCKED && ZYDIS_REGISTER_MAX_VALUE < 1 << 9, "keys collide");
	const struct cal_operand operands[] = { first, second };
	struct cal_shapes *shapes = code->shapes;
	uint64_t key = mnemonic | key_of(first) << 12 | key_of(second) << 26 |
		       (memory_key_of(first) | memory_key_of(second)) << 40;
	uint64_t id = cal_map_get(&shapes->index, key);
	if (!id) {
		cal_array_push(&shapes->shapes, encode(mnemonic, operands));
		id = shapes->shapes.count;
		cal_map_set(&shapes->index, key, id);
	}
	const struct cal_shape *shape = &shapes->shapes.items[id - 1];
	uint8_t *bytes = cal_local(code, code->address);
	memcpy(bytes, shape->bytes, sizeof(shape->bytes));
	code->address += shape->length;
	for (size_t i = 0; i < CAL_COUNT(operands); i++) {
		uint64_t value = (uint64_t)operands[i].value - (is_relative(operands[i]) ? code->address : 0);
		if (shape->fields[i].size)
			memcpy(bytes + shape->fields[i].offset, &value, sizeof(value));
	}
}

void cal_emit_bytes(struct cal_assembler *code, const void *bytes, size_t size)
{
	memcpy(cal_local(code, code->address), bytes, size);
	code->address += size;
}

void cal_emit_padding(struct cal_assembler *code, size_t size)
{
	ZydisEncoderNopFill(cal_local(code, code->address), size);
	code->address += size;
}

uint64_t cal_emit_skip(struct cal_assembler *code, ZydisMnemonic mnemonic)
{
	cal_assemble(code, mnemonic, (struct cal_operand){ .kind = CAL_SHORT_TARGET_OPERAND }, CAL_NOTHING);
	return code->address;
}

void cal_land(struct cal_assembler *code, uint64_t skip)
{
	*cal_local(code, skip - 1) = (uint8_t)(code->address - skip);
}

void cal_emit_jump(struct cal_assembler *code, uint64_t target)
{
	if (cal_is_near(code->address, target)) {
		CAL_EMIT(code, JMP, cal_target(target));
		return;
	}
	CAL_EMIT(code, JMP, cal_nearby(0));
	cal_redirect(code, code->address, code->address);
	cal_emit_bytes(code, &target, sizeof(target));
}

uint64_t cal_emit_link(struct cal_assembler *code, ZydisMnemonic mnemonic)
{
	size_t opcode_size = mnemonic == ZYDIS_MNEMONIC_JMP || mnemonic == ZYDIS_MNEMONIC_CALL ? 1 : 2;
	size_t room = -(code->address + opcode_size) % FETCH_WINDOW;
	if (room && room < sizeof(int32_t))
		cal_emit_padding(code, room);
	cal_assemble(code, mnemonic, cal_target(code->address), CAL_NOTHING);
	return code->address;
}

void cal_redirect(const struct cal_assembler *code, uint64_t link, uint64_t target)
{
	typedef uint32_t unaligned __attribute__((aligned(1)));
	atomic_thread_fence(memory_order_release);
	*(volatile unaligned *)cal_local(code, link - sizeof(unaligned)) = (uint32_t)(target - link);
}

void cal_emit_flags_to_ax(struct cal_assembler *code)
{
	CAL_EMIT(code, LAHF);
	CAL_EMIT(code, SETO, CAL_REGISTER(AL));
}

void cal_emit_flags_from_ax(struct cal_assembler *code)
{
	CAL_EMIT(code, ADD, CAL_REGISTER(AL), cal_number(INT8_MAX));
	CAL_EMIT(code, SAHF);
}

uint64_t cal_flags_pack(uint64_t flags)
{
	return (flags & LOW_STATUS_FLAGS) << 8 | (flags >> OVERFLOW_BIT & 1);
}

uint64_t cal_flags_unpack(uint64_t flags, uint64_t ax)
{
	flags &= ~(uint64_t)(LOW_STATUS_FLAGS | 1 << OVERFLOW_BIT);
	return flags | (ax >> 8 & LOW_STATUS_FLAGS) | (ax & 1) << OVERFLOW_BIT;
}
