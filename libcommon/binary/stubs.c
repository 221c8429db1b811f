// Names the stubs of x86-64 procedure linkage tables by the slot that each jumps through, whatever their layout.
#include "symbols.h"

#include "cal/cursor.h"
#include "cal/map.h"

enum {
	JUMP_SIZE = 6
}; // jmp *slot(%rip)

struct slots {
	struct cal_map index; // from a slot's address to its place in `names`, plus 1
	struct cal_words names;
};

static void slots_release(struct slots *slots)
{
	cal_map_release(&slots->index);
	free(slots->names.items);
}

static const char *name_at(const struct cal_candidates *candidates, uint64_t elf_vaddr)
{
	const char *best = NULL;
	cal_array_each(candidate, candidates)
		if (candidate->elf_vaddr == elf_vaddr && (!best || strlen(candidate->name) < strlen(best)))
			best = candidate->name;
	return best;
}

static void read_relocations(const struct cal_elf *elf, const struct cal_section *section,
			     const struct cal_candidates *candidates, struct slots *slots)
{
	if (section->header.sh_type != SHT_RELA || section->header.sh_link >= elf->sections.count)
		return;
	const struct cal_section *table = &elf->sections.items[section->header.sh_link];
	Elf_Data *relocations = elf_getdata(section->handle, NULL);
	Elf_Data *symbols = elf_getdata(table->handle, NULL);
	GElf_Rela relocation;
	for (int i = 0; relocations && gelf_getrela(relocations, i, &relocation); i++) {
		uint64_t type = GELF_R_TYPE(relocation.r_info);
		const char *name = NULL;
		GElf_Sym symbol;
		if (type == R_X86_64_IRELATIVE)
			name = name_at(candidates, (uint64_t)relocation.r_addend);
		else if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
			 gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
			name = elf_strptr(elf->handle, table->header.sh_link, symbol.st_name);
		if (name && *name) {
			cal_array_push(&slots->names, name);
			cal_map_set(&slots->index, relocation.r_offset, slots->names.count);
		}
	}
}

static const char *target_of(const struct slots *slots, struct cal_bytes stub, uint64_t elf_vaddr)
{
	for (size_t at = 0; at + JUMP_SIZE <= stub.size; at++) {
		struct cal_cursor jump = cal_cursor_over((struct cal_bytes){ stub.data + at, JUMP_SIZE });
		if (cal_cursor_number(&jump, 2) != 0x25ff)
			continue;
		uint64_t slot = elf_vaddr + at + JUMP_SIZE + (uint64_t)(int64_t)(int32_t)cal_cursor_u32(&jump);
		uint64_t place = cal_map_get(&slots->index, slot);
		if (place)
			return slots->names.items[place - 1];
	}
	return NULL;
}

static void add_table(struct cal_candidates *candidates, const struct cal_elf *elf, const struct slots *slots,
		      const char *section_name)
{
	struct cal_bytes code = cal_elf_copy_section(elf, section_name);
	if (!code.size)
		return;
	const GElf_Shdr *header = &cal_elf_section(elf, section_name)->header;
	size_t stub_size = header->sh_entsize == 8 || header->sh_addralign == 8 ? 8 : 16;
	for (size_t at = 0; at + stub_size <= code.size; at += stub_size) {
		uint64_t elf_vaddr = header->sh_addr + at;
		const char *target = target_of(slots, (struct cal_bytes){ code.data + at, stub_size }, elf_vaddr);
		CAL_AUTO_FREE char *name = target ? cal_format("%s@plt", target) : cal_format("%s", "");
		cal_array_push(candidates, (struct cal_candidate){
						   .elf_vaddr = elf_vaddr,
						   .size = stub_size,
						   .name = cal_arena_copy(&candidates->arena, name, strlen(name)),
						   .file = "",
						   .rank = target ? CAL_RANK_LOCAL : CAL_RANK_BOUNDS,
					   });
	}
}

void cal_candidates_add_stubs(struct cal_candidates *candidates, const struct cal_elf *elf)
{
	static const char *const tables[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	if (elf->header.e_machine != EM_X86_64)
		return;
	CAL_SCOPED(slots) slots = { 0 };
	cal_array_each(section, &elf->sections)
		read_relocations(elf, section, candidates, &slots);
	for (size_t i = 0; i < CAL_COUNT(tables); i++)
		add_table(candidates, elf, &slots, tables[i]);
}
