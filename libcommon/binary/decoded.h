// What the workers decode from a binary, in flat forms that cross a pipe and are kept in the cache as they are.
// A change to any of them, or to what the decoders put in them, needs a new CAL_DECODED_VERSION.
#pragma once

#include "cal/intern.h"

enum {
	CAL_DECODED_VERSION = 3
};

// A blob is a few arrays and a pool of strings, which the arrays refer to by offset. Offset 0 is "".
enum {
	CAL_BLOB_ARRAYS = 4
};

struct cal_blob {
	struct cal_bytes arrays[CAL_BLOB_ARRAYS];
	const char *strings;
};

// A zeroed pool is empty.
struct cal_pool {
	struct cal_buffer text;
	struct cal_strings known;
	CAL_ARRAY(uint32_t) offsets; // by id in `known`
};

uint32_t cal_pool_add(struct cal_pool *pool, const char *text);

// For a text that is unlikely to be there already.
uint32_t cal_pool_append(struct cal_pool *pool, const char *text);
void cal_pool_release(struct cal_pool *pool);

void cal_blob_write(struct cal_buffer *out, const struct cal_bytes arrays[static CAL_BLOB_ARRAYS],
		    const struct cal_pool *pool);

// `bytes` are what cal_blob_write() wrote, or none for an empty blob.
struct cal_blob cal_blob_read(struct cal_bytes bytes);

// The last item of a sorted array that starts at or below `address`, or NULL.
const void *cal_blob_search(struct cal_bytes array, size_t item_size, uint64_t address);

// The symbols blob has one array, sorted and without overlaps.
struct cal_function_symbol {
	uint64_t elf_vaddr;
	uint64_t size;
	uint32_t name; // 0 if only the unwind tables know the function
	uint32_t file; // for a local symbol
};

// The index blob has one array, sorted and without overlaps.
struct cal_unit_range {
	uint64_t start;
	uint64_t end;
	uint64_t unit_offset; // of the unit's first entry in .debug_info
};

// A unit's blob has these.
enum {
	CAL_UNIT_LINES,
	CAL_UNIT_SPANS,
	CAL_UNIT_SCOPES,
	CAL_UNIT_DECLARATIONS
};

// Lines and spans are sorted, and each lasts until the next.
struct cal_line {
	uint64_t start;
	uint32_t file; // 0 in a gap
	uint32_t line;
	uint32_t discriminator;
	uint32_t order; // while sorting
};

struct cal_span {
	uint64_t start;
	uint64_t scope; // the innermost; 0 in a gap
};

// A function's code, or a copy of it inlined in `parent`. Item 0 of the scopes and declarations is a blank.
struct cal_scope {
	uint32_t parent;
	uint32_t declaration;
	uint32_t call_file;
	uint32_t call_line;
	uint32_t call_discriminator;
};

struct cal_declaration {
	uint32_t name;
	uint32_t linkage_name;
	uint32_t file;
	uint32_t line;
};
