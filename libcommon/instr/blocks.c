#include "blocks.h"

enum {
	OTHER_OPERAND = 0x38, // in a ModRM byte
	WITH_LONG_OFFSET = 0x80,
	ONLY_OFFSET = 0x25 // as a SIB byte
};

static bool are_flags_dead(const struct cal_instruction *instructions, size_t count)
{
	size_t at = 0;
	while (at < count && instructions[at].flag_use == CAL_IGNORES_FLAGS)
		at++;
	return at < count && instructions[at].flag_use == CAL_REPLACES_FLAGS;
}

// Compares `size` bytes of the code with what they were.
static void compare(struct cal_emitter *emitter, uint64_t address, const uint8_t *bytes, uint8_t size)
{
	struct cal_assembler *literals = &emitter->zone->literals;
	struct cal_operand value = size == 8 ? CAL_REGISTER(RAX) : size == 4 ? CAL_REGISTER(EAX) : CAL_REGISTER(AL);
	struct cal_operand literal = cal_nearby(literals->address);
	literal.size = size;
	cal_emit_bytes(literals, bytes, size);
	CAL_EMIT(emitter->code, MOV, value, cal_memory(size, CAL_NO_REGISTER, (int64_t)address));
	CAL_EMIT(emitter->code, CMP, value, literal);
}

// Nothing tells of a write to code, so the block compares itself with the original each time it runs.
static void check_and_count(struct cal_emitter *emitter, const struct cal_block_code *block)
{
	const struct cal_instruction *first = block->instructions;
	size_t size = first[block->count - 1].address + first[block->count - 1].length - first->address;
	cal_spill_rax(emitter);
	cal_emit_flags_to_ax(emitter->code);
	CAL_EMIT(emitter->code, MOV, CAL_MAILBOX(spilled_flags), CAL_REGISTER(RAX));
	emitter->point.has_spilled_flags = true;
	cal_mark(emitter);
	uint64_t stale =
		cal_cache_stub(emitter->cache, cal_cache_add_exit(emitter->cache, emitter->zone, CAL_EXIT_STALE,
								  emitter->point, emitter->code->address));
	uint8_t step = size >= 8 ? 8 : size >= 4 ? 4 : 1;
	for (size_t at = 0; at < size; at += step) {
		size_t offset = CAL_MIN(at, size - step);
		compare(emitter, first->address + offset, first->bytes + offset, step);
		CAL_EMIT(emitter->code, JNZ, cal_target(stale));
	}
	if (block->counter)
		cal_count_block(emitter, block->counter, CAL_NO_REGISTER);
	if (!are_flags_dead(first, block->count)) {
		CAL_EMIT(emitter->code, MOV, CAL_REGISTER(RAX), CAL_MAILBOX(spilled_flags));
		cal_emit_flags_from_ax(emitter->code);
	}
	cal_unspill(emitter);
}

// The counter goes where it costs least: before an instruction that replaces the flags, or else a register. Returns
// that instruction's index, or the number of instructions if there is none.
static size_t place_counter(const struct cal_block_code *block)
{
	size_t best = block->count;
	for (size_t i = 0; i < block->count; i++) {
		if (block->instructions[i].flag_use == CAL_REPLACES_FLAGS)
			return i;
		if (best == block->count && block->instructions[i].replaced_register != CAL_NO_REGISTER)
			best = i;
	}
	return best;
}

static void count_at_start(struct cal_emitter *emitter, const struct cal_block_code *block)
{
	if (are_flags_dead(block->instructions, block->known_count)) {
		cal_count_block(emitter, block->counter, CAL_NO_REGISTER);
		return;
	}
	const struct cal_instruction *last = block->count ? &block->instructions[block->count - 1] : NULL;
	if (last && last->flow == CAL_RETURNS && !last->target)
		return;
	cal_spill(emitter, CAL_RCX);
	cal_count_block(emitter, block->counter, CAL_RCX);
	cal_unspill(emitter);
}

// With `address_byte`, the operand gets that SIB byte.
static void copy_with_operand(struct cal_assembler *code, const struct cal_instruction *instruction,
			      uint8_t mode_and_base, uint8_t address_byte, uint32_t offset)
{
	size_t head = instruction->displacement_offset - 1U;
	size_t tail = instruction->displacement_offset + sizeof(offset);
	cal_emit_bytes(code, instruction->bytes, head);
	cal_emit_bytes(
		code,
		(uint8_t[]){ (uint8_t)((instruction->bytes[head] & OTHER_OPERAND) | mode_and_base), address_byte },
		address_byte ? 2 : 1);
	cal_emit_bytes(code, &offset, sizeof(offset));
	cal_emit_bytes(code, instruction->bytes + tail, instruction->length - tail);
}

// The instruction may move the stack pointer, so the register waits in the mailbox.
static void copy_through_register(struct cal_emitter *emitter, const struct cal_instruction *instruction)
{
	unsigned base = cal_spare_base(instruction);
	emitter->point.spills_to_mailbox = true;
	cal_spill(emitter, base);
	CAL_EMIT(emitter->code, MOV, cal_whole_register(base), cal_number((int64_t)instruction->target));
	copy_with_operand(emitter->code, instruction, (uint8_t)(WITH_LONG_OFFSET | (base & 7)), 0, 0);
	emitter->point.address = (instruction->address + instruction->length) & CAL_ADDRESS_MASK;
	cal_mark(emitter);
	cal_unspill(emitter);
}

static void copy(struct cal_emitter *emitter, const struct cal_instruction *instruction)
{
	struct cal_assembler *code = emitter->code;
	bool is_plain = !instruction->displacement_offset || cal_is_near(code->address, instruction->target);
	if (!is_plain || emitter->point.kind != CAL_POINT_COPY)
		cal_mark_afresh(emitter, is_plain ? CAL_POINT_COPY : CAL_POINT_BEFORE, instruction->address);
	if (!instruction->displacement_offset)
		cal_emit_bytes(code, instruction->bytes, instruction->length);
	else if (is_plain)
		copy_with_operand(code, instruction, CAL_RBP, 0,
				  (uint32_t)(instruction->target - code->address - instruction->length));
	else if (instruction->target <= INT32_MAX && !instruction->extends_index &&
		 instruction->length < ZYDIS_MAX_INSTRUCTION_LENGTH)
		copy_with_operand(code, instruction, CAL_RSP, ONLY_OFFSET, (uint32_t)instruction->target);
	else
		copy_through_register(emitter, instruction);
}

void cal_emit_block(struct cal_emitter *emitter, const struct cal_block_code *block)
{
	uint64_t address = emitter->point.address;
	bool is_checked = block->is_writable && block->count;
	size_t counted_before = block->counter && !is_checked ? place_counter(block) : SIZE_MAX;
	if (is_checked)
		check_and_count(emitter, block);
	else if (counted_before == block->count)
		count_at_start(emitter, block);
	for (size_t i = 0; i < block->copied; i++) {
		const struct cal_instruction *instruction = &block->instructions[i];
		if (i == counted_before) {
			cal_mark_afresh(emitter, CAL_POINT_BEFORE, address);
			cal_count_block(emitter, block->counter, instruction->replaced_register);
		}
		copy(emitter, instruction);
		address += instruction->length;
	}
	cal_mark_afresh(emitter, CAL_POINT_BEFORE, address);
}
