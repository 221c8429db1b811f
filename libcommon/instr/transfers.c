#include "transfers.h"

static int32_t high_bits(uint64_t address)
{
	return (int32_t)(uint32_t)(address >> 16);
}

static void set_pushed(struct cal_emitter *emitter, unsigned words, unsigned spill_depth)
{
	emitter->point.pushed = words & 3;
	emitter->point.spill_depth = spill_depth & 3;
	cal_mark(emitter);
}

// The two stores are the two pieces that a return loads.
static void push_return_address(struct cal_emitter *emitter, const struct cal_instruction *call)
{
	uint64_t address = call->address + call->length;
	CAL_EMIT(emitter->code, PUSH, cal_number(address <= INT32_MAX ? (int64_t)address : (uint16_t)address));
	set_pushed(emitter, 1, 1);
	if (address > INT32_MAX)
		CAL_EMIT(emitter->code, MOV, cal_memory(4, CAL_RSP, 2), cal_number(high_bits(address)));
}

void cal_emit_call(struct cal_emitter *emitter, const struct cal_instruction *call)
{
	push_return_address(emitter, call);
	struct cal_point called = cal_point_at(call->target);
	called.block = emitter->point.block;
	called.pushed = 1;
	cal_emit_exit(emitter, ZYDIS_MNEMONIC_CALL, CAL_EXIT_CALL, called);
}

void cal_emit_indirect(struct cal_emitter *emitter, const struct cal_instruction *branch, struct cal_site site)
{
	struct cal_cache *cache = emitter->cache;
	size_t id = cache->sites.count;
	cal_array_push(&cache->sites, site);
	cache->tables->arcs[id + CAL_TABLE_SIZE - 1] = cache->dispatch_stub;

	cal_spill(emitter, CAL_RCX);
	cal_spill_rax(emitter);
	struct cal_operand target = cal_branch_operand(branch);
	if (target.kind != CAL_REGISTER_OPERAND || target.base != ZYDIS_REGISTER_RAX)
		CAL_EMIT(emitter->code, MOV, CAL_REGISTER(RAX), target);
	CAL_EMIT(emitter->code, MOVZX, CAL_REGISTER(ECX), CAL_REGISTER(AX));
	CAL_EMIT(emitter->code, MOV, CAL_MAILBOX(site), cal_number((int64_t)id));
	struct cal_operand entry = cal_indexed(CAL_TABLE(arcs[0]), CAL_RCX, sizeof(uint64_t));
	entry.value += (int64_t)(id * sizeof(uint64_t));
	if (site.is_call)
		push_return_address(emitter, branch);
	cal_assemble(emitter->code, branch->mnemonic, entry, CAL_NOTHING);
}

// The arguments that it pops are dead, so the return address can move up over them.
static void pop_arguments(struct cal_emitter *emitter, int64_t size)
{
	cal_spill(emitter, CAL_RCX);
	CAL_EMIT(emitter->code, MOV, CAL_REGISTER(RCX), cal_memory(8, CAL_RSP, 0));
	CAL_EMIT(emitter->code, MOV, cal_memory(8, CAL_RSP, size), CAL_REGISTER(RCX));
	cal_unspill(emitter);
	CAL_EMIT(emitter->code, LEA, CAL_REGISTER(RSP), cal_memory(8, CAL_RSP, size));
	cal_mark_afresh(emitter, CAL_POINT_RETURNED, 0);
}

void cal_emit_return(struct cal_emitter *emitter, const struct cal_instruction *instruction, uint32_t counter)
{
	unsigned has_popped = instruction->target != 0;
	if (has_popped)
		pop_arguments(emitter, (int64_t)instruction->target);
	set_pushed(emitter, has_popped, 1);
	cal_spill(emitter, CAL_RCX);
	if (counter)
		cal_count_block(emitter, counter, CAL_RCX);
	CAL_EMIT(emitter->code, MOVZX, CAL_REGISTER(ECX), cal_memory(2, CAL_RSP, 0));
	CAL_EMIT(emitter->code, PUSH, cal_indexed(CAL_TABLE(returns[0]), CAL_RCX, sizeof(uint64_t)));
	emitter->point.kind = CAL_POINT_RETURNED; // there is no way back: an unwinder may need the word that has gone
	set_pushed(emitter, 2, 2);
	CAL_EMIT(emitter->code, RET, cal_number(sizeof(uint64_t)));
}

