// Decodes a module's DWARF into the forms of decoded.h, a unit at a time. All but loading belongs in a worker process.
#pragma once

#include "cal/map.h"
#include "decoded.h"
#include "dwarf_adapter.h"

// The source files of one unit's line table.
struct cal_file_table {
	char **names;
	size_t count;
	unsigned version;
};

struct cal_debug_file {
	struct cal_debug_info *info;
	const struct cal_elf *elf;
	struct cal_dwarf *dwarf;
	struct cal_map table_of_unit; // from a unit's offset to its place in `tables`, plus 1
	CAL_ARRAY(struct cal_file_table) tables;
};

struct cal_debug_info {
	struct cal_debug_file main;
	struct cal_debug_file shared; // what dwz moved out of it; its `elf` may be NULL
	uint64_t code_start;
	struct cal_blob symbols; // set by the caller before decoding
};

// Maps and decompresses the sections, for workers forked later to share.
CAL_CHECKED struct cal_error *cal_debug_info_load(struct cal_debug_info *info);

CAL_CHECKED struct cal_error *cal_debug_info_index(struct cal_debug_info *info, struct cal_buffer *blob);
CAL_CHECKED struct cal_error *cal_debug_info_decode(struct cal_debug_info *info, uint64_t unit_offset,
						    struct cal_buffer *blob);

// The rest is shared by the decoders.

// A debugging information entry. Releasing one that holds none is harmless.
struct cal_entry {
	struct cal_debug_file *file;
	Dwarf_Die die;
};

void cal_entry_release(struct cal_entry *entry);

// Where an attribute refers to. The offset is 0 if there is nothing to find.
struct cal_reference {
	struct cal_debug_file *file;
	uint64_t offset;
};

bool cal_entry_at(struct cal_reference reference, struct cal_entry *out);

// Those that we use. Absent ones are 0 or "".
struct cal_attributes {
	const char *name;
	const char *linkage_name;
	const char *producer;
	bool is_declaration;
	bool has_file; // file 0 is a real one since DWARF 5
	uint64_t file;
	uint32_t line;
	uint64_t call_file;
	uint32_t call_line;
	uint32_t discriminator;
	struct cal_reference origin; // the abstract origin, or else the specification
	uint64_t line_table_offset;
	uint64_t low_address;
};

struct cal_range {
	uint64_t start;
	uint64_t end;
	uint64_t owner;
};

struct cal_ranges {
	CAL_ARRAY_FIELDS(struct cal_range);
	uint64_t unit_base; // the address that the unit's range lists count from
};

// Unless `ranges` is NULL, it gets the entry's address ranges with this owner, but for those of dropped code.
struct cal_attributes cal_entry_read(struct cal_entry entry, struct cal_ranges *ranges, uint64_t owner);

// The file table of the entry's unit, valid until the next call; and a file in it, or "".
const struct cal_file_table *cal_entry_files(struct cal_entry entry);
const char *cal_file_name(const struct cal_file_table *table, uint64_t number);

// A unit's blob in the making.
struct cal_unit {
	struct cal_debug_info *info;
	struct cal_entry root;
	struct cal_attributes attributes; // the root's
	struct cal_pool pool;
	CAL_ARRAY(uint32_t) files; // by number: the offset in `pool`, or 0 before the first use
	CAL_ARRAY(struct cal_line) lines;
	CAL_ARRAY(struct cal_span) spans;
	CAL_ARRAY(struct cal_scope) scopes;
	CAL_ARRAY(struct cal_declaration) declarations;
};

// The offset in the pool of one of the unit's own files.
uint32_t cal_unit_file(struct cal_unit *unit, uint64_t number);

CAL_CHECKED struct cal_error *cal_unit_read_lines(struct cal_unit *unit);

// Needs the lines.
CAL_CHECKED struct cal_error *cal_unit_read_scopes(struct cal_unit *unit);
