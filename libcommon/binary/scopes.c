// Reads a unit's functions and inlined calls, and flattens their nested address ranges into spans.
#include "debug_info.h"

enum {
	MAX_NESTING = 1024,
	MAX_ORIGIN_STEPS = 8, // from code to its abstract origin, and on to that one's declaration
};

struct walk {
	struct cal_unit *unit;
	bool enters_all_types;
	struct cal_ranges ranges;    // their owners are scopes
	struct cal_map declarations; // by the offset of an abstract origin
};

static void walk_release(struct walk *walk)
{
	free(walk->ranges.items);
	cal_map_release(&walk->declarations);
}

// Fills in what the declaration still lacks. A file's number counts in the table of the unit that holds the entry.
static void add_attributes(struct cal_unit *unit, struct cal_entry entry, const struct cal_attributes *attributes,
			   struct cal_declaration *declaration)
{
	declaration->name = declaration->name ?: cal_pool_add(&unit->pool, attributes->name);
	declaration->linkage_name = declaration->linkage_name ?: cal_pool_add(&unit->pool, attributes->linkage_name);
	declaration->line = declaration->line ?: attributes->line;
	if (!declaration->file && attributes->has_file)
		declaration->file = cal_pool_add(&unit->pool, cal_file_name(cal_entry_files(entry), attributes->file));
}

static uint32_t declare(struct cal_unit *unit, struct cal_entry entry, struct cal_attributes attributes)
{
	struct cal_declaration declaration = { 0 };
	add_attributes(unit, entry, &attributes, &declaration);
	for (size_t step = 0; step < MAX_ORIGIN_STEPS; step++) {
		CAL_SCOPED(cal_entry) origin = { 0 };
		if (!cal_entry_at(attributes.origin, &origin))
			break;
		attributes = cal_entry_read(origin, NULL, 0);
		add_attributes(unit, origin, &attributes, &declaration);
	}
	cal_array_push(&unit->declarations, declaration);
	return (uint32_t)unit->declarations.count - 1;
}

// Returns the new scope, or 0 if the function has no code.
static uint32_t add_function(struct walk *walk, struct cal_entry entry, bool *is_declaration)
{
	struct cal_unit *unit = walk->unit;
	size_t before = walk->ranges.count;
	struct cal_attributes attributes = cal_entry_read(entry, &walk->ranges, unit->scopes.count);
	*is_declaration = attributes.is_declaration;
	if (walk->ranges.count == before)
		return 0;
	cal_array_push(&unit->scopes, (struct cal_scope){ .declaration = declare(unit, entry, attributes) });
	return (uint32_t)unit->scopes.count - 1;
}

// A function is inlined many times, and declared once.
static uint32_t add_inlined(struct walk *walk, struct cal_entry entry, uint32_t parent)
{
	struct cal_unit *unit = walk->unit;
	struct cal_attributes attributes = cal_entry_read(entry, &walk->ranges, unit->scopes.count);
	uint64_t key = attributes.origin.offset * 2 + (attributes.origin.file != entry.file);
	uint64_t declaration = attributes.origin.offset ? cal_map_get(&walk->declarations, key) : 0;
	if (!declaration) {
		declaration = declare(unit, entry, attributes);
		cal_map_set(&walk->declarations, key, declaration);
	}
	cal_array_push(&unit->scopes,
		       (struct cal_scope){ parent, (uint32_t)declaration, cal_unit_file(unit, attributes.call_file),
					   attributes.call_line, attributes.discriminator });
	return (uint32_t)unit->scopes.count - 1;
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
	bool is_declaration = false;
	dwarf_tag(entry.die, &tag, &entry.file->dwarf->error);
	switch (tag) {
	case DW_TAG_subprogram:
		position->scope = add_function(walk, entry, &is_declaration);
		position->is_in_function = true;
		return !is_declaration || walk->enters_all_types;
	case DW_TAG_inlined_subroutine:
		if (position->scope)
			position->scope = add_inlined(walk, entry, position->scope);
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
				  .ranges.unit_base = unit->attributes.low_address,
				  .enters_all_types = enters_all_types };
	unit->spans.count = unit->scopes.count = unit->declarations.count = 0;
	cal_array_extend(&unit->scopes, 1);
	cal_array_extend(&unit->declarations, 1);
	CAL_TRY(walk_children(&walk, unit->root, (struct position){ 0 }));
	flatten(unit, &walk.ranges);
	return NULL;
}

// The thunks of C++ have lines, but no entries.
static bool is_thunk(const struct cal_blob *symbols, uint64_t address)
{
	const struct cal_function_symbol *symbol = cal_blob_search(symbols->arrays[0], sizeof(*symbol), address);
	return symbol && !strncmp(symbols->strings + symbol->name, "_ZT", strlen("_ZT"));
}

static bool covers_all_lines(const struct cal_unit *unit)
{
	size_t passed = 0;
	cal_array_each(line, &unit->lines) {
		while (passed < unit->spans.count && unit->spans.items[passed].start <= line->start)
			passed++;
		if (line->file && (!passed || !unit->spans.items[passed - 1].scope) &&
		    !is_thunk(&unit->info->symbols, line->start))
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
