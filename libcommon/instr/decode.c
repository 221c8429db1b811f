#include "decode.h"

enum {
	GS_PREFIX = 0x65,
	REGISTER_MODE = 3,
	MOVE_TO_SEGMENT = 0x8e,
	GS_NUMBER = 5,
	POP_GS = 0xa9,
	BREAKPOINT_VECTOR = 3,
	LONGEST_FORM = 5
};

struct cal_form {
	struct cal_instruction instruction;
	uint8_t distance_offset; // of its target
	uint8_t distance_size;	 // 0 if it has none
};

// The minimal mode, which finds no operands, is twice as fast.
void cal_decoder_init(struct cal_decoder *decoder)
{
	ZydisDecoderInit(&decoder->zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder->zydis, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
}

void cal_decoder_release(struct cal_decoder *decoder)
{
	cal_map_release(&decoder->index);
	free(decoder->forms.items);
}

static bool uses_gs(const ZydisDecodedInstruction *decoded)
{
	for (size_t i = 0; i < decoded->raw.prefix_count; i++)
		if (decoded->raw.prefixes[i].value == GS_PREFIX)
			return true;
	return (decoded->mnemonic == ZYDIS_MNEMONIC_POP && decoded->opcode == POP_GS) ||
	       (decoded->mnemonic == ZYDIS_MNEMONIC_MOV && decoded->opcode == MOVE_TO_SEGMENT &&
		decoded->raw.modrm.reg == GS_NUMBER);
}

static enum cal_flow flow_of_transfer(const ZydisDecodedInstruction *decoded, enum cal_flow direct,
				      enum cal_flow indirect)
{
	bool is_far = decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM ? decoded->raw.modrm.reg & 1
								   : direct == CAL_RETURNS && decoded->opcode & 8;
	if (is_far || decoded->operand_width != 64 ||
	    (decoded->address_width != 64 && decoded->raw.disp.size && decoded->raw.sib.base == CAL_RBP))
		return CAL_UNSUPPORTED;
	return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM ? indirect : direct;
}

static enum cal_flow flow_of(const ZydisDecodedInstruction *decoded, const uint8_t *bytes)
{
	static const uint8_t mark[] = { 0x84, 0x02 }; // test %al, (%rdx)
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return flow_of_transfer(decoded, CAL_CALLS, CAL_CALLS_INDIRECTLY);
	case ZYDIS_MNEMONIC_JMP:
		return flow_of_transfer(decoded, CAL_JUMPS, CAL_JUMPS_INDIRECTLY);
	case ZYDIS_MNEMONIC_RET:
		return flow_of_transfer(decoded, CAL_RETURNS, CAL_RETURNS);
	case ZYDIS_MNEMONIC_JRCXZ:
	case ZYDIS_MNEMONIC_JECXZ:
	case ZYDIS_MNEMONIC_LOOP:
	case ZYDIS_MNEMONIC_LOOPE:
	case ZYDIS_MNEMONIC_LOOPNE:
		return CAL_BRANCHES_SHORT;
	case ZYDIS_MNEMONIC_SYSCALL:
		return CAL_CALLS_KERNEL;
	case ZYDIS_MNEMONIC_INT:
		return decoded->raw.imm->value.u == BREAKPOINT_VECTOR ? CAL_TRAPS : CAL_UNSUPPORTED;
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return CAL_TRAPS;
	case ZYDIS_MNEMONIC_TEST:
		return decoded->length == sizeof(mark) && !memcmp(bytes, mark, sizeof(mark)) ? CAL_MAY_MARK
											     : CAL_FLOWS_ON;
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_UIRET:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_ENCLU:
	case ZYDIS_MNEMONIC_XBEGIN:
	case ZYDIS_MNEMONIC_LGS:
	case ZYDIS_MNEMONIC_RDGSBASE:
	case ZYDIS_MNEMONIC_WRGSBASE:
		return CAL_UNSUPPORTED;
	default:
		if (!decoded->raw.imm->is_relative)
			return CAL_FLOWS_ON;
		return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ? CAL_BRANCHES : CAL_UNSUPPORTED;
	}
}

static enum cal_flag_use flag_use_of(ZydisMnemonic mnemonic)
{
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_NEG:
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_TEST:
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_OR:
	case ZYDIS_MNEMONIC_XOR:
	case ZYDIS_MNEMONIC_COMISS:
	case ZYDIS_MNEMONIC_COMISD:
	case ZYDIS_MNEMONIC_UCOMISS:
	case ZYDIS_MNEMONIC_UCOMISD:
		return CAL_REPLACES_FLAGS;
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_LEA:
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_NOP:
	case ZYDIS_MNEMONIC_ENDBR64:
	case ZYDIS_MNEMONIC_INC:
	case ZYDIS_MNEMONIC_DEC:
	case ZYDIS_MNEMONIC_SHL:
	case ZYDIS_MNEMONIC_SHR:
	case ZYDIS_MNEMONIC_SAR:
	case ZYDIS_MNEMONIC_IMUL:
		return CAL_IGNORES_FLAGS;
	default:
		return CAL_MAY_READ_FLAGS;
	}
}

