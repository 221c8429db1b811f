// Reads the attributes of debugging information entries. One that cannot be read counts as absent.
#include "debug_info.h"

#include "cal/cursor.h"

struct attribute {
	Dwarf_Attribute handle;
	Dwarf_Half form;
};

static void attribute_release(struct attribute *attribute)
{
	if (attribute->handle)
		dwarf_dealloc_attribute(attribute->handle);
}

static Dwarf_Error *error_of(struct cal_entry entry)
{
	return &entry.file->dwarf->error;
}

static bool find(struct cal_entry entry, Dwarf_Half name, struct attribute *out)
{
	return dwarf_attr(entry.die, name, &out->handle, error_of(entry)) == DW_DLV_OK &&
	       dwarf_whatform(out->handle, &out->form, error_of(entry)) == DW_DLV_OK;
}

void cal_entry_release(struct cal_entry *entry)
{
	if (entry->die)
		dwarf_dealloc_die(CAL_TAKE(entry->die));
}

static uint64_t number_of(struct cal_entry entry, struct attribute attribute)
{
	Dwarf_Unsigned number = 0;
	Dwarf_Signed signed_number = 0;
	Dwarf_Bool flag = false;
	switch (attribute.form) {
	case DW_FORM_flag:
	case DW_FORM_flag_present:
		dwarf_formflag(attribute.handle, &flag, error_of(entry));
		return flag != 0;
	case DW_FORM_sdata:
	case DW_FORM_implicit_const:
		dwarf_formsdata(attribute.handle, &signed_number, error_of(entry));
		return (uint64_t)signed_number;
	case DW_FORM_sec_offset:
		dwarf_global_formref(attribute.handle, &number, error_of(entry));
		return number;
	default:
		dwarf_formudata(attribute.handle, &number, error_of(entry));
		return number;
	}
}

uint64_t cal_entry_number(struct cal_entry entry, Dwarf_Half name)
{
	CAL_SCOPED(attribute) attribute = { 0 };
	return find(entry, name, &attribute) ? number_of(entry, attribute) : 0;
}

const char *cal_entry_text(struct cal_entry entry, Dwarf_Half name)
{
	CAL_SCOPED(attribute) attribute = { 0 };
	char *text = NULL;
	if (!find(entry, name, &attribute))
		return "";
	// Without the shared file, libdwarf offers a placeholder as if it were the string.
	bool is_shared = attribute.form == DW_FORM_GNU_strp_alt || attribute.form == DW_FORM_strp_sup;
	if (dwarf_formstring(attribute.handle, &text, error_of(entry)) != DW_DLV_OK ||
	    (is_shared && !strncmp(text, "<DW_FORM_", strlen("<DW_FORM_"))))
		return "";
	return text;
}

struct cal_reference cal_entry_reference(struct cal_debug_info *info, struct cal_entry entry, Dwarf_Half name)
{
	CAL_SCOPED(attribute) attribute = { 0 };
	Dwarf_Off offset = 0;
	if (!find(entry, name, &attribute) || attribute.form == DW_FORM_ref_sig8 ||
	    dwarf_global_formref(attribute.handle, &offset, error_of(entry)) != DW_DLV_OK)
		return (struct cal_reference){ 0 };
	bool is_shared = attribute.form == DW_FORM_GNU_ref_alt || attribute.form == DW_FORM_ref_sup4 ||
			 attribute.form == DW_FORM_ref_sup8;
	return (struct cal_reference){ is_shared ? &info->shared : entry.file, offset };
}

bool cal_entry_at(struct cal_reference reference, struct cal_entry *out)
{
	*out = (struct cal_entry){ .file = reference.file };
	return reference.offset && reference.file->dwarf &&
	       dwarf_offdie_b(reference.file->dwarf->debug, reference.offset, true, &out->die, error_of(*out)) ==
		       DW_DLV_OK;
}

// The assembler writes the line table, so its version need not be the unit's.
static unsigned line_table_version(struct cal_entry unit)
{
	const struct cal_section *section = cal_elf_section(unit.file->elf, ".debug_line");
	struct cal_cursor cursor = cal_cursor_over(section ? section->contents : (struct cal_bytes){ 0 });
	cal_cursor_bytes(&cursor, cal_entry_number(unit, DW_AT_stmt_list));
	if (cal_cursor_u32(&cursor) == UINT32_MAX) // a 64-bit length follows
		cal_cursor_u64(&cursor);
	return (unsigned)cal_cursor_number(&cursor, 2);
}

const struct cal_file_table *cal_entry_files(struct cal_entry entry)
{
	struct cal_debug_file *file = entry.file;
	Dwarf_Off unit_offset = 0;
	dwarf_CU_dieoffset_given_die(entry.die, &unit_offset, error_of(entry));
	uint64_t place = cal_map_get(&file->table_of_unit, unit_offset);
	if (place)
		return &file->tables.items[place - 1];

	struct cal_file_table table = { 0 };
	Dwarf_Signed count = 0;
	CAL_SCOPED(cal_entry) unit = { 0 };
	if (cal_entry_at((struct cal_reference){ file, unit_offset }, &unit) &&
	    dwarf_srcfiles(unit.die, &table.names, &count, error_of(entry)) == DW_DLV_OK) {
		table.count = (size_t)count;
		table.version = line_table_version(unit);
	}
	cal_array_push(&file->tables, table);
	cal_map_set(&file->table_of_unit, unit_offset, file->tables.count);
	return &file->tables.items[file->tables.count - 1];
}

