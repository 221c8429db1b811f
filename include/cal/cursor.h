// The bounds-checked cursor through which all bytes from outside are parsed. A read past the end yields zeros and
// sets `failed` for good, so a parser reads a whole structure and checks once. Numbers are little-endian.
#pragma once

#include <string.h>

#include "cal/base.h"

struct cal_cursor {
	const uint8_t *at;
	const uint8_t *end;
	bool failed;
};

static inline struct cal_cursor cal_cursor_over(struct cal_bytes bytes)
{
	return (struct cal_cursor){ .at = bytes.data, .end = bytes.size ? bytes.data + bytes.size : bytes.data };
}

static inline size_t cal_cursor_left(const struct cal_cursor *cursor)
{
	return (size_t)(cursor->end - cursor->at);
}

static inline void cal_cursor_fail(struct cal_cursor *cursor)
{
	cursor->failed = true;
	cursor->at = cursor->end;
}

static inline struct cal_bytes cal_cursor_bytes(struct cal_cursor *cursor, uint64_t size)
{
	if (size > cal_cursor_left(cursor)) {
		cal_cursor_fail(cursor);
		return (struct cal_bytes){ cursor->end, 0 };
	}
	struct cal_bytes bytes = { cursor->at, size };
	if (size)
		cursor->at += size;
	return bytes;
}

// An unsigned number of 1 to 8 bytes.
static inline uint64_t cal_cursor_number(struct cal_cursor *cursor, size_t size)
{
	uint64_t number = 0;
	struct cal_bytes bytes = cal_cursor_bytes(cursor, size);
	if (bytes.size)
		memcpy(&number, bytes.data, size);
	return number;
}

static inline uint32_t cal_cursor_u32(struct cal_cursor *cursor)
{
	return (uint32_t)cal_cursor_number(cursor, 4);
}

static inline uint64_t cal_cursor_u64(struct cal_cursor *cursor)
{
	return cal_cursor_number(cursor, 8);
}

// Unsigned LEB128 of at most 64 bits.
static inline uint64_t cal_cursor_varint(struct cal_cursor *cursor)
{
	uint64_t number = 0;
	for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;
		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	cal_cursor_fail(cursor);
	return 0;
}

// Signed LEB128.
static inline int64_t cal_cursor_signed_varint(struct cal_cursor *cursor)
{
	size_t left = cal_cursor_left(cursor);
	uint64_t number = cal_cursor_varint(cursor);
	size_t bits = 7 * (left - cal_cursor_left(cursor));
	return bits && bits < 64 ? (int64_t)(number << (64 - bits)) >> (64 - bits) : (int64_t)number;
}

// A string and its terminating zero; "" if there is no terminator.
static inline const char *cal_cursor_text(struct cal_cursor *cursor)
{
	size_t left = cal_cursor_left(cursor);
	size_t length = left ? strnlen((const char *)cursor->at, left) : 0;
	struct cal_bytes bytes = cal_cursor_bytes(cursor, length + 1);
	return bytes.size ? (const char *)bytes.data : "";
}
