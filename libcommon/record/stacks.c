#include "stacks.h"

#include "cal/cursor.h"
#include "cal/file.h"
#include "cal/map.h"
#include "cal/resolver.h"
#include "registers.h"

struct cal_stacks {
	struct cal_tables *tables;
	struct cal_mapped_files *files;
	bool unwinds;
	bool is_replay;
	CAL_ARRAY(struct cal_map) locations;	  // for each mapped file, by file offset
	CAL_ARRAY(const struct cal_rule *) rules; // by location
	struct cal_map callees;			  // stacks, by their caller and location
	struct cal_numbers frames;		  // of the current sample, innermost first

	uint64_t kernel_module;
	uint64_t kernel_text;
	struct cal_space kernel_space;	 // of a replay; the names are modules
	struct cal_map kernel_locations; // by address
};

struct cal_stacks *cal_stacks_new(struct cal_tables *tables, struct cal_mapped_files *files, bool unwinds,
				  bool is_replay)
{
	struct cal_stacks *stacks = CAL_NEW(struct cal_stacks);
	*stacks = (struct cal_stacks){ .tables = tables, .files = files, .unwinds = unwinds, .is_replay = is_replay };
	return stacks;
}

void cal_stacks_free(struct cal_stacks *stacks)
{
	if (!stacks)
		return;
	cal_array_each(map, &stacks->locations)
		cal_map_release(map);
	free(stacks->locations.items);
	free(stacks->rules.items);
	cal_map_release(&stacks->callees);
	cal_map_release(&stacks->kernel_locations);
	cal_space_release(&stacks->kernel_space);
	free(stacks->frames.items);
	free(stacks);
}

static uint64_t add_location(struct cal_stacks *stacks, uint64_t module, uint64_t address, const struct cal_rule *rule)
{
	uint64_t location =
		cal_location_id(stacks->tables, (struct cal_location){ .module = module, .address = address });
	cal_array_at(&stacks->rules, location) = rule;
	return location;
}

static uint64_t add_module(struct cal_stacks *stacks, enum cal_module_kind kind, const char *path, const char *identity)
{
	struct cal_module module = { .kind = kind, .path = cal_string_id(stacks->tables, path) };
	module.identity = cal_string_id(stacks->tables, identity);
	return cal_module_id(stacks->tables, module);
}

static uint64_t unknown_location(struct cal_stacks *stacks, uint64_t address)
{
	return add_location(stacks, add_module(stacks, CAL_UNKNOWN_MODULE, CAL_UNKNOWN_NAME, ""), address, NULL);
}

// perf gives the address of the kernel's text in the place of a file offset.
void cal_stacks_map_kernel(struct cal_stacks *stacks, const struct cal_kernel_record *mapping, bool is_from_here)
{
	const char *path = (const char *)mapping->pieces[CAL_PIECE_NAME].data;
	struct cal_identity identity = cal_identity_of_build_id(mapping->pieces[CAL_PIECE_BUILD_ID]);
	uint64_t module = 0;
	if (strncmp(path, "[kernel.kallsyms]", strlen("[kernel.kallsyms]")) != 0) {
		module = add_module(stacks, CAL_UNREAD_MODULE, path, "");
	} else {
		stacks->kernel_text = mapping->mapping.file_offset;
		if (!identity.text[0] && is_from_here && stacks->kernel_text == cal_kernel_text_address())
			identity = cal_kernel_identity();
		module = stacks->kernel_module = add_module(stacks, CAL_KERNEL_MODULE, CAL_KERNEL_PATH,
							    stacks->kernel_text ? identity.text : "");
	}
	uint64_t room = ~mapping->mapping.start;
	cal_space_place(&stacks->kernel_space, mapping->mapping.start, CAL_MIN(mapping->mapping.size ?: room, room),
			module);
	cal_map_release(&stacks->kernel_locations);
}

static uint64_t new_kernel_location(struct cal_stacks *stacks, uint64_t address)
{
	const struct cal_mapping *mapping = cal_space_find(&stacks->kernel_space, address);
	if (stacks->is_replay && !mapping)
		return unknown_location(stacks, address);
	if (mapping && mapping->name != stacks->kernel_module)
		return add_location(stacks, mapping->name, address - mapping->start, NULL);
	if (!stacks->kernel_module) {
		stacks->kernel_text = cal_kernel_text_address();
		stacks->kernel_module = add_module(stacks, CAL_KERNEL_MODULE, CAL_KERNEL_PATH,
						   stacks->kernel_text ? cal_kernel_identity().text : "");
	}
	// Without the base, an address would only give away where the kernel lies.
	return add_location(stacks, stacks->kernel_module, stacks->kernel_text ? address - stacks->kernel_text : 0,
			    NULL);
}

static uint64_t kernel_location(struct cal_stacks *stacks, uint64_t address)
{
	uint64_t location = cal_map_get(&stacks->kernel_locations, address);
	if (!location) {
		location = new_kernel_location(stacks, address);
		cal_map_set(&stacks->kernel_locations, address, location);
	}
	return location;
}

