// Growable arrays of any type, and the byte buffer built on them. A zeroed array is empty. Growing moves the items.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "cal/base.h"

#define CAL_ARRAY_FIELDS(type) \
	type *items;           \
	size_t count;          \
	size_t capacity

#define CAL_ARRAY(type)                 \
	struct {                        \
		CAL_ARRAY_FIELDS(type); \
	}

// Frees a local array's items, its first member, at the end of its scope.
#define CAL_AUTO_ARRAY CAL_AUTO_FREE

void *cal_array_grow(void *items, size_t *capacity, size_t needed, size_t item_size) __attribute__((returns_nonnull));

#define cal_array_item_size(array) sizeof(typeof(*(array)->items))

// Makes room for `needed` items in all. Afterwards `items` is not NULL.
#define cal_array_reserve(array, needed)                                                             \
	do {                                                                                         \
		size_t needed_ = (needed);                                                           \
		if (needed_ > (array)->capacity || !(array)->items)                                  \
			(array)->items = cal_array_grow((array)->items, &(array)->capacity, needed_, \
							cal_array_item_size(array));                 \
	} while (0)

#define cal_array_push(array, ...)                             \
	do {                                                   \
		typeof(*(array)->items) item_ = (__VA_ARGS__); \
		cal_array_reserve(array, (array)->count + 1);  \
		(array)->items[(array)->count++] = item_;      \
	} while (0)

// Appends zeroed items until there are at least `minimum`.
#define cal_array_extend(array, minimum)                                                  \
	do {                                                                              \
		size_t minimum_ = (minimum);                                              \
		cal_array_reserve(array, minimum_);                                       \
		if (minimum_ > (array)->count) {                                          \
			memset((array)->items + (array)->count, 0,                        \
			       (minimum_ - (array)->count) * cal_array_item_size(array)); \
			(array)->count = minimum_;                                        \
		}                                                                         \
	} while (0)

// The item at `index`, as an lvalue, after extending the array to reach it: a table keyed by a dense id.
#define cal_array_at(array, index)                   \
	(*({                                         \
		size_t index_ = (index);             \
		cal_array_extend(array, index_ + 1); \
		&(array)->items[index_];             \
	}))

#define cal_array_sort(array, compare)                                                              \
	do {                                                                                        \
		if ((array)->count > 1)                                                             \
			qsort((array)->items, (array)->count, cal_array_item_size(array), compare); \
	} while (0)

#define cal_array_each(item, array)                                                                               \
	for (typeof(*(array)->items) *item = (array)->items; (item) && (item) != (array)->items + (array)->count; \
	     (item)++)

#define CAL_ARRAY_BYTES(array) \
	((struct cal_bytes){ (const uint8_t *)(array)->items, (array)->count * cal_array_item_size(array) })

// How many of the sorted items start at or below `key`. Each item begins with its uint64_t start.
size_t cal_count_at_or_below(const void *items, size_t count, size_t item_size, uint64_t key);

// Orders items by the uint64_t that each begins with.
int cal_compare_starts(const void *left, const void *right);

struct cal_numbers {
	CAL_ARRAY_FIELDS(uint64_t);
};

// Borrowed strings.
struct cal_words {
	CAL_ARRAY_FIELDS(const char *);
};

struct cal_buffer {
	CAL_ARRAY_FIELDS(uint8_t);
};

void cal_buffer_append(struct cal_buffer *buffer, const void *data, size_t size);
void cal_buffer_append_text(struct cal_buffer *buffer, const char *text);
void cal_buffer_printf(struct cal_buffer *buffer, const char *format, ...) CAL_PRINTF(2);

// Appends number / 10^decimals. printf() would take most of the time of a long table.
void cal_buffer_append_number(struct cal_buffer *buffer, uint64_t number, int decimals);

// The contents as a string, valid until the buffer changes. The terminator is not counted.
char *cal_buffer_text(struct cal_buffer *buffer);

static inline struct cal_bytes cal_buffer_bytes(const struct cal_buffer *buffer)
{
	return (struct cal_bytes){ buffer->items, buffer->count };
}
