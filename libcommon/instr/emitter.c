#include "emitter.h"

struct cal_emitter cal_emitter_for(struct cal_cache *cache, uint64_t address)
{
	struct cal_zone *zone = cal_cache_zone_for(cache, address);
	return (struct cal_emitter){ cache, zone, &zone->code, cal_point_at(address) };
}

void cal_mark(struct cal_emitter *emitter)
{
	struct cal_zone *zone = emitter->zone;
	emitter->point.offset = (uint32_t)(emitter->code->address - zone->start);
	if (zone->points.count && zone->points.items[zone->points.count - 1].offset == emitter->point.offset)
		zone->points.count--;
	cal_array_push(&zone->points, emitter->point);
}

void cal_mark_afresh(struct cal_emitter *emitter, enum cal_point_kind kind, uint64_t address)
{
	emitter->point = (struct cal_point){ .address = address & CAL_ADDRESS_MASK,
					     .kind = kind & 7,
					     .is_counted = emitter->point.is_counted,
					     .spilled = CAL_NO_REGISTER,
					     .spills_to_mailbox = emitter->cache->layout->has_small_stacks,
					     .block = emitter->point.block };
	cal_mark(emitter);
}

static struct cal_operand spill_of(const struct cal_emitter *emitter, size_t index)
{
	if (emitter->point.spills_to_mailbox)
		return cal_in_slot(8, offsetof(struct cal_mailbox, spills) + index * sizeof(uint64_t));
	return cal_memory(8, CAL_RSP,
			  CAL_STACK_SPILL_OFFSET + 8 * ((int64_t)emitter->point.spill_depth - (int64_t)index));
}

void cal_spill(struct cal_emitter *emitter, unsigned number)
{
	CAL_EMIT(emitter->code, MOV, spill_of(emitter, 0), cal_whole_register(number));
	emitter->point.spilled = number & 0x1f;
	cal_mark(emitter);
}

void cal_spill_rax(struct cal_emitter *emitter)
{
	CAL_EMIT(emitter->code, MOV, spill_of(emitter, 1), CAL_REGISTER(RAX));
	emitter->point.has_spilled_rax = true;
	cal_mark(emitter);
}

void cal_unspill(struct cal_emitter *emitter)
{
	if (emitter->point.spilled != CAL_NO_REGISTER)
		CAL_EMIT(emitter->code, MOV, cal_whole_register(emitter->point.spilled), spill_of(emitter, 0));
	if (emitter->point.has_spilled_rax)
		CAL_EMIT(emitter->code, MOV, CAL_REGISTER(RAX), spill_of(emitter, 1));
	emitter->point.spilled = CAL_NO_REGISTER;
	emitter->point.has_spilled_rax = emitter->point.has_spilled_flags = false;
	cal_mark(emitter);
}

void cal_emit_count(struct cal_emitter *emitter, uint32_t counter, unsigned free_register)
{
	struct cal_operand memory = cal_in_slot(8, counter * sizeof(uint64_t));
	if (free_register == CAL_NO_REGISTER) {
		CAL_EMIT(emitter->code, INC, memory);
		return;
	}
	CAL_EMIT(emitter->code, MOV, cal_whole_register(free_register), memory);
	CAL_EMIT(emitter->code, LEA, cal_whole_register(free_register), cal_memory(8, free_register, 1));
	CAL_EMIT(emitter->code, MOV, memory, cal_whole_register(free_register));
}

void cal_count_block(struct cal_emitter *emitter, uint32_t counter, unsigned free_register)
{
	cal_emit_count(emitter, counter, free_register);
	emitter->point.is_counted = true;
	cal_mark(emitter);
}

uint32_t cal_emit_exit(struct cal_emitter *emitter, ZydisMnemonic mnemonic, enum cal_exit_kind kind,
		       struct cal_point point)
{
	return cal_cache_add_exit(emitter->cache, emitter->zone, kind, point, cal_emit_link(emitter->code, mnemonic));
}