const char *cal_file_name(const struct cal_file_table *table, uint64_t number)
{
	uint64_t index = table->version >= 5 ? number : number - 1;
	return index < table->count && table->names[index] ? table->names[index] : "";
}

uint64_t cal_unit_base(struct cal_entry unit)
{
	Dwarf_Addr low = 0;
	return dwarf_lowpc(unit.die, &low, error_of(unit)) == DW_DLV_OK ? low : 0;
}

// DWARF 5's .debug_rnglists.
static void read_range_list(struct cal_entry entry, struct attribute attribute, struct cal_ranges *ranges)
{
	Dwarf_Rnglists_Head head = NULL;
	Dwarf_Unsigned count = 0;
	Dwarf_Unsigned offset = 0;
	if (dwarf_rnglists_get_rle_head(attribute.handle, attribute.form, number_of(entry, attribute), &head, &count,
					&offset, error_of(entry)) != DW_DLV_OK)
		return;
	for (Dwarf_Unsigned i = 0; i < count; i++) {
		unsigned size = 0;
		unsigned kind = 0;
		Dwarf_Unsigned raw[2] = { 0 };
		Dwarf_Unsigned cooked[2] = { 0 };
		Dwarf_Bool is_unavailable = false;
		if (dwarf_get_rnglists_entry_fields_a(head, i, &size, &kind, &raw[0], &raw[1], &is_unavailable,
						      &cooked[0], &cooked[1], error_of(entry)) == DW_DLV_OK &&
		    !is_unavailable && kind != DW_RLE_end_of_list && kind != DW_RLE_base_address &&
		    kind != DW_RLE_base_addressx)
			cal_array_push(ranges, (struct cal_range){ .start = cooked[0], .end = cooked[1] });
	}
	dwarf_dealloc_rnglists_head(head);
}

// The .debug_ranges of earlier versions.
static void read_range_pairs(struct cal_entry entry, struct attribute attribute, uint64_t base,
			     struct cal_ranges *ranges)
{
	Dwarf_Ranges *pairs = NULL;
	Dwarf_Signed count = 0;
	Dwarf_Off offset = 0;
	Dwarf_Unsigned size = 0;
	if (dwarf_get_ranges_b(entry.file->dwarf->debug, number_of(entry, attribute), entry.die, &offset, &pairs,
			       &count, &size, error_of(entry)) != DW_DLV_OK)
		return;
	for (const Dwarf_Ranges *pair = pairs; pair < pairs + count; pair++) {
		if (pair->dwr_type == DW_RANGES_ADDRESS_SELECTION)
			base = pair->dwr_addr2;
		else if (pair->dwr_type == DW_RANGES_ENTRY)
			cal_array_push(ranges, (struct cal_range){ .start = base + pair->dwr_addr1,
								   .end = base + pair->dwr_addr2 });
	}
	cal_dwarf_free_ranges(entry.file->dwarf, pairs, count);
}

static void read_ranges(struct cal_entry entry, uint64_t unit_base, struct cal_ranges *ranges)
{
	CAL_SCOPED(attribute) attribute = { 0 };
	Dwarf_Addr low = 0;
	Dwarf_Addr high = 0;
	Dwarf_Half form = 0;
	enum Dwarf_Form_Class class = DW_FORM_CLASS_UNKNOWN;
	Dwarf_Half version = 0;
	Dwarf_Half offset_size = 0;
	if (dwarf_highpc_b(entry.die, &high, &form, &class, error_of(entry)) == DW_DLV_OK &&
	    dwarf_lowpc(entry.die, &low, error_of(entry)) == DW_DLV_OK) {
		cal_array_push(ranges, (struct cal_range){ .start = low,
							   .end = class == DW_FORM_CLASS_ADDRESS ? high : low + high });
	} else if (find(entry, DW_AT_ranges, &attribute) &&
		   dwarf_get_version_of_die(entry.die, &version, &offset_size) == DW_DLV_OK) {
		if (version >= 5)
			read_range_list(entry, attribute, ranges);
		else
			read_range_pairs(entry, attribute, unit_base, ranges);
	}
}

size_t cal_entry_ranges(const struct cal_debug_info *info, struct cal_entry entry, uint64_t unit_base, uint64_t owner,
			struct cal_ranges *ranges)
{
	size_t first = ranges->count;
	read_ranges(entry, unit_base, ranges);
	size_t kept = first;
	for (size_t i = first; i < ranges->count; i++) {
		struct cal_range range = ranges->items[i];
		if (range.start >= info->code_start && range.start < range.end)
			ranges->items[kept++] = (struct cal_range){ range.start, range.end, owner };
	}
	ranges->count = kept;
	return kept - first;
}
