#include "dwarf_adapter.h"

#ifdef DW_LIBDWARF_VERSION_MAJOR
#define OF_GENERATION(old, new) new
#else
#define OF_GENERATION(old, new) old
#endif

typedef OF_GENERATION(Dwarf_Half, Dwarf_Unsigned) section_index;
typedef OF_GENERATION(Dwarf_Obj_Access_Section, Dwarf_Obj_Access_Section_a) section_info;
typedef OF_GENERATION(Dwarf_Obj_Access_Methods, Dwarf_Obj_Access_Methods_a) access_methods;

// The names of the members differ by a prefix.
#define SECTION(member) OF_GENERATION(member, as_##member)
#define METHOD(member) OF_GENERATION(member, om_##member)

struct cal_dwarf_access {
	OF_GENERATION(Dwarf_Obj_Access_Interface, Dwarf_Obj_Access_Interface_a) interface;
};

// As in ELF, index 0 is no section.
static const struct cal_section *loaded_section(const struct cal_dwarf *dwarf, section_index index)
{
	const struct cal_section *section = index ? cal_elf_section(dwarf->elf, dwarf->names[index - 1]) : NULL;
	return section && section->contents.size ? section : NULL;
}

static int get_section_info(void *object, section_index index, section_info *info, int *error)
{
	const struct cal_dwarf *dwarf = object;
	const struct cal_section *section = loaded_section(dwarf, index);
	*error = 0;
	*info = (section_info){ .SECTION(name) = "" };
	if (section) {
		info->SECTION(name) = dwarf->names[index - 1];
		info->SECTION(type) = SHT_PROGBITS;
		info->SECTION(addr) = section->header.sh_addr;
		info->SECTION(size) = section->contents.size;
	}
	return DW_DLV_OK;
}

static int load_section(void *object, section_index index, Dwarf_Small **data, int *error)
{
	const struct cal_section *section = loaded_section(object, index);
	*error = 0;
	if (section)
		*data = (Dwarf_Small *)section->contents.data;
	return section ? DW_DLV_OK : DW_DLV_NO_ENTRY;
}

static OF_GENERATION(Dwarf_Endianness, Dwarf_Small) get_byte_order(void *object)
{
	(void)object;
	return OF_GENERATION(DW_OBJECT_LSB, DW_END_little);
}

static Dwarf_Small get_word_size(void *object)
{
	const struct cal_dwarf *dwarf = object;
	return (Dwarf_Small)(cal_elf_address_bits(dwarf->elf) / 8);
}

static Dwarf_Unsigned get_section_count(void *object)
{
	const struct cal_dwarf *dwarf = object;
	return dwarf->name_count + 1;
}

#ifdef DW_LIBDWARF_VERSION_MAJOR
// libdwarf refuses sizes beyond the file's, and decompressed sections exceed that.
static Dwarf_Unsigned get_file_size(void *object)
{
	Dwarf_Unsigned size = 1 << 20;
	for (section_index index = 0; index < get_section_count(object); index++) {
		const struct cal_section *section = loaded_section(object, index);
		size += section ? section->contents.size : 0;
	}
	return size;
}
#endif

static const access_methods methods = {
	.METHOD(get_section_info) = get_section_info,
	.METHOD(get_byte_order) = get_byte_order,
	.METHOD(get_length_size) = get_word_size,
	.METHOD(get_pointer_size) = get_word_size,
	.METHOD(get_section_count) = get_section_count,
	.METHOD(load_section) = load_section,
#ifdef DW_LIBDWARF_VERSION_MAJOR
	.om_get_filesize = get_file_size,
#endif
};

struct cal_error *cal_dwarf_open(const struct cal_elf *elf, const char *const *names, size_t name_count,
				 struct cal_dwarf **out)
{
	CAL_AUTO(cal_dwarf) dwarf = CAL_NEW(struct cal_dwarf);
	*dwarf = (struct cal_dwarf){ .elf = elf, .names = names, .name_count = name_count };
	dwarf->access = CAL_NEW(struct cal_dwarf_access);
	*dwarf->access = (struct cal_dwarf_access){ { dwarf, &methods } };

