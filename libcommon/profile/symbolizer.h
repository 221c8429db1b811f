// Adds functions, frames and symbols to tables, for each location that has none.
#pragma once

#include "cal/elf.h"
#include "cal/profile.h"

struct cal_symbolizer *cal_symbolizer_new(struct cal_tables *tables, const struct cal_symbol_settings *settings,
					  struct cal_console *console);
void cal_symbolizer_free(struct cal_symbolizer *symbolizer);
CAL_DEFINE_AUTO(cal_symbolizer)

// Gets ahead while more input is awaited, but leaves most of the machine to the program that is being measured.
// Returns whether it has caught up.
bool cal_symbolizer_advance(struct cal_symbolizer *symbolizer);

// Resolves all that is left.
void cal_symbolizer_finish(struct cal_symbolizer *symbolizer);

struct cal_tables *cal_symbolizer_tables(const struct cal_symbolizer *symbolizer);

// Calls `use` with the file that holds a module's code, if that can be had.
void cal_symbolizer_with_elf(struct cal_symbolizer *symbolizer, uint64_t id,
			     void (*use)(void *, const struct cal_elf *), void *context);

// Adds what a report needs to annotate the hottest functions without the binaries: their code, and checksums of their
// source files. `weights` are by location.
void cal_symbolizer_add_hot(struct cal_symbolizer *symbolizer, const struct cal_numbers *weights);
