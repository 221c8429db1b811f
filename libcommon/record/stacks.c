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

	CAL_ARRAY(struct cal_map) locations;	  // for each mapped file, by file offset
	CAL_ARRAY(const struct cal_rule *) rules; // by location
	struct cal_map callees;			  // stacks, by their caller and location
	struct cal_numbers frames;		  // of the current sample, innermost first

	uint64_t kernel_module;
	uint64_t kernel_text;
};

struct cal_stacks *cal_stacks_new(struct cal_tables *tables, struct cal_mapped_files *files, bool unwinds)
{
	struct cal_stacks *stacks = CAL_NEW(struct cal_stacks);
	*stacks = (struct cal_stacks){ .tables = tables, .files = files, .unwinds = unwinds };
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

static uint64_t kernel_location(struct cal_stacks *stacks, uint64_t address)
{
	if (!stacks->kernel_module) {
		stacks->kernel_text = cal_kernel_text_address();
		struct cal_identity identity = stacks->kernel_text ? cal_kernel_identity() : (struct cal_identity){ 0 };
		struct cal_module module = { .kind = CAL_KERNEL_MODULE };
		module.path = cal_string_id(stacks->tables, CAL_KERNEL_PATH);
		module.identity = cal_string_id(stacks->tables, identity.text);
		stacks->kernel_module = cal_module_id(stacks->tables, module);
	}
	// Without the base, an address would only give away where the kernel lies.
	return add_location(stacks, stacks->kernel_module, stacks->kernel_text ? address - stacks->kernel_text : 0,
			    NULL);
}

static uint64_t new_file_location(struct cal_stacks *stacks, struct cal_mapped_file *file, uint64_t file_offset)
{
	cal_mapped_file_load(stacks->files, file);
	uint64_t elf_vaddr = file_offset;
	bool is_elf = file->elf && cal_elf_address_of(file->elf, file_offset, &elf_vaddr);
	struct cal_module module = {
		.kind = is_elf ? CAL_ELF_MODULE : CAL_UNREAD_MODULE,
		.size = (uint64_t)file->status.st_size,
		.modified_unix_ns = cal_timespec_ns(file->status.st_mtim),
	};
	module.path = cal_string_id(stacks->tables, file->path);
	module.identity = cal_string_id(stacks->tables, file->identity.text);
	const struct cal_rule *rule = is_elf && file->rules ? cal_rules_find(file->rules, elf_vaddr) : NULL;
	return add_location(stacks, cal_module_id(stacks->tables, module), elf_vaddr, rule);
}

static uint64_t user_location(struct cal_stacks *stacks, const struct cal_mapping *mapping, uint64_t address)
{
	if (!mapping || !mapping->file) {
		struct cal_module unknown = { .path = cal_string_id(stacks->tables, CAL_UNKNOWN_NAME) };
		return add_location(stacks, cal_module_id(stacks->tables, unknown), address, NULL);
	}
	uint64_t file_offset = address - mapping->start + mapping->file_offset;
	struct cal_map *known = &cal_array_at(&stacks->locations, mapping->file->index);
	uint64_t location = cal_map_get(known, file_offset);
	if (!location) {
		location = new_file_location(stacks, mapping->file, file_offset);
		cal_map_set(known, file_offset, location);
	}
	return location;
}

static bool is_code(void *space, uint64_t address)
{
	return cal_space_find(space, address);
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

static void add_kernel_frames(struct cal_stacks *stacks, const struct cal_kernel_record *sample)
{
	cal_array_push(&stacks->frames, kernel_location(stacks, sample->sample.ip));
	struct cal_cursor chain = cal_cursor_over(sample->pieces[CAL_PIECE_CALL_CHAIN]);
	for (bool is_first = true; cal_cursor_left(&chain);) {
		uint64_t address = cal_cursor_u64(&chain);
		if (address >= PERF_CONTEXT_MAX)
			continue;
		if (!is_first)
			cal_array_push(&stacks->frames, kernel_location(stacks, address - 1));
		is_first = false;
	}
}

bool cal_sample_is_in_kernel(const struct cal_kernel_record *sample)
{
	return (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

// Returns whether the frames are all there are.
static bool add_frames(struct cal_stacks *stacks, const struct cal_space *space, bool is_loading,
		       const struct cal_kernel_record *sample)
{
	bool in_kernel = cal_sample_is_in_kernel(sample);
	if (in_kernel)
		add_kernel_frames(stacks, sample);
	struct cal_unwind_state state;
	if (!stacks->unwinds || !cal_unwind_state_of(sample, &state)) {
		uint64_t address = sample->sample.ip;
		if (!in_kernel)
			cal_array_push(&stacks->frames, user_location(stacks, cal_space_find(space, address), address));
		return !stacks->unwinds || in_kernel;
	}
	bool in_system_call = in_kernel && cal_is_in_system_call(&state);
	if (in_kernel && !cal_space_find(space, state.registers[CAL_REGISTER_PC] - in_system_call))
		return is_loading;
	return add_user_frames(stacks, space, &state, in_system_call);
}

uint64_t cal_stacks_intern(struct cal_stacks *stacks, const struct cal_space *space, bool is_loading,
			   const struct cal_kernel_record *sample)
{
	stacks->frames.count = 0;
	if (!add_frames(stacks, space, is_loading, sample))
		cal_array_push(&stacks->frames, 0);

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
