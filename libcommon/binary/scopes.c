// Reads a unit's functions and inlined calls, and flattens their nested address ranges into spans.
#include "debug_info.h"

enum {
	MAX_NESTING = 1024,
	MAX_ORIGIN_STEPS = 8, // from code to its abstract origin, and on to that one's declaration
};

struct walk {
	struct cal_unit *unit;
	uint64_t base;
	bool enters_all_types;
	struct cal_ranges ranges;    // their owners are scopes
	struct cal_map declarations; // by the offset of an abstract origin
};

static void walk_release(struct walk *walk)
{
	free(walk->ranges.items);
	cal_map_release(&walk->declarations);
}

static struct cal_reference origin_of(struct cal_debug_info *info, struct cal_entry entry)
{
	struct cal_reference origin = cal_entry_reference(info, entry, DW_AT_abstract_origin);
	return origin.offset ? origin : cal_entry_reference(info, entry, DW_AT_specification);
}

// Fills in what the declaration still lacks.
static void add_attributes(struct cal_unit *unit, struct cal_entry entry, struct cal_declaration *declaration)
{
	if (!declaration->name)
		declaration->name = cal_pool_add(&unit->pool, cal_entry_text(entry, DW_AT_name));
	if (!declaration->linkage_name) {
		const char *name = cal_entry_text(entry, DW_AT_linkage_name);
		declaration->linkage_name =
			cal_pool_add(&unit->pool, *name ? name : cal_entry_text(entry, DW_AT_MIPS_linkage_name));
	}
	if (!declaration->line)
		declaration->line = (uint32_t)cal_entry_number(entry, DW_AT_decl_line);

	// File 0 is a real one since DWARF 5, and the number counts in the table of the unit that holds the entry.
	Dwarf_Bool has_file = false;
	if (!declaration->file &&
	    dwarf_hasattr(entry.die, DW_AT_decl_file, &has_file, &entry.file->dwarf->error) == DW_DLV_OK && has_file)
		declaration->file = cal_pool_add(
			&unit->pool, cal_file_name(cal_entry_files(entry), cal_entry_number(entry, DW_AT_decl_file)));
}

static uint32_t declare(struct cal_unit *unit, struct cal_entry entry)
{
	struct cal_declaration declaration = { 0 };
	add_attributes(unit, entry, &declaration);
	struct cal_reference origin = origin_of(unit->info, entry);
	for (size_t step = 0; step < MAX_ORIGIN_STEPS; step++) {
		CAL_SCOPED(cal_entry) next = { 0 };
		if (!cal_entry_at(origin, &next))
			break;
		add_attributes(unit, next, &declaration);
		origin = origin_of(unit->info, next);
	}
	cal_array_push(&unit->declarations, declaration);
	return (uint32_t)unit->declarations.count - 1;
}

// A function is inlined many times, and declared once.
static uint32_t declare_inlined(struct walk *walk, struct cal_entry entry)
{
	struct cal_reference origin = origin_of(walk->unit->info, entry);
	uint64_t key = origin.offset * 2 + (origin.file != entry.file);
	uint64_t declaration = origin.offset ? cal_map_get(&walk->declarations, key) : 0;
	if (!declaration) {
		declaration = declare(walk->unit, entry);
		cal_map_set(&walk->declarations, key, declaration);
	}
	return (uint32_t)declaration;
}

// Returns the new scope, or 0 if the entry has no code. `parent` is 0 for a function that is not inlined.
static uint32_t add_scope(struct walk *walk, struct cal_entry entry, uint32_t parent)
{
	struct cal_unit *unit = walk->unit;
	uint32_t id = (uint32_t)unit->scopes.count;
	size_t range_count = cal_entry_ranges(unit->info, entry, walk->base, id, &walk->ranges);
	if (!range_count && !parent)
		return 0;
	struct cal_scope scope = { .parent = parent };
	scope.declaration = parent ? declare_inlined(walk, entry) : declare(unit, entry);
	if (parent) {
		scope.call_file = cal_unit_file(unit, cal_entry_number(entry, DW_AT_call_file));
		scope.call_line = (uint32_t)cal_entry_number(entry, DW_AT_call_line);
		scope.call_discriminator = (uint32_t)cal_entry_number(entry, DW_AT_GNU_discriminator);
	}
	cal_array_push(&unit->scopes, scope);
	return id;
}

