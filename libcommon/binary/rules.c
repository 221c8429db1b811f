// Looks unwind rules up through libdwarf, one address at a time: listing all rows is quadratic in a function's size.
#include "rule.h"

#include "dwarf_adapter.h"

enum {
	// Hand-written code may save vector registers, and libdwarf refuses a register beyond its table.
	TABLE_SIZE = 68,
	// The dynamic loader's entry code has no rules, and is no longer than this.
	ENTRY_CODE_SIZE = 64,
};

static const char *const section_names[] = { ".eh_frame", ".debug_frame" };

struct entry_list {
	Dwarf_Cie *cies;
	Dwarf_Signed cie_count;
	Dwarf_Fde *fdes;
	Dwarf_Signed fde_count;
	bool is_read;
};

struct cal_rules {
	const struct cal_elf *elf;
	bool stands_alone;
	bool is_open;
	struct cal_dwarf *dwarf; // NULL if there are no rules
	struct entry_list lists[CAL_COUNT(section_names)];
	struct cal_strings expressions;
	struct cal_strings rules; // most addresses share theirs
};

struct cal_rules *cal_rules_new(struct cal_elf *elf)
{
	struct cal_rules *rules = CAL_NEW(struct cal_rules);
	rules->elf = elf;
	rules->stands_alone = cal_elf_stands_alone(elf);
	for (size_t i = 0; i < CAL_COUNT(section_names); i++)
		cal_elf_copy_section(elf, section_names[i]);
	return rules;
}

void cal_rules_free(struct cal_rules *rules)
{
	if (!rules)
		return;
	for (const struct entry_list *list = rules->lists; list < rules->lists + CAL_COUNT(rules->lists); list++)
		if (list->fdes || list->cies)
			cal_dwarf_free_fdes(rules->dwarf, list->cies, list->cie_count, list->fdes, list->fde_count);
	cal_dwarf_free(rules->dwarf);
	cal_strings_release(&rules->expressions);
	cal_strings_release(&rules->rules);
	free(rules);
}

static struct cal_dwarf *open_dwarf(struct cal_rules *rules)
{
	if (rules->is_open)
		return rules->dwarf;
	rules->is_open = true;
	cal_error_free(cal_dwarf_open(rules->elf, section_names, CAL_COUNT(section_names), &rules->dwarf));
	if (rules->dwarf) {
		dwarf_set_frame_rule_table_size(rules->dwarf->debug, TABLE_SIZE);
		dwarf_set_frame_rule_initial_value(rules->dwarf->debug, DW_FRAME_SAME_VAL);
		dwarf_set_frame_cfa_value(rules->dwarf->debug, DW_FRAME_CFA_COL3);
	}
	return rules->dwarf;
}

static const struct entry_list *read_list(struct cal_rules *rules, size_t section)
{
	struct entry_list *list = &rules->lists[section];
	struct cal_dwarf *dwarf = open_dwarf(rules);
	if (dwarf && !list->is_read) {
		typeof(dwarf_get_fde_list) *read = section ? dwarf_get_fde_list : dwarf_get_fde_list_eh;
		if (read(dwarf->debug, &list->cies, &list->cie_count, &list->fdes, &list->fde_count, &dwarf->error) !=
		    DW_DLV_OK)
			*list = (struct entry_list){ 0 };
		list->is_read = true;
	}
	return list;
}

static Dwarf_Fde find_entry(struct cal_rules *rules, uint64_t elf_vaddr)
{
	for (size_t section = 0; section < CAL_COUNT(section_names); section++) {
		const struct entry_list *list = read_list(rules, section);
		Dwarf_Fde fde = NULL;
		Dwarf_Addr low = 0;
		Dwarf_Addr high = 0;
		if (list->fde_count > 0 &&
		    dwarf_get_fde_at_pc(list->fdes, elf_vaddr, &fde, &low, &high, &rules->dwarf->error) == DW_DLV_OK)
			return fde;
	}
	return NULL;
}

