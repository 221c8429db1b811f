#include "translate.h"

#include "blocks.h"

enum {
	MAX_INSTRUCTIONS = 128,
	ALIGNMENT = 16
};

struct translation {
	struct cal_cache *cache;
	const struct cal_source_code *source;
	struct cal_emitter emitter;
	struct cal_instruction instructions[MAX_INSTRUCTIONS];
	size_t count;
	uint64_t end;
	struct cal_entrance entrances[MAX_INSTRUCTIONS + 1];
	size_t entrance_count;
};

static bool is_call(enum cal_flow flow)
{
	return flow == CAL_CALLS || flow == CAL_CALLS_INDIRECTLY;
}

static uint64_t place_of(const struct translation *translation, uint64_t address)
{
	return translation->source->place + (address - translation->source->address);
}

static bool is_in_mapping(const struct translation *translation, uint64_t address)
{
	return address >= translation->source->mapping.start && address < translation->source->mapping.end;
}

// The processor predicts a return only to the entrance that follows the call, so a call is translated only once.
static const struct cal_head *shared_call(const struct translation *translation, const struct cal_instruction *call)
{
	bool can_share = is_call(call->flow) && !translation->source->is_writable &&
			 (call->flow != CAL_CALLS || is_in_mapping(translation, call->target));
	return can_share ? cal_cache_head(translation->cache, call->address | CAL_CALL_KEY) : NULL;
}

// It goes straight on, past calls and conditional branches, until it meets what is translated already.
static void decode_run(struct translation *translation)
{
	const struct cal_source_code *source = translation->source;
	for (translation->end = source->address; translation->count < MAX_INSTRUCTIONS;) {
		struct cal_instruction *instruction = &translation->instructions[translation->count];
		size_t done = translation->end - source->address;
		struct cal_bytes rest = { source->bytes.data + done, source->bytes.size - done };
		if ((done && cal_cache_head(translation->cache, translation->end)) ||
		    !cal_decode(&translation->cache->decoder, rest, translation->end, instruction))
			return;
		if (cal_has_target(instruction->flow) && instruction->target > CAL_ADDRESS_MASK)
			instruction->flow = CAL_UNSUPPORTED;
		if (instruction->flow == CAL_UNSUPPORTED) // it gets a run of its own
			return;
		if (instruction->flow == CAL_MAY_MARK && !translation->cache->has_regions)
			instruction->flow = CAL_FLOWS_ON;
		translation->count++;
		translation->end += instruction->length;
		bool may_change_run = source->is_writable && instruction->displacement_offset &&
				      instruction->mnemonic != ZYDIS_MNEMONIC_LEA &&
				      instruction->target - translation->end < CAL_MAX_RUN_SIZE;
		if (instruction->flow >= CAL_JUMPS || may_change_run || shared_call(translation, instruction))
			return;
	}
}

static void find_heads(struct translation *translation)
{
	struct cal_instruction *instructions = translation->instructions;
	for (size_t i = 0; i < translation->count; i++) {
		if (!cal_has_target(instructions[i].flow))
			continue;
		size_t below = cal_count_at_or_below(instructions, translation->count, sizeof(*instructions),
						     instructions[i].target);
		if (below > 1 && instructions[below - 1].address == instructions[i].target)
			instructions[below - 1].is_head = true;
	}
}

static struct cal_head head_at(const struct translation *translation, uint64_t address)
{
	return (struct cal_head){ .key = address,
				  .place = place_of(translation, address),
				  .entrance = translation->emitter.code->address,
				  .is_counted = translation->source->is_counted };
}

static struct cal_entrance *add_entrance(struct translation *translation, struct cal_entrance model, uint64_t address)
{
	struct cal_entrance *entrance = &translation->entrances[translation->entrance_count++];
	struct cal_head head = head_at(translation, address);
	*entrance = model;
	cal_emit_entrance(&translation->emitter, entrance, &head);
	return entrance;
}

static void emit_direct(struct cal_emitter *emitter, ZydisMnemonic mnemonic, uint64_t target)
{
	struct cal_point taken = cal_point_at(target);
	taken.block = emitter->point.block;
	cal_emit_exit(emitter, mnemonic, CAL_EXIT_JUMP, taken);
}

static void emit_short_branch(struct cal_emitter *emitter, const struct cal_instruction *branch)
{
	uint32_t block = emitter->point.block;
	cal_emit_bytes(emitter->code, branch->bytes, branch->length);
	uint64_t taken = emitter->code->address;
	emitter->point.block = block + 1;
	emitter->point.is_counted = false;
	cal_mark_afresh(emitter, CAL_POINT_BEFORE, branch->address + branch->length);
	uint64_t not_taken = cal_emit_skip(emitter->code, ZYDIS_MNEMONIC_JMP);

	cal_land(emitter->code, taken);
	emitter->point.block = block;
	cal_mark_afresh(emitter, CAL_POINT_AT, branch->target);
	emit_direct(emitter, ZYDIS_MNEMONIC_JMP, branch->target);
	cal_land(emitter->code, not_taken);
}

