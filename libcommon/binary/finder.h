// Finds the files of a module's build. Whatever it returns has been checked to belong to that build.
#pragma once

#include "cal/resolver.h"
#include "elf_file.h"

// The binary itself: in the store, where it was, or along the search path. The error is about where it was.
CAL_CHECKED struct cal_error *cal_find_binary(const struct cal_binary *binary, const char *search_path,
					      struct cal_elf **out);

// Its separate debug file, by build id or by the link in `elf`, which may be NULL. NULL if there is none.
// *path is then set, for the caller to free.
struct cal_elf *cal_find_debug_file(const struct cal_binary *binary, const struct cal_elf *elf, const char *search_path,
				    char **path);

// The file into which dwz moved what `debug` shares with others, or NULL.
struct cal_elf *cal_find_shared_debug_file(const struct cal_elf *debug, const char *debug_path,
					   const char *search_path);