static struct cal_recipe recipe_of(struct cal_rules *rules, const Dwarf_Regtable_Entry3 *entry, bool is_frame)
{
	if (entry->dw_value_type == DW_EXPR_EXPRESSION || entry->dw_value_type == DW_EXPR_VAL_EXPRESSION) {
		struct cal_bytes expression = cal_dwarf_rule_expression(entry);
		bool is_value = is_frame || entry->dw_value_type == DW_EXPR_VAL_EXPRESSION;
		return (struct cal_recipe){
			.kind = is_value ? CAL_RECIPE_EXPRESSION : CAL_RECIPE_AT_EXPRESSION,
			.operand = (int32_t)cal_strings_intern(&rules->expressions, expression.data, expression.size),
		};
	}
	int64_t offset = entry->dw_offset_relevant ? cal_dwarf_rule_offset(entry) : 0;
	struct cal_recipe recipe = { .kind = CAL_RECIPE_UNDEFINED, .operand = (int32_t)offset };
	if (recipe.operand != offset)
		return recipe;
	if (entry->dw_value_type == DW_EXPR_VAL_OFFSET) {
		recipe.kind = CAL_RECIPE_FRAME;
	} else if (entry->dw_regnum == DW_FRAME_CFA_COL3) {
		recipe.kind = CAL_RECIPE_AT_FRAME;
	} else if (entry->dw_regnum < CAL_REGISTER_COUNT) {
		recipe.kind = CAL_RECIPE_REGISTER;
		recipe.source = (uint8_t)entry->dw_regnum;
	}
	return recipe;
}

static bool has_plain_rule(const Dwarf_Regtable_Entry3 *entry, Dwarf_Half rule)
{
	return entry->dw_value_type == DW_EXPR_OFFSET && entry->dw_regnum == rule;
}

static bool read_rule(struct cal_rules *rules, Dwarf_Fde fde, uint64_t elf_vaddr, struct cal_rule *rule)
{
	Dwarf_Regtable_Entry3 entries[TABLE_SIZE] = { 0 };
	Dwarf_Regtable3 table = { .rt3_reg_table_size = TABLE_SIZE, .rt3_rules = entries };
	Dwarf_Addr row = 0;
	if (dwarf_get_fde_info_for_all_regs3(fde, elf_vaddr, &table, &row, &rules->dwarf->error) != DW_DLV_OK)
		return false;

	rule->frame = recipe_of(rules, &table.rt3_cfa_rule, true);
	rule->is_signal_frame = cal_dwarf_is_signal_frame(rules->dwarf, fde);
	rule->is_root = has_plain_rule(&entries[CAL_REGISTER_PC], DW_FRAME_UNDEFINED_VAL);
	for (int target = 0; target < CAL_REGISTER_COUNT; target++) {
		if (has_plain_rule(&entries[target], DW_FRAME_SAME_VAL))
			continue;
		rule->registers[rule->count] = recipe_of(rules, &entries[target], false);
		rule->registers[rule->count++].target = (uint16_t)target;
	}
	return rule->is_root || !has_plain_rule(&entries[CAL_REGISTER_PC], DW_FRAME_SAME_VAL);
}

// Whether code with no rules runs on from the point where the kernel starts a process.
static bool is_entry_code(struct cal_rules *rules, uint64_t elf_vaddr)
{
	uint64_t entry = rules->elf->header.e_entry;
	if (!rules->stands_alone || elf_vaddr - entry >= ENTRY_CODE_SIZE || !read_list(rules, 0)->fde_count)
		return false;
	for (uint64_t address = entry; address < elf_vaddr; address++)
		if (find_entry(rules, address))
			return false;
	return true;
}

const struct cal_rule *cal_rules_find(struct cal_rules *rules, uint64_t elf_vaddr)
{
	struct cal_rule rule = { .expressions = &rules->expressions };
	Dwarf_Fde fde = find_entry(rules, elf_vaddr);
	rule.is_root = !fde && is_entry_code(rules, elf_vaddr);
	if (fde ? !read_rule(rules, fde, elf_vaddr, &rule) : !rule.is_root)
		return NULL;
	size_t size = offsetof(struct cal_rule, registers) + rule.count * sizeof(rule.registers[0]);
	return (const void *)cal_strings_bytes(&rules->rules, cal_strings_intern(&rules->rules, &rule, size)).data;
}

void cal_rules_each_function(struct cal_rules *rules, void (*found)(void *, uint64_t start, uint64_t size),
			     void *context)
{
	for (size_t section = 0; section < CAL_COUNT(section_names); section++) {
		const struct entry_list *list = read_list(rules, section);
		for (Dwarf_Signed i = 0; i < list->fde_count; i++) {
			uint64_t start = 0;
			uint64_t size = 0;
			if (cal_dwarf_fde_range(rules->dwarf, list->fdes[i], &start, &size) && start && size)
				found(context, start, size);
		}
	}
}
