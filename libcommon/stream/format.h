// The constants and the column coding of formats/stream.md, shared by the writer and the reader.
#pragma once

#include "cal/cursor.h"
#include "cal/tables.h"

// A skippable zstd frame.
#define CAL_MARKER "\x5c\x2a\x4d\x18\x08\0\0\0calpart\n"
#define CAL_MAGIC "calstream"

enum {
	CAL_MARKER_SIZE = sizeof(CAL_MARKER) - 1,
	CAL_MAGIC_SIZE = sizeof(CAL_MAGIC) - 1,
	CAL_FORMAT_VERSION = 1,

	CAL_MAX_FRAME_SIZE = 16 << 20, // both compressed and not
	CAL_MAX_FRAME_CELLS = 4 << 20,
	CAL_MAX_ID = INT32_MAX,
};

// A reader skips the odd types that it does not know, and stops at the even ones.
enum {
	CAL_PART_TYPE = 2,
	CAL_END_TYPE = 4,
	CAL_SAMPLES_TYPE = 6,
	CAL_FIRST_TABLE_TYPE = 8, // the tables follow in their order, two apart
};

void cal_put_varint(struct cal_buffer *out, uint64_t number);

// A column is `count` cells, `stride` words apart.
void cal_column_encode(struct cal_buffer *out, const uint64_t *cells, size_t count, size_t stride);

// Returns the largest cell. A malformed column fails the cursor.
uint64_t cal_column_decode(struct cal_cursor *cursor, uint64_t *cells, size_t count, size_t stride);
