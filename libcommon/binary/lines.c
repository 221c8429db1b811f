// Reads a unit's line table.
#include "debug_info.h"

struct row {
	Dwarf_Addr address;
	Dwarf_Unsigned file;
	Dwarf_Unsigned line;
	Dwarf_Unsigned discriminator;
	bool ends_sequence;
};

static struct row read_row(Dwarf_Line handle, Dwarf_Error *error)
{
	struct row row = { 0 };
	Dwarf_Bool ends = false;
	Dwarf_Bool ends_prologue = false;
	Dwarf_Bool begins_epilogue = false;
	Dwarf_Unsigned instruction_set = 0;
	dwarf_lineaddr(handle, &row.address, error);
	dwarf_line_srcfileno(handle, &row.file, error);
	dwarf_lineno(handle, &row.line, error);
	dwarf_lineendsequence(handle, &ends, error);
	dwarf_prologue_end_etc(handle, &ends_prologue, &begins_epilogue, &instruction_set, &row.discriminator, error);
	row.ends_sequence = ends && !begins_epilogue; // libdwarf reports every epilogue as the end of a sequence
	return row;
}

// Of a sequence's rows at one address the last counts, and one that changes nothing is not needed.
static void add_line(struct cal_unit *unit, size_t sequence_start, struct cal_line line)
{
	if (unit->lines.count > sequence_start && unit->lines.items[unit->lines.count - 1].start == line.start)
		unit->lines.count--;
	const struct cal_line *last =
		unit->lines.count > sequence_start ? &unit->lines.items[unit->lines.count - 1] : NULL;
	if (last && last->file == line.file && last->line == line.line && last->discriminator == line.discriminator)
		return;
	line.order = (uint32_t)unit->lines.count;
	cal_array_push(&unit->lines, line);
}

static void add_rows(struct cal_unit *unit, Dwarf_Line *handles, Dwarf_Signed count, bool starts_at_wrong_file)
{
	size_t sequence_start = 0;
	bool is_first = true;
	bool is_dropped = false;
	bool has_named_file = false;
	for (Dwarf_Signed i = 0; i < count; i++) {
		struct row row = read_row(handles[i], &unit->root.file->dwarf->error);
		if (is_first) {
			sequence_start = unit->lines.count;
			is_dropped = row.address < unit->info->code_start || row.address >= UINT64_MAX - 1;
			has_named_file = false;
		}
		is_first = row.ends_sequence;
		has_named_file |= row.file != 0;
		if (is_dropped)
			continue;

		struct cal_line line = { .start = row.address };
		if (!row.ends_sequence) {
			line.file = cal_unit_file(unit, starts_at_wrong_file && !has_named_file ? 1 : row.file);
			line.line = (uint32_t)row.line;
			line.discriminator = (uint32_t)row.discriminator;
		}
		add_line(unit, sequence_start, line);
	}
}

// Where one sequence ends and another starts, the start comes last and so counts.
static int compare_lines(const void *left_item, const void *right_item)
{
	const struct cal_line *left = left_item;
	const struct cal_line *right = right_item;
	if (left->start != right->start)
		return CAL_COMPARE(left->start, right->start);
	return CAL_COMPARE(left->file != 0, right->file != 0) ?: CAL_COMPARE(left->order, right->order);
}

struct cal_error *cal_unit_read_lines(struct cal_unit *unit)
{
	struct cal_dwarf *dwarf = unit->root.file->dwarf;
	Dwarf_Unsigned version = 0;
	Dwarf_Small table_count = 0;
	Dwarf_Line_Context context = NULL;
	int result = dwarf_srclines_b(unit->root.die, &version, &table_count, &context, &dwarf->error);
	if (result != DW_DLV_OK)
		return result == DW_DLV_ERROR ? cal_dwarf_fail(dwarf) : NULL;

	Dwarf_Line *handles = NULL;
	Dwarf_Signed count = 0;
	const char *producer = unit->attributes.producer;
	if (dwarf_srclines_from_linecontext(context, &handles, &count, &dwarf->error) == DW_DLV_OK)
		add_rows(unit, handles, count, cal_dwarf_starts_at_wrong_file(producer, (unsigned)version));
	dwarf_srclines_dealloc_b(context);
	cal_array_sort(&unit->lines, compare_lines);
	return NULL;
}