// The instruction replaces rcx and r11, so they are free before it.
static void emit_system_call(struct cal_emitter *emitter, uint64_t next)
{
	struct cal_assembler *code = emitter->code;
	CAL_EMIT(code, MOVZX, CAL_REGISTER(ECX), CAL_REGISTER(AX));
	struct cal_operand filter = CAL_TABLE(call_filters[0]);
	filter.base = ZYDIS_REGISTER_RCX;
	CAL_EMIT(code, MOVZX, CAL_REGISTER(ECX), filter);
	uint64_t passes = cal_emit_skip(code, ZYDIS_MNEMONIC_JRCXZ);
	CAL_EMIT(code, LEA, CAL_REGISTER(R11), cal_nearby(0));
	uint64_t way_on = code->address;
	cal_emit_exit(emitter, ZYDIS_MNEMONIC_JMP, CAL_EXIT_SYSTEM_CALL, emitter->point);
	cal_land(code, passes);
	cal_redirect(code, way_on, code->address);
	CAL_EMIT(code, SYSCALL);
	cal_mark_afresh(emitter, CAL_POINT_AT, next);
	CAL_EMIT(code, MOV, CAL_REGISTER(RCX), cal_number((int64_t)next));
}

// A call may end several blocks, but a jump only its own.
static struct cal_site site_of(const struct translation *translation, const struct cal_instruction *branch)
{
	bool is_counted = translation->source->is_counted;
	return (struct cal_site){ .place = place_of(translation, branch->address),
				  .block = is_counted && !is_call(branch->flow) ? translation->emitter.point.block : 0,
				  .is_call = is_call(branch->flow),
				  .is_counted = is_counted };
}

// Returns whether the code goes on after it.
static bool emit_call(struct translation *translation, const struct cal_instruction *call)
{
	struct cal_emitter *emitter = &translation->emitter;
	if (shared_call(translation, call)) {
		cal_emit_exit(emitter, ZYDIS_MNEMONIC_JMP, CAL_EXIT_TO_CALL, emitter->point);
		return false;
	}
	if (!translation->source->is_writable)
		cal_cache_add_head(translation->cache, head_at(translation, call->address | CAL_CALL_KEY));
	if (call->flow == CAL_CALLS)
		cal_emit_call(emitter, call);
	else
		cal_emit_indirect(emitter, call, site_of(translation, call));
	add_entrance(translation, (struct cal_entrance){ .kind = CAL_BY_RETURN }, call->address + call->length);
	return true;
}

// Likewise.
static bool emit_ending(struct translation *translation, const struct cal_instruction *last)
{
	struct cal_emitter *emitter = &translation->emitter;
	switch (last->flow) {
	case CAL_BRANCHES:
	case CAL_JUMPS:
		emit_direct(emitter, last->mnemonic, last->target);
		return last->flow == CAL_BRANCHES;
	case CAL_BRANCHES_SHORT:
		emit_short_branch(emitter, last);
		return true;
	case CAL_CALLS:
	case CAL_CALLS_INDIRECTLY:
		return emit_call(translation, last);
	case CAL_JUMPS_INDIRECTLY:
		cal_emit_indirect(emitter, last, site_of(translation, last));
		return false;
	case CAL_RETURNS:
		cal_emit_return(
			emitter, last,
			emitter->point.is_counted ? 0 : translation->cache->blocks.items[emitter->point.block].counter);
		return false;
	case CAL_CALLS_KERNEL:
		emit_system_call(emitter, last->address + last->length);
		return true;
	case CAL_MAY_MARK:
		cal_mark_afresh(emitter, CAL_POINT_MARKED, last->address + last->length);
		cal_emit_exit(emitter, ZYDIS_MNEMONIC_JMP, CAL_EXIT_MARK, emitter->point);
		return false;
	default:
		return true;
	}
}

// A call from a module that is left out to one that is not counts all the same.
static void emit_body(struct translation *translation, size_t first, size_t count)
{
	struct cal_cache *cache = translation->cache;
	const struct cal_instruction *instructions = translation->instructions + first;
	uint64_t address = first < translation->count ? instructions->address : translation->end;
	enum cal_flow flow = count ? instructions[count - 1].flow : CAL_FLOWS_ON;
	struct cal_block block = { .address = address,
				   .place = place_of(translation, address),
				   .target_place = cal_has_target(flow)
							   ? place_of(translation, instructions[count - 1].target)
							   : 0,
				   .lengths = (uint32_t)cache->lengths.count,
				   .instruction_count = (uint8_t)count,
				   .flow = flow & 0x7f };
	for (size_t i = 0; i < count; i++) {
		cal_array_push(&cache->lengths, instructions[i].length);
		block.size += instructions[i].length;
	}
	uint32_t id = (uint32_t)cache->blocks.count;
	block.is_counted = translation->source->is_counted ||
			   (flow == CAL_CALLS && !is_in_mapping(translation, instructions[count - 1].target));
	if (block.is_counted && flow != CAL_JUMPS_INDIRECTLY)
		block.counter = cal_cache_add_counter(cache, (struct cal_counter){ .block = id });
	cal_array_push(&cache->blocks, block);

	translation->emitter.point = (struct cal_point){ .block = id };
	cal_mark_afresh(&translation->emitter, CAL_POINT_BEFORE, address);
	bool copies_last = flow == CAL_FLOWS_ON || flow >= CAL_TRAPS;
	cal_emit_block(&translation->emitter,
		       &(struct cal_block_code){
			       .instructions = instructions,
			       .count = count,
			       .copied = count - !copies_last,
			       .known_count = translation->source->is_writable ? count : translation->count - first,
			       .counter = block.counter,
			       .is_writable = translation->source->is_writable });
}

