// An ELF file of either class: its identity, its addresses and its contents. One thread for each.
#pragma once

#include <sys/stat.h>

#include "cal/array.h"
#include "cal/error.h"

// What tells one build from another: the build id in hexadecimal, or "xxh" and a hash of the contents.
// Empty if it is not known. It is safe as part of a file name.
struct cal_identity {
	char text[132];
};

struct cal_identity cal_identity_of_build_id(struct cal_bytes build_id);

// Returns false for text that is no identity.
bool cal_identity_parse(const char *text, struct cal_identity *out);

// From a run of ELF notes; empty if they hold no build id.
struct cal_identity cal_identity_of_notes(struct cal_bytes notes);

struct cal_elf;

// This path opens a copy of this process's vDSO.
#define CAL_VDSO_PATH "[vdso]"

CAL_CHECKED struct cal_error *cal_elf_open(const char *path, struct cal_elf **out);
void cal_elf_free(struct cal_elf *elf);
CAL_DEFINE_AUTO(cal_elf)

// As it was when the file was opened.
const struct stat *cal_elf_status(const struct cal_elf *elf);

// Empty if the file has none.
struct cal_identity cal_elf_build_id(const struct cal_elf *elf);

// Reads the whole file if it has no build id.
struct cal_identity cal_elf_identity(struct cal_elf *elf);

unsigned cal_elf_address_bits(const struct cal_elf *elf);
bool cal_elf_has_section(const struct cal_elf *elf, const char *name);

// The ELF address of the code at a file offset. False, with *elf_vaddr untouched, if no segment holds it.
bool cal_elf_address_of(const struct cal_elf *elf, uint64_t file_offset, uint64_t *elf_vaddr);

// The same for the start of a mapping of code, which may begin a little before its segment.
bool cal_elf_address_of_page(const struct cal_elf *elf, uint64_t file_offset, uint64_t *elf_vaddr);
// Whether a segment holds the address once the file is loaded, zeroed data included.
bool cal_elf_holds(const struct cal_elf *elf, uint64_t elf_vaddr);
// Replaces the buffer's contents by the code at an address.
bool cal_elf_read_code(const struct cal_elf *elf, uint64_t elf_vaddr, size_t size, struct cal_buffer *code);

// Hands over the descriptor. Only what has been loaded from the file, and its addresses, stay usable.
int cal_elf_detach(struct cal_elf *elf);