// For an instruction that writes the register in its ModRM byte, from the other operand. A handler of a fault would see
// what we have left in the register, so the source must be no memory but the stack and the module's own data.
static unsigned loaded_register(const ZydisDecodedInstruction *decoded, bool is_relative)
{
	const ZydisDecodedInstructionRaw *raw = &decoded->raw;
	unsigned to = raw->modrm.reg | (unsigned)raw->rex.R << 3;
	bool has_index = decoded->attributes & ZYDIS_ATTRIB_HAS_SIB;
	unsigned base = (has_index ? raw->sib.base : raw->modrm.rm) | (unsigned)raw->rex.B << 3;
	unsigned index = has_index ? raw->sib.index | (unsigned)raw->rex.X << 3 : CAL_RSP;
	if (is_relative)
		return to;
	if (raw->modrm.mod == REGISTER_MODE) // ah is numbered like rsp
		return to != base && to + CAL_RSP != base ? to : CAL_NO_REGISTER;
	bool is_safe = decoded->mnemonic == ZYDIS_MNEMONIC_LEA || (base == CAL_RSP && index == CAL_RSP);
	return is_safe && to != base && to != index ? to : CAL_NO_REGISTER;
}

static unsigned replaced_register(const ZydisDecodedInstruction *decoded, bool is_relative)
{
	enum {
		POP = 0x58,
		STORE = 0x89,
		LOAD = 0x8b,
		LOAD_NUMBER = 0xb8
	};
	const ZydisDecodedInstructionRaw *raw = &decoded->raw;
	if (decoded->operand_width < 32)
		return CAL_NO_REGISTER;
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_LEA:
		return loaded_register(decoded, is_relative);
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_POP:
		break;
	default:
		return CAL_NO_REGISTER;
	}
	if (decoded->opcode == LOAD)
		return loaded_register(decoded, is_relative);
	if ((decoded->opcode & ~7) == POP || (decoded->opcode & ~7) == LOAD_NUMBER)
		return (decoded->opcode & 7U) | (unsigned)raw->rex.B << 3;
	bool is_copy = decoded->opcode == STORE && raw->modrm.mod == REGISTER_MODE &&
		       (raw->modrm.rm != raw->modrm.reg || raw->rex.B != raw->rex.R);
	return is_copy ? raw->modrm.rm | (unsigned)raw->rex.B << 3 : CAL_NO_REGISTER;
}

// Every prefix but REX has them inverted.
static void read_extensions(const ZydisDecodedInstruction *decoded, struct cal_instruction *out)
{
	const ZydisDecodedInstructionRaw *raw = &decoded->raw;
	switch (decoded->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		out->extends_base = !raw->vex.B;
		out->extends_index = !raw->vex.X;
		break;
	case ZYDIS_INSTRUCTION_ENCODING_EVEX:
		out->extends_base = !raw->evex.B;
		out->extends_index = !raw->evex.X;
		break;
	case ZYDIS_INSTRUCTION_ENCODING_XOP:
		out->extends_base = !raw->xop.B;
		out->extends_index = !raw->xop.X;
		break;
	default:
		out->extends_base = raw->rex.B;
		out->extends_index = raw->rex.X;
	}
}

static uint64_t key_of_form(uint64_t bytes, size_t size)
{
	return bytes << (64 - 8 * size) | size;
}

// No form begins with another, so the first that matches is the one.
static bool recall(const struct cal_decoder *decoder, const uint8_t *code, uint64_t address,
		   struct cal_instruction *out)
{
	uint64_t bytes = 0;
	uint64_t id = 0;
	memcpy(&bytes, code, sizeof(bytes));
	for (size_t size = 1; size <= LONGEST_FORM && !id; size++)
		id = cal_map_get(&decoder->index, key_of_form(bytes, size));
	if (!id)
		return false;
	const struct cal_form *form = &decoder->forms.items[id - 1];
	*out = form->instruction;
	out->address = address;
	out->bytes = code;
	int32_t distance = 0;
	memcpy(&distance, code + form->distance_offset, sizeof(distance));
	if (form->distance_size)
		out->target = address + out->length +
			      (uint64_t)(int64_t)(form->distance_size == 1 ? (int8_t)distance : distance);
	return true;
}