static void emit_run(struct translation *translation)
{
	struct cal_instruction *instructions = translation->instructions;
	bool goes_on = true;
	for (size_t first = 0, end = 0; first < translation->count; first = end) {
		if (instructions[first].is_head)
			cal_cache_add_head(translation->cache, head_at(translation, instructions[first].address));
		for (end = first + 1;
		     end < translation->count && !instructions[end].is_head && !instructions[end - 1].flow;)
			end++;
		emit_body(translation, first, end - first);
		goes_on = emit_ending(translation, &instructions[end - 1]);
		enum cal_flow flow = instructions[end - 1].flow;
		if (end < translation->count)
			instructions[end].is_head |= is_call(flow);
		if (cal_is_conditional(flow) && (end == translation->count || instructions[end].is_head))
			emit_body(translation, end, 0);
	}
	if (goes_on)
		cal_emit_exit(&translation->emitter, ZYDIS_MNEMONIC_JMP,
			      translation->count ? CAL_EXIT_JUMP : CAL_EXIT_UNSUPPORTED,
			      cal_point_at(translation->end));
}

static void connect_exit(struct cal_cache *cache, uint32_t id)
{
	const struct cal_exit_branch *exit = &cache->exits.items[id];
	const struct cal_head *head = NULL;
	if (exit->kind == CAL_EXIT_JUMP || exit->kind == CAL_EXIT_CALL || exit->kind == CAL_EXIT_TO_CALL)
		head = cal_cache_head(cache, exit->point.address | (exit->kind == CAL_EXIT_TO_CALL ? CAL_CALL_KEY : 0));
	uint64_t entrance = !head ? 0 : exit->kind == CAL_EXIT_CALL ? head->call_entrance : head->entrance;
	if (entrance)
		cal_cache_link(cache, id, head, entrance);
	else
		cal_cache_close(cache, id);
}

struct cal_head *cal_translate(struct cal_cache *cache, const struct cal_source_code *source,
			       struct cal_entrance *entrance)
{
	struct translation translation; // too large to zero each time
	translation.cache = cache;
	translation.source = source;
	translation.emitter = cal_emitter_for(cache, source->address);
	translation.count = translation.entrance_count = 0;
	decode_run(&translation);
	if (!translation.count && source->bytes.size < ZYDIS_MAX_INSTRUCTION_LENGTH &&
	    !cal_decode(&cache->decoder, source->bytes, source->address, translation.instructions))
		return NULL;
	find_heads(&translation);

	size_t first_exit = cache->exits.count;
	translation.emitter.code->address += -translation.emitter.code->address % ALIGNMENT;
	cal_cache_add_run(cache, (struct cal_range){ source->address, CAL_MAX(translation.end, source->address + 1) });
	*entrance = *add_entrance(&translation, *entrance, source->address);
	cal_cache_add_head(cache, head_at(&translation, source->address))->call_entrance = entrance->call_address;
	emit_run(&translation);
	for (size_t id = first_exit; id < cache->exits.count; id++)
		if (cache->exits.items[id].kind != CAL_EXIT_STALE) // a check goes straight to its stub
			connect_exit(cache, (uint32_t)id);
	struct cal_head *head = cal_cache_head(cache, source->address);
	for (size_t i = 0; i < translation.entrance_count; i++)
		cal_entrance_open(cache, &translation.entrances[i], head->run);
	return head;
}

void cal_add_entrance(struct cal_cache *cache, struct cal_head *head, struct cal_entrance *entrance)
{
	if (entrance->kind == CAL_BY_JUMP || (entrance->kind == CAL_BY_CALL && head->call_entrance))
		return;
	struct cal_emitter emitter = cal_emitter_for(cache, head->key);
	cal_emit_entrance(&emitter, entrance, head);
	CAL_EMIT(emitter.code, JMP, cal_target(head->entrance));
	head->call_entrance = head->call_entrance ?: entrance->call_address;
	cal_entrance_open(cache, entrance, head->run);
}
