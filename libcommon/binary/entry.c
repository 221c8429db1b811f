// Reads the attributes of debugging information entries. One that cannot be read counts as absent.
#include "debug_info.h"

#include "cal/cursor.h"

struct attribute {
	Dwarf_Attribute handle;
	Dwarf_Half form;
};

static Dwarf_Error *error_of(struct cal_entry entry)
{
	return &entry.file->dwarf->error;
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

static const char *text_of(struct cal_entry entry, struct attribute attribute)
{
	// Without the shared file, libdwarf offers a placeholder as if it were the string.
	bool is_shared = attribute.form == DW_FORM_GNU_strp_alt || attribute.form == DW_FORM_strp_sup;
	char *text = NULL;
	if ((is_shared && !entry.file->info->shared.dwarf) ||
	    dwarf_formstring(attribute.handle, &text, error_of(entry)) != DW_DLV_OK)
		return "";
	return text;
}

static struct cal_reference reference_of(struct cal_entry entry, struct attribute attribute)
{
	Dwarf_Off offset = 0;
	if (attribute.form == DW_FORM_ref_sig8 ||
	    dwarf_global_formref(attribute.handle, &offset, error_of(entry)) != DW_DLV_OK)
		return (struct cal_reference){ 0 };
	bool is_shared = attribute.form == DW_FORM_GNU_ref_alt || attribute.form == DW_FORM_ref_sup4 ||
			 attribute.form == DW_FORM_ref_sup8;
	return (struct cal_reference){ is_shared ? &entry.file->info->shared : entry.file, offset };
}

static uint64_t address_of(struct cal_entry entry, struct attribute attribute)
{
	Dwarf_Addr address = 0;
	return dwarf_formaddr(attribute.handle, &address, error_of(entry)) == DW_DLV_OK ? address : 0;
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
	cal_cursor_bytes(&cursor, cal_entry_read(unit, NULL, 0).line_table_offset);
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

// The attributes that say where an entry's code is.
struct extent {
	struct attribute high;
	struct attribute list;
};

static void read_ranges(struct cal_entry entry, uint64_t low, struct extent extent, struct cal_ranges *ranges)
{
	Dwarf_Half version = 0;
	Dwarf_Half offset_size = 0;
	if (extent.high.handle) {
		bool is_address = dwarf_get_form_class(5, DW_AT_high_pc, 4, extent.high.form) == DW_FORM_CLASS_ADDRESS;
		uint64_t end = is_address ? address_of(entry, extent.high) : low + number_of(entry, extent.high);
		cal_array_push(ranges, (struct cal_range){ .start = low, .end = end });
	} else if (extent.list.handle && dwarf_get_version_of_die(entry.die, &version, &offset_size) == DW_DLV_OK) {
		if (version >= 5)
			read_range_list(entry, extent.list, ranges);
		else
			read_range_pairs(entry, extent.list, ranges->unit_base, ranges);
	}
}

static void add_ranges(struct cal_entry entry, uint64_t low, struct extent extent, struct cal_ranges *ranges,
		       uint64_t owner)
{
	size_t kept = ranges->count;
	read_ranges(entry, low, extent, ranges);
	for (size_t i = kept; i < ranges->count; i++) {
		struct cal_range range = ranges->items[i];
		if (range.start >= entry.file->info->code_start && range.start < range.end)
			ranges->items[kept++] = (struct cal_range){ range.start, range.end, owner };
	}
	ranges->count = kept;
}

static void read_attribute(struct cal_entry entry, Dwarf_Attribute handle, struct cal_attributes *out,
			   struct extent *extent)
{
	struct attribute attribute = { .handle = handle };
	Dwarf_Half name = 0;
	dwarf_whatattr(handle, &name, error_of(entry));
	dwarf_whatform(handle, &attribute.form, error_of(entry));
	// clang-format off
	switch (name) {
	case DW_AT_name: out->name = text_of(entry, attribute); break;
	case DW_AT_linkage_name:
	case DW_AT_MIPS_linkage_name: out->linkage_name = text_of(entry, attribute); break;
	case DW_AT_producer: out->producer = text_of(entry, attribute); break;
	case DW_AT_declaration: out->is_declaration = number_of(entry, attribute); break;
	case DW_AT_decl_file: out->file = number_of(entry, attribute); out->has_file = true; break;
	case DW_AT_decl_line: out->line = (uint32_t)number_of(entry, attribute); break;
	case DW_AT_call_file: out->call_file = number_of(entry, attribute); break;
	case DW_AT_call_line: out->call_line = (uint32_t)number_of(entry, attribute); break;
	case DW_AT_GNU_discriminator: out->discriminator = (uint32_t)number_of(entry, attribute); break;
	case DW_AT_abstract_origin: out->origin = reference_of(entry, attribute); break;
	case DW_AT_specification: out->origin = out->origin.offset ? out->origin : reference_of(entry, attribute); break;
	case DW_AT_stmt_list: out->line_table_offset = number_of(entry, attribute); break;
	case DW_AT_low_pc: out->low_address = address_of(entry, attribute); break;
	case DW_AT_high_pc: extent->high = attribute; break;
	case DW_AT_ranges: extent->list = attribute; break;
	default: break;
	}
	// clang-format on
}

// All at once, since libdwarf scans the entry anew for each attribute that it is asked for.
struct cal_attributes cal_entry_read(struct cal_entry entry, struct cal_ranges *ranges, uint64_t owner)
{
	struct cal_attributes attributes = { .name = "", .linkage_name = "", .producer = "" };
	Dwarf_Attribute *handles = NULL;
	Dwarf_Signed count = 0;
	if (dwarf_attrlist(entry.die, &handles, &count, error_of(entry)) != DW_DLV_OK)
		return attributes;
	struct extent extent = { 0 };
	for (Dwarf_Signed i = 0; i < count; i++)
		read_attribute(entry, handles[i], &attributes, &extent);
	if (ranges)
		add_ranges(entry, attributes.low_address, extent, ranges, owner);
	for (Dwarf_Signed i = 0; i < count; i++)
		dwarf_dealloc_attribute(handles[i]);
	dwarf_dealloc(entry.file->dwarf->debug, handles, DW_DLA_LIST);
	return attributes;
}
