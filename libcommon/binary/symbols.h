// Builds a module's symbols blob: the bounds of every function and variable, each with the best of its names.
#pragma once

#include "cal/resolver.h"
#include "decoded.h"
#include "elf_file.h"

// In rising order of preference, among candidates at one address.
enum cal_symbol_rank {
	CAL_RANK_BOUNDS,
	CAL_RANK_LABEL,
	CAL_RANK_LOCAL,
	CAL_RANK_WEAK,
	CAL_RANK_GLOBAL
};

struct cal_candidate {
	uint64_t elf_vaddr;
	uint64_t size;
	uint64_t limit; // with no size, it reaches to the next candidate or here
	const char *name;
	const char *file;
	enum cal_symbol_rank rank;
	bool is_indirect; // its code only chooses the function
};

// The names are borrowed, from the ELF files or from `arena`.
struct cal_candidates {
	CAL_ARRAY_FIELDS(struct cal_candidate);
	struct cal_arena arena;
};

void cal_candidates_release(struct cal_candidates *candidates);
void cal_candidates_write(struct cal_candidates *candidates, struct cal_buffer *blob);

// Adds name@plt for each stub. A stub for one of the file's own indirect functions is named after that candidate.
void cal_candidates_add_stubs(struct cal_candidates *candidates, const struct cal_elf *elf);

// Either file may be NULL.
void cal_symbols_of_elf(struct cal_elf *binary, const struct cal_elf *debug, struct cal_buffer *blob);

// Addresses are offsets from the start of the kernel's text.
CAL_CHECKED struct cal_error *cal_symbols_of_kernel(struct cal_buffer *blob);