	dwarf_set_de_alloc_flag(0); // we free what we allocate, and spare libdwarf its search tree of allocations
	int result = dwarf_object_init_b(&dwarf->access->interface, NULL, NULL, DW_GROUPNUMBER_ANY, &dwarf->debug,
					 &dwarf->error);
	if (result != DW_DLV_OK)
		return result == DW_DLV_ERROR ? cal_dwarf_fail(dwarf) : cal_fail("there is no DWARF");
	*out = CAL_TAKE(dwarf);
	return NULL;
}

void cal_dwarf_free(struct cal_dwarf *dwarf)
{
	if (!dwarf)
		return;
	if (dwarf->debug)
		OF_GENERATION(dwarf_object_finish(dwarf->debug, &dwarf->error), dwarf_object_finish(dwarf->debug));
	free(dwarf->access);
	free(dwarf);
}

struct cal_error *cal_dwarf_fail(const struct cal_dwarf *dwarf)
{
	return cal_fail("corrupt DWARF (%.120s)", dwarf->error ? dwarf_errmsg(dwarf->error) : "no reason given");
}

bool cal_dwarf_fde_range(struct cal_dwarf *dwarf, Dwarf_Fde fde, uint64_t *start, uint64_t *size)
{
	Dwarf_Addr low = 0;
	Dwarf_Unsigned length = 0;
	int result = dwarf_get_fde_range(fde, &low, &length, NULL, NULL, NULL, NULL, NULL, &dwarf->error);
	*start = low;
	*size = length;
	return result == DW_DLV_OK;
}

bool cal_dwarf_is_signal_frame(struct cal_dwarf *dwarf, Dwarf_Fde fde)
{
	Dwarf_Cie cie = NULL;
	Dwarf_Unsigned size = 0;
	char *augmentation = NULL;
	return dwarf_get_cie_of_fde(fde, &cie, &dwarf->error) == DW_DLV_OK &&
	       dwarf_get_cie_info_b(cie, &size, NULL, &augmentation, NULL, NULL, NULL, NULL, NULL, NULL,
				    &dwarf->error) == DW_DLV_OK &&
	       augmentation && strchr(augmentation, 'S');
}

int64_t cal_dwarf_rule_offset(const Dwarf_Regtable_Entry3 *rule)
{
	return (int64_t)OF_GENERATION(rule->dw_offset_or_block_len, rule->dw_offset);
}

struct cal_bytes cal_dwarf_rule_expression(const Dwarf_Regtable_Entry3 *rule)
{
	return (struct cal_bytes){ OF_GENERATION(rule->dw_block_ptr, rule->dw_block.bl_data),
				   OF_GENERATION(rule->dw_offset_or_block_len, rule->dw_block.bl_len) };
}

void cal_dwarf_free_fdes(struct cal_dwarf *dwarf, Dwarf_Cie *cies, Dwarf_Signed cie_count, Dwarf_Fde *fdes,
			 Dwarf_Signed fde_count)
{
	OF_GENERATION(dwarf_fde_cie_list_dealloc, dwarf_dealloc_fde_cie_list)
	(dwarf->debug, cies, cie_count, fdes, fde_count);
}

void cal_dwarf_free_ranges(struct cal_dwarf *dwarf, Dwarf_Ranges *ranges, Dwarf_Signed count)
{
	OF_GENERATION(dwarf_ranges_dealloc, dwarf_dealloc_ranges)(dwarf->debug, ranges, count);
}

// Other producers really do use file 0; the GNU ones repeat it as file 1 and never name it.
bool cal_dwarf_starts_at_wrong_file(const char *producer, unsigned line_table_version)
{
	return OF_GENERATION(true, false) && line_table_version >= 5 && !strncmp(producer, "GNU ", strlen("GNU "));
}