struct position {
	uint32_t scope;
	bool is_in_function;
	size_t depth;
};

// Notes the entry, and says whether code can be described among its children.
static bool visit(struct walk *walk, struct cal_entry entry, struct position *position)
{
	Dwarf_Half tag = 0;
	dwarf_tag(entry.die, &tag, &entry.file->dwarf->error);
	switch (tag) {
	case DW_TAG_subprogram:
		if (cal_entry_number(entry, DW_AT_declaration))
			return walk->enters_all_types;
		position->scope = add_scope(walk, entry, 0);
		position->is_in_function = true;
		return true;
	case DW_TAG_inlined_subroutine:
		if (position->scope)
			position->scope = add_scope(walk, entry, position->scope);
		return true;
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
		return walk->enters_all_types || position->is_in_function;
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_namespace:
	case DW_TAG_module:
		return true;
	default:
		return false;
	}
}

static struct cal_error *walk_children(struct walk *walk, struct cal_entry parent, struct position position)
{
	struct cal_dwarf *dwarf = parent.file->dwarf;
	if (++position.depth > MAX_NESTING)
		return cal_fail("its DWARF nests more than %d deep", MAX_NESTING);
	Dwarf_Die next = NULL;
	int result = dwarf_child(parent.die, &next, &dwarf->error);
	while (result == DW_DLV_OK) {
		CAL_SCOPED(cal_entry) entry = { parent.file, next };
		struct position inside = position;
		if (visit(walk, entry, &inside))
			CAL_TRY(walk_children(walk, entry, inside));
		result = dwarf_siblingof_b(dwarf->debug, entry.die, true, &next, &dwarf->error);
	}
	return result == DW_DLV_ERROR ? cal_dwarf_fail(dwarf) : NULL;
}

// At each address the scope that came last wins, which is the innermost.
static void flatten(struct cal_unit *unit, struct cal_ranges *ranges)
{
	CAL_AUTO_ARRAY struct cal_ranges open = { 0 };
	cal_array_sort(ranges, cal_compare_starts);
	size_t next = 0;
	for (uint64_t address = ranges->count ? ranges->items[0].start : UINT64_MAX; address != UINT64_MAX;) {
		while (next < ranges->count && ranges->items[next].start == address)
			cal_array_push(&open, ranges->items[next++]);

		uint64_t change = next < ranges->count ? ranges->items[next].start : UINT64_MAX;
		uint64_t scope = 0;
		size_t kept = 0;
		cal_array_each(range, &open) {
			if (range->end <= address)
				continue;
			scope = CAL_MAX(scope, range->owner);
			change = CAL_MIN(change, range->end);
			open.items[kept++] = *range;
		}
		open.count = kept;
		if (!unit->spans.count || unit->spans.items[unit->spans.count - 1].scope != scope)
			cal_array_push(&unit->spans, (struct cal_span){ address, scope });
		address = change;
	}
}

static struct cal_error *read_scopes(struct cal_unit *unit, bool enters_all_types)
{
	CAL_SCOPED(walk) walk = { .unit = unit,
				  .base = cal_unit_base(unit->root),
				  .enters_all_types = enters_all_types };
	unit->spans.count = unit->scopes.count = unit->declarations.count = 0;
	cal_array_extend(&unit->scopes, 1);
	cal_array_extend(&unit->declarations, 1);
	CAL_TRY(walk_children(&walk, unit->root, (struct position){ 0 }));
	flatten(unit, &walk.ranges);
	return NULL;
}

static bool covers_all_lines(const struct cal_unit *unit)
{
	size_t passed = 0;
	cal_array_each(line, &unit->lines) {
		while (passed < unit->spans.count && unit->spans.items[passed].start <= line->start)
			passed++;
		if (line->file && (!passed || !unit->spans.items[passed - 1].scope))
			return false;
	}
	return true;
}

// Most of a C++ unit is the members of types, and code is seldom described there. Skip them unless code is missed.
struct cal_error *cal_unit_read_scopes(struct cal_unit *unit)
{
	CAL_TRY(read_scopes(unit, false));
	return covers_all_lines(unit) ? NULL : read_scopes(unit, true);
}
