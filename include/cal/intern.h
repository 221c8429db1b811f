// Interners give equal values one dense id, from 1. Id 0 always reads as the empty string or a row of zeros,
// though interning such a row gives it an id of its own.
// A zeroed set of strings is empty; a set of rows needs its width first.
#pragma once

#include "cal/arena.h"
#include "cal/array.h"

// A hash index over the ids of an interner. It catches up at each search, so appending alone never pays for it.
struct cal_index {
	struct cal_index_slot *slots;
	size_t capacity;
	size_t last_id;
};

// Byte strings. They never move, and each is followed by a zero byte.
struct cal_strings {
	CAL_ARRAY(struct cal_bytes) entries; // id - 1
	struct cal_arena arena;
	struct cal_index index;
};

uint64_t cal_strings_append(struct cal_strings *strings, const void *data, size_t size);
uint64_t cal_strings_intern(struct cal_strings *strings, const void *data, size_t size);
// 0 if the string is not there.
uint64_t cal_strings_find(struct cal_strings *strings, const void *data, size_t size);
void cal_strings_release(struct cal_strings *strings);

static inline uint64_t cal_strings_intern_text(struct cal_strings *strings, const char *text)
{
	return cal_strings_intern(strings, text, strlen(text));
}

static inline struct cal_bytes cal_strings_bytes(const struct cal_strings *strings, uint64_t id)
{
	return id ? strings->entries.items[id - 1] : (struct cal_bytes){ (const uint8_t *)"", 0 };
}

static inline const char *cal_strings_text(const struct cal_strings *strings, uint64_t id)
{
	return (const char *)cal_strings_bytes(strings, id).data;
}

// Rows of `width` 64-bit words. Adding a row moves them all.
struct cal_rows {
	size_t width;
	size_t count; // the highest id
	struct cal_numbers words;
	struct cal_index index;
};

#define CAL_WIDTH(row_type) (sizeof(row_type) / sizeof(uint64_t))

void cal_rows_init(struct cal_rows *rows, size_t width);
void cal_rows_release(struct cal_rows *rows);

// Adds `count` rows of zeros and returns the first.
uint64_t *cal_rows_extend(struct cal_rows *rows, size_t count);
uint64_t cal_rows_append(struct cal_rows *rows, const void *row);
uint64_t cal_rows_intern(struct cal_rows *rows, const void *row);

static inline uint64_t *cal_rows_at(const struct cal_rows *rows, uint64_t id)
{
	return rows->words.items + id * rows->width;
}

uint64_t cal_hash(const void *data, size_t size);
