// Loads DWARF, lists its units by address, and decodes one.
#include "debug_info.h"

// Location lists and macros, often half of the data, are never needed.
static const char *const section_names[] = { ".debug_info",   ".debug_abbrev",	 ".debug_line",
					     ".debug_str",    ".debug_line_str", ".debug_str_offsets",
					     ".debug_ranges", ".debug_rnglists", ".debug_addr" };

struct cal_error *cal_debug_info_load(struct cal_debug_info *info)
{
	const struct cal_elf *files[] = { info->main.elf, info->shared.elf };
	for (size_t file = 0; file < CAL_COUNT(files) && files[file]; file++) {
		for (size_t i = 0; i < CAL_COUNT(section_names); i++) {
			struct cal_section *section = cal_elf_section(files[file], section_names[i]);
			if (section)
				CAL_TRY(cal_section_load(files[file], section, CAL_LOAD_MAPPED));
		}
	}
	info->main.info = info->shared.info = info;
	info->code_start = cal_elf_code_start(info->main.elf);
	return NULL;
}

// The handles last as long as the worker.
static struct cal_error *open_handles(struct cal_debug_info *info)
{
	if (info->main.dwarf)
		return NULL;
	CAL_TRY(cal_dwarf_open(info->main.elf, section_names, CAL_COUNT(section_names), &info->main.dwarf));
	if (!info->shared.elf)
		return NULL;
	CAL_TRY(cal_dwarf_open(info->shared.elf, section_names, CAL_COUNT(section_names), &info->shared.dwarf));
	struct cal_dwarf *dwarf = info->main.dwarf;
	bool is_tied = dwarf_set_tied_dbg(dwarf->debug, info->shared.dwarf->debug, &dwarf->error) == DW_DLV_OK;
	return is_tied ? NULL : cal_dwarf_fail(dwarf);
}

// By the units' own ranges, since clang writes no .debug_aranges.
static struct cal_error *list_unit_ranges(struct cal_debug_info *info, struct cal_ranges *ranges)
{
	struct cal_dwarf *dwarf = info->main.dwarf;
	for (;;) {
		Dwarf_Unsigned next = 0;
		Dwarf_Half type = 0;
		Dwarf_Off offset = 0;
		CAL_SCOPED(cal_entry) unit = { .file = &info->main };
		int result = dwarf_next_cu_header_d(dwarf->debug, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
						    &next, &type, &dwarf->error);
		if (result != DW_DLV_OK)
			return result == DW_DLV_ERROR ? cal_dwarf_fail(dwarf) : NULL;
		if (dwarf_siblingof_b(dwarf->debug, NULL, true, &unit.die, &dwarf->error) != DW_DLV_OK ||
		    dwarf_dieoffset(unit.die, &offset, &dwarf->error) != DW_DLV_OK)
			return cal_dwarf_fail(dwarf);
		ranges->unit_base = cal_entry_read(unit, NULL, 0).low_address;
		cal_entry_read(unit, ranges, offset);
	}
}

static int compare_ranges(const void *left_item, const void *right_item)
{
	const struct cal_range *left = left_item;
	const struct cal_range *right = right_item;
	return CAL_COMPARE(left->start, right->start) ?: CAL_COMPARE(left->owner, right->owner);
}

struct cal_error *cal_debug_info_index(struct cal_debug_info *info, struct cal_buffer *blob)
{
	CAL_AUTO_ARRAY struct cal_ranges ranges = { 0 };
	CAL_TRY(open_handles(info));
	CAL_TRY(list_unit_ranges(info, &ranges));
	cal_array_sort(&ranges, compare_ranges);

	// Every unit that had a copy of an inline function claims the one that the linker kept, which is the first.
	CAL_AUTO_ARRAY CAL_ARRAY(struct cal_unit_range) index = { 0 };
	uint64_t covered = 0;
	cal_array_each(range, &ranges) {
		if (range->end > covered)
			cal_array_push(&index, (struct cal_unit_range){ CAL_MAX(range->start, covered), range->end,
									range->owner });
		covered = CAL_MAX(covered, range->end);
	}
	cal_blob_write(blob, (struct cal_bytes[CAL_BLOB_ARRAYS]){ CAL_ARRAY_BYTES(&index) }, &(struct cal_pool){ 0 });
	return NULL;
}

uint32_t cal_unit_file(struct cal_unit *unit, uint64_t number)
{
	if (number < unit->files.count && unit->files.items[number])
		return unit->files.items[number];
	uint32_t file = cal_pool_add(&unit->pool, cal_file_name(cal_entry_files(unit->root), number));
	if (file)
		cal_array_at(&unit->files, number) = file;
	return file;
}

static void cal_unit_release(struct cal_unit *unit)
{
	cal_entry_release(&unit->root);
	cal_pool_release(&unit->pool);
	free(unit->files.items);
	free(unit->lines.items);
	free(unit->spans.items);
	free(unit->scopes.items);
	free(unit->declarations.items);
}

struct cal_error *cal_debug_info_decode(struct cal_debug_info *info, uint64_t unit_offset, struct cal_buffer *blob)
{
	CAL_SCOPED(cal_unit) unit = { .info = info };
	CAL_TRY(open_handles(info));
	if (!cal_entry_at((struct cal_reference){ &info->main, unit_offset }, &unit.root))
		return cal_dwarf_fail(info->main.dwarf);
	unit.attributes = cal_entry_read(unit.root, NULL, 0);
	CAL_TRY(cal_unit_read_lines(&unit));
	CAL_TRY(cal_unit_read_scopes(&unit));

	const struct cal_bytes arrays[CAL_BLOB_ARRAYS] = {
		[CAL_UNIT_LINES] = CAL_ARRAY_BYTES(&unit.lines),
		[CAL_UNIT_SPANS] = CAL_ARRAY_BYTES(&unit.spans),
		[CAL_UNIT_SCOPES] = CAL_ARRAY_BYTES(&unit.scopes),
		[CAL_UNIT_DECLARATIONS] = CAL_ARRAY_BYTES(&unit.declarations),
	};
	cal_blob_write(blob, arrays, &unit.pool);
	return NULL;
}