// Passes if rcx is 0.
static void emit_guard(struct cal_emitter *emitter, struct cal_entrance *entrance)
{
	uint64_t passes = cal_emit_skip(emitter->code, ZYDIS_MNEMONIC_JRCXZ);
	entrance->guard.successor = *entrance->guard.table_entry;
	cal_emit_jump(emitter->code, entrance->guard.successor);
	cal_land(emitter->code, passes);
	entrance->guard.branch = cal_local(emitter->code, passes - 1);
}

static void emit_return_entrance(struct cal_emitter *emitter, struct cal_entrance *entrance,
				 const struct cal_head *head)
{
	uint64_t address = head->key;
	entrance->guard.table_entry = &emitter->cache->tables->returns[(uint16_t)address];
	cal_mark_afresh(emitter, CAL_POINT_RETURNED, address);
	emitter->point.spilled = CAL_RCX;
	cal_mark(emitter);
	CAL_EMIT(emitter->code, MOV, CAL_REGISTER(ECX), cal_memory(4, CAL_RSP, -6));
	CAL_EMIT(emitter->code, LEA, CAL_REGISTER(ECX), cal_memory(8, CAL_RCX, -(int64_t)high_bits(address)));
	emit_guard(emitter, entrance);
	if (entrance->kind == CAL_BY_STRAY_RETURN && head->is_counted) {
		cal_emit_count(
			emitter,
			cal_cache_add_counter(emitter->cache, (struct cal_counter){ .target_place = head->place }),
			CAL_RCX);
		emitter->point.kind = CAL_POINT_AT;
		cal_mark(emitter);
	}
	cal_unspill(emitter);
}

static void emit_site_entrance(struct cal_emitter *emitter, struct cal_entrance *entrance, const struct cal_head *head)
{
	struct cal_cache *cache = emitter->cache;
	struct cal_site site = cache->sites.items[entrance->site];
	entrance->guard.table_entry = &cache->tables->arcs[entrance->site + (uint16_t)head->key];
	cal_mark_afresh(emitter, CAL_POINT_DISPATCHED, head->key);
	emitter->point.spilled = CAL_RCX;
	emitter->point.has_spilled_rax = true;
	cal_mark(emitter);
	if (head->key <= INT32_MAX) {
		CAL_EMIT(emitter->code, LEA, CAL_REGISTER(RCX), cal_memory(8, CAL_RAX, -(int64_t)head->key));
	} else {
		CAL_EMIT(emitter->code, MOV, CAL_REGISTER(RCX), cal_number(-(int64_t)head->key));
		CAL_EMIT(emitter->code, LEA, CAL_REGISTER(RCX), cal_indexed(cal_memory(8, CAL_RCX, 0), CAL_RAX, 1));
	}
	emit_guard(emitter, entrance);
	if (site.is_counted || head->is_counted) {
		struct cal_counter arc = { .site = entrance->site, .target_place = head->place };
		cal_emit_count(emitter, cal_cache_add_counter(cache, arc), CAL_RCX);
	}
	emitter->point.kind = CAL_POINT_AT;
	set_pushed(emitter, site.is_call, site.is_call ? 2 : 0);
	cal_unspill(emitter);
}

void cal_emit_entrance(struct cal_emitter *emitter, struct cal_entrance *entrance, const struct cal_head *head)
{
	entrance->guard.address = emitter->code->address;
	if (entrance->kind == CAL_BY_RETURN || entrance->kind == CAL_BY_STRAY_RETURN)
		emit_return_entrance(emitter, entrance, head);
	else if (entrance->kind == CAL_BY_SITE)
		emit_site_entrance(emitter, entrance, head);

	if (entrance->kind == CAL_BY_CALL ||
	    (entrance->kind == CAL_BY_SITE && emitter->cache->sites.items[entrance->site].is_call)) {
		entrance->call_address = emitter->code->address;
		cal_mark_afresh(emitter, CAL_POINT_AT, head->key);
		set_pushed(emitter, 1, 0);
		CAL_EMIT(emitter->code, LEA, CAL_REGISTER(RSP), cal_memory(8, CAL_RSP, sizeof(uint64_t)));
	}
	cal_mark_afresh(emitter, CAL_POINT_AT, head->key);
}

void cal_entrance_open(struct cal_cache *cache, const struct cal_entrance *entrance, uint32_t run)
{
	if (entrance->guard.table_entry)
		cal_cache_add_guard(cache, run, entrance->guard);
}