// In other encodings, and in traps and returns, the numbers matter.
static void remember(struct cal_decoder *decoder, const ZydisDecodedInstruction *decoded,
		     const struct cal_instruction *instruction)
{
	const ZydisDecodedInstructionRaw *raw = &decoded->raw;
	size_t size = raw->disp.size ? raw->disp.offset : raw->imm->size ? raw->imm->offset : decoded->length;
	struct cal_form form = { .instruction = *instruction };
	if (instruction->displacement_offset || raw->imm->is_relative) {
		form.distance_offset = (uint8_t)size;
		form.distance_size = (uint8_t)((raw->disp.size ?: raw->imm->size) / 8);
	}
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || size > LONGEST_FORM || form.distance_size == 2 ||
	    (instruction->flow >= CAL_RETURNS && raw->imm->size))
		return;
	uint64_t bytes = 0;
	memcpy(&bytes, instruction->bytes, size);
	cal_array_push(&decoder->forms, form);
	cal_map_set(&decoder->index, key_of_form(bytes, size), decoder->forms.count);
}

bool cal_decode(struct cal_decoder *decoder, struct cal_bytes code, uint64_t address, struct cal_instruction *out)
{
	if (code.size >= ZYDIS_MAX_INSTRUCTION_LENGTH && recall(decoder, code.data, address, out))
		return true;
	ZydisDecodedInstruction decoded;
	*out = (struct cal_instruction){
		.address = address, .bytes = code.data, .flow = CAL_UNSUPPORTED, .replaced_register = CAL_NO_REGISTER
	};
	ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder->zydis, NULL, code.data, code.size, &decoded);
	if (ZYAN_FAILED(status))
		return status != ZYDIS_STATUS_NO_MORE_DATA;
	bool is_relative = decoded.raw.disp.size && decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM &&
			   !decoded.raw.modrm.mod && decoded.raw.modrm.rm == CAL_RBP;
	enum cal_flow flow = flow_of(&decoded, code.data);
	if (flow == CAL_UNSUPPORTED || uses_gs(&decoded) || (is_relative && decoded.address_width != 64))
		return true;

	out->flow = (uint8_t)flow;
	out->mnemonic = (uint16_t)decoded.mnemonic;
	out->length = decoded.length;
	out->flag_use = (uint8_t)flag_use_of(decoded.mnemonic);
	unsigned replaced = replaced_register(&decoded, is_relative);
	// A signal handler may unwind the stack by either of these two.
	out->replaced_register = (uint8_t)(replaced == CAL_RSP || replaced == CAL_RBP ? CAL_NO_REGISTER : replaced);
	if (is_relative) {
		out->target = address + decoded.length + (uint64_t)decoded.raw.disp.value;
		out->displacement_offset = decoded.raw.disp.offset;
		read_extensions(&decoded, out);
	} else if (decoded.raw.imm->is_relative || flow == CAL_RETURNS) {
		out->target = decoded.raw.imm->value.u + (flow == CAL_RETURNS ? 0 : address + decoded.length);
	}
	remember(decoder, &decoded, out);
	return true;
}

static size_t decode_operands(const struct cal_instruction *instruction,
			      ZydisDecodedOperand operands[static ZYDIS_MAX_OPERAND_COUNT])
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderDecodeFull(&decoder, instruction->bytes, instruction->length, &decoded, operands);
	return decoded.operand_count;
}

struct cal_operand cal_branch_operand(const struct cal_instruction *instruction)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	decode_operands(instruction, operands);
	if (operands->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return (struct cal_operand){ .kind = CAL_REGISTER_OPERAND, .base = (uint16_t)operands->reg.value };
	struct cal_operand memory = cal_memory(8, CAL_NO_REGISTER, (int64_t)instruction->target);
	memory.segment = operands->mem.segment == ZYDIS_REGISTER_FS ? CAL_FS : CAL_FLAT;
	if (!instruction->displacement_offset) {
		memory.base = (uint16_t)operands->mem.base;
		memory.index = (uint16_t)operands->mem.index;
		memory.scale = memory.index ? operands->mem.scale : 0;
		memory.value = operands->mem.disp.value;
	}
	return memory;
}

// No instruction with a memory operand uses all of these.
unsigned cal_spare_base(const struct cal_instruction *instruction)
{
	static const unsigned candidates[] = { CAL_RSI, CAL_RDI, CAL_RBX, CAL_RBP };
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint32_t used = 0;
	for (size_t i = decode_operands(instruction, operands); i--;) {
		if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER)
			continue;
		unsigned number = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value) -
				  ZYDIS_REGISTER_RAX;
		used |= number < CAL_NO_REGISTER ? 1U << number : 0;
	}
	unsigned extension = instruction->extends_base ? CAL_R8 : 0;
	size_t choice = 0;
	while (choice + 1 < CAL_COUNT(candidates) && used >> (candidates[choice] + extension) & 1)
		choice++;
	return candidates[choice] + extension;
}