uint64_t cal_stacks_module(struct cal_stacks *stacks, const struct cal_mapped_file *file, enum cal_module_kind kind)
{
	struct cal_module module = { .kind = kind,
				     .size = (uint64_t)file->status.st_size,
				     .modified_unix_ns = cal_timespec_ns(file->status.st_mtim) };
	module.path = cal_string_id(stacks->tables, file->path);
	module.identity = cal_string_id(stacks->tables, file->identity.text);
	return cal_module_id(stacks->tables, module);
}

static uint64_t new_file_location(struct cal_stacks *stacks, struct cal_mapped_file *file, uint64_t file_offset)
{
	cal_mapped_file_load(stacks->files, file);
	uint64_t elf_vaddr = file_offset;
	bool is_elf = file->elf && cal_elf_address_of(file->elf, file_offset, &elf_vaddr);
	const struct cal_rule *rule = is_elf && file->rules ? cal_rules_find(file->rules, elf_vaddr) : NULL;
	return add_location(stacks, cal_stacks_module(stacks, file, is_elf ? CAL_ELF_MODULE : CAL_UNREAD_MODULE),
			    elf_vaddr, rule);
}

static uint64_t user_location(struct cal_stacks *stacks, const struct cal_mapping *mapping, uint64_t address)
{
	if (!mapping || !mapping->file)
		return unknown_location(stacks, address);
	uint64_t file_offset = address - mapping->start + mapping->file_offset;
	struct cal_map *known = &cal_array_at(&stacks->locations, mapping->file->index);
	uint64_t location = cal_map_get(known, file_offset);
	if (!location) {
		location = new_file_location(stacks, mapping->file, file_offset);
		cal_map_set(known, file_offset, location);
	}
	return location;
}

uint64_t cal_stacks_locate(struct cal_stacks *stacks, const struct cal_space *space, uint64_t address)
{
	return cal_is_kernel_address(address) ? kernel_location(stacks, address)
					      : user_location(stacks, cal_space_find(space, address), address);
}

// A module's data lies next to its code, after it or before.
uint64_t cal_stacks_locate_data(struct cal_stacks *stacks, const struct cal_space *space, uint64_t address)
{
	size_t next = cal_count_at_or_below(space->items, space->count, sizeof(*space->items), address);
	for (size_t i = next - !!next; i < CAL_MIN(next + 1, space->count); i++) {
		const struct cal_mapping *code = &space->items[i];
		uint64_t elf_vaddr = 0;
		if (!code->file || !code->file->elf ||
		    !cal_elf_address_of_page(code->file->elf, code->file_offset, &elf_vaddr))
			continue;
		elf_vaddr += address - code->start;
		if (!cal_elf_holds(code->file->elf, elf_vaddr))
			continue;
		cal_mapped_file_load(stacks->files, code->file);
		return cal_location_id(stacks->tables,
				       (struct cal_location){ cal_stacks_module(stacks, code->file, CAL_ELF_MODULE),
							      elf_vaddr, CAL_DATA_ADDRESS });
	}
	return 0;
}

static bool is_code(void *space, uint64_t address)
{
	return cal_space_find(space, address);
}

// A call through a bad pointer fails with its return address on top of the stack, which the tracer has read.
static bool leave_bad_call(struct cal_stacks *stacks, const struct cal_space *space, struct cal_unwind_state *state,
			   uint64_t caller)
{
	uint64_t *registers = state->registers;
	if (cal_space_find(space, registers[CAL_REGISTER_PC]) || !cal_space_find(space, caller))
		return false;
	cal_array_push(&stacks->frames, unknown_location(stacks, registers[CAL_REGISTER_PC]));
	registers[CAL_REGISTER_PC] = caller;
	registers[CAL_REGISTER_SP] += sizeof(caller);
	return true;
}

// A return address may lie past the end of its function, so a caller's location is the byte before it.
// Returns whether the root was reached.
static bool add_user_frames(struct cal_stacks *stacks, const struct cal_space *space, struct cal_unwind_state *state,
			    bool follows_call)
{
	const struct cal_mapping *mapping = NULL;
	for (bool is_first = true; stacks->frames.count < CAL_MAX_DEPTH - 1; is_first = false) {
		uint64_t address = state->registers[CAL_REGISTER_PC] - follows_call;
		if (!mapping || address < mapping->start || address >= mapping->end)
			mapping = cal_space_find(space, address);
		if (!mapping && !is_first)
			return false;
		uint64_t location = user_location(stacks, mapping, address);
		const struct cal_rule *rule = stacks->rules.items[location];
		bool is_signal_frame = rule && cal_rule_is_signal_frame(rule);
		if (is_signal_frame && !is_first && follows_call) // a handler returns to the very start of this one
			location = user_location(stacks, mapping, address + 1);
		cal_array_push(&stacks->frames, location);

		enum cal_step step = rule ? cal_unwind_by_rule(state, rule)
					  : cal_unwind_by_frame_pointer(state, is_code, (void *)space);
		if (step != CAL_STEP_TO_CALLER)
			return step == CAL_STEP_AT_ROOT;
		follows_call = !is_signal_frame;
	}
	return false;
}

