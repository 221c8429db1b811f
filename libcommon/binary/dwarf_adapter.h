// The one place that knows the two generations of libdwarf apart: 20210528, and 0.11 to 2.x.
// libdwarf is not thread-safe, even with a handle for each thread.
#pragma once

#include <dwarf.h>
#include <libdwarf.h>

#include "elf_file.h"

// libdwarf reads sections that we have loaded: the older generation cannot decompress zstd, and mapping is faster.
struct cal_dwarf {
	Dwarf_Debug debug;
	Dwarf_Error error; // for every call; its contents go when the handle does
	const struct cal_elf *elf;
	const char *const *names;
	size_t name_count;
	struct cal_dwarf_access *access;
};

// Uses those of the named sections that are loaded. `names` and `elf` must outlast the handle.
CAL_CHECKED struct cal_error *cal_dwarf_open(const struct cal_elf *elf, const char *const *names, size_t name_count,
					     struct cal_dwarf **out);
void cal_dwarf_free(struct cal_dwarf *dwarf);
CAL_DEFINE_AUTO(cal_dwarf)

// For a call that returned DW_DLV_ERROR.
CAL_CHECKED struct cal_error *cal_dwarf_fail(const struct cal_dwarf *dwarf) __attribute__((returns_nonnull));

// The address range of a frame description entry.
bool cal_dwarf_fde_range(struct cal_dwarf *dwarf, Dwarf_Fde fde, uint64_t *start, uint64_t *size);
bool cal_dwarf_is_signal_frame(struct cal_dwarf *dwarf, Dwarf_Fde fde);
int64_t cal_dwarf_rule_offset(const Dwarf_Regtable_Entry3 *rule);
struct cal_bytes cal_dwarf_rule_expression(const Dwarf_Regtable_Entry3 *rule);

void cal_dwarf_free_fdes(struct cal_dwarf *dwarf, Dwarf_Cie *cies, Dwarf_Signed cie_count, Dwarf_Fde *fdes,
			 Dwarf_Signed fde_count);
void cal_dwarf_free_ranges(struct cal_dwarf *dwarf, Dwarf_Ranges *ranges, Dwarf_Signed count);

// Whether the line table of a unit by this producer starts its sequences at file 0 where it should be file 1.
bool cal_dwarf_starts_at_wrong_file(const char *producer, unsigned line_table_version);
