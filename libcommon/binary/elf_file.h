// The inside of an ELF file, for this folder.
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "cal/elf.h"

struct cal_section {
	const char *name;
	Elf_Scn *handle;
	GElf_Shdr header;
	struct cal_bytes contents; // once loaded, and decompressed
	void *mapping;
	size_t mapping_size;
};

struct cal_elf {
	int descriptor;
	struct stat status;
	Elf *handle;
	GElf_Ehdr header;
	CAL_ARRAY(GElf_Phdr) segments;
	CAL_ARRAY(struct cal_section) sections; // by ELF index
};

// NULL unless the file has the section's contents. ".debug_x" also finds ".zdebug_x".
struct cal_section *cal_elf_section(const struct cal_elf *elf, const char *name);

enum cal_loading {
	CAL_LOAD_MAPPED, // touching it raises SIGBUS if the file has been cut since
	CAL_LOAD_COPIED,
};

CAL_CHECKED struct cal_error *cal_section_load(const struct cal_elf *elf, struct cal_section *section,
					       enum cal_loading loading);
void cal_section_unload(struct cal_section *section);

// Empty if the section is absent or unreadable.
struct cal_bytes cal_elf_copy_section(const struct cal_elf *elf, const char *name);

// Passes the whole file to `consume`, a piece at a time.
bool cal_elf_scan(const struct cal_elf *elf, void (*consume)(void *, const void *, size_t), void *context);

// Whether it is the dynamic loader or a static program, so that the kernel starts a process at its entry point.
bool cal_elf_stands_alone(const struct cal_elf *elf);

// The lowest address of code. Debug data for code that the linker dropped points below it.
uint64_t cal_elf_code_start(const struct cal_elf *elf);
// NULL if the address is not of code.
const struct cal_section *cal_elf_code_section(const struct cal_elf *elf, uint64_t elf_vaddr);