// Adds the frames of one context of the kernel's call chain, whose first is where the code was stopped. Returns
// whether they all lie in code.
static bool add_chain(struct cal_stacks *stacks, const struct cal_space *space, struct cal_bytes addresses,
		      uint64_t wanted_context, bool skips_first)
{
	struct cal_cursor chain = cal_cursor_over(addresses);
	uint64_t context = 0;
	for (size_t depth = 0; cal_cursor_left(&chain);) {
		uint64_t address = cal_cursor_u64(&chain);
		context = address >= PERF_CONTEXT_MAX ? address : context;
		if (context != wanted_context || address == context || (!depth++ && skips_first))
			continue;
		address -= depth > 1;
		const struct cal_mapping *mapping = cal_space_find(space, address);
		if (context == PERF_CONTEXT_USER && !mapping)
			return false;
		cal_array_push(&stacks->frames, context == PERF_CONTEXT_USER ? user_location(stacks, mapping, address)
									     : kernel_location(stacks, address));
	}
	return true;
}

static void add_kernel_frames(struct cal_stacks *stacks, const struct cal_kernel_record *sample)
{
	cal_array_push(&stacks->frames, kernel_location(stacks, sample->sample.ip));
	add_chain(stacks, &(struct cal_space){ 0 }, sample->pieces[CAL_PIECE_CALL_CHAIN], PERF_CONTEXT_KERNEL, true);
}

// Returns whether the frames are all there are.
static bool add_frames(struct cal_stacks *stacks, const struct cal_space *space, bool is_loading,
		       const struct cal_kernel_record *sample)
{
	bool in_kernel = cal_is_in_kernel(sample);
	bool is_past = sample->sample.is_past;
	struct cal_bytes chain = sample->pieces[CAL_PIECE_CALL_CHAIN];
	if (in_kernel)
		add_kernel_frames(stacks, sample);
	struct cal_unwind_state state;
	bool unwinds = stacks->unwinds || sample->type == CAL_RECORD_FAILURE;
	if (!unwinds || !cal_unwind_state_of(sample, &state)) {
		uint64_t address = sample->sample.ip - is_past;
		if (!in_kernel)
			cal_array_push(&stacks->frames, user_location(stacks, cal_space_find(space, address), address));
		if (chain.size)
			return add_chain(stacks, space, chain, PERF_CONTEXT_USER, !in_kernel);
		return !stacks->unwinds || in_kernel;
	}
	bool in_system_call = in_kernel && cal_is_in_system_call(&state);
	if (in_kernel && !cal_space_find(space, state.registers[CAL_REGISTER_PC] - in_system_call))
		return is_loading;
	is_past |= sample->type == CAL_RECORD_FAILURE &&
		   leave_bad_call(stacks, space, &state, sample->sample.data_address);
	return add_user_frames(stacks, space, &state, in_system_call || is_past);
}

static uint64_t intern_frames(struct cal_stacks *stacks)
{
	uint64_t stack = 0;
	for (size_t i = stacks->frames.count; i--;) {
		struct cal_stack row = { stack, stacks->frames.items[i] };
		stack = cal_map_get(&stacks->callees, cal_pair(row.caller, row.location));
		if (!stack) {
			stack = cal_rows_append(&stacks->tables->rows[CAL_STACKS], &row);
			cal_map_set(&stacks->callees, cal_pair(row.caller, row.location), stack);
		}
	}
	return stack;
}

uint64_t cal_stacks_intern(struct cal_stacks *stacks, const struct cal_space *space, bool is_loading,
			   const struct cal_kernel_record *sample)
{
	stacks->frames.count = 0;
	if (!add_frames(stacks, space, is_loading, sample))
		cal_array_push(&stacks->frames, 0);
	return intern_frames(stacks);
}

uint64_t cal_stacks_of_location(struct cal_stacks *stacks, uint64_t location)
{
	stacks->frames.count = 0;
	cal_array_push(&stacks->frames, location);
	if (stacks->unwinds)
		cal_array_push(&stacks->frames, 0);
	return intern_frames(stacks);
}

uint64_t cal_stacks_intern_outline(struct cal_stacks *stacks, const struct cal_kernel_record *sample)
{
	stacks->frames.count = 0;
	if (cal_is_in_kernel(sample))
		add_kernel_frames(stacks, sample);
	else
		cal_array_push(&stacks->frames,
			       add_location(stacks, add_module(stacks, CAL_UNKNOWN_MODULE, "[user]", ""), 0, NULL));
	return intern_frames(stacks);
}
