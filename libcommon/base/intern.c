#include "cal/intern.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct cal_index_slot {
	uint32_t id;
	uint32_t hash;
};

// The bytes of one id in a set of strings or rows.
typedef struct cal_bytes value_of(const void *set, uint64_t id);

uint64_t cal_hash(const void *data, size_t size)
{
	return XXH3_64bits(data, size);
}

static void place(struct cal_index *index, struct cal_index_slot slot)
{
	size_t mask = index->capacity - 1;
	size_t at = slot.hash & mask;
	while (index->slots[at].id)
		at = (at + 1) & mask;
	index->slots[at] = slot;
}

static void grow(struct cal_index *index)
{
	struct cal_index old = *index;
	index->capacity = old.capacity ? old.capacity * 2 : 16;
	index->slots = cal_allocate(index->capacity, sizeof(*index->slots));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].id)
			place(index, old.slots[i]);
	free(old.slots);
}

static void index_next(struct cal_index *index, uint32_t hash)
{
	if (index->last_id >= index->capacity / 2)
		grow(index);
	place(index, (struct cal_index_slot){ (uint32_t)++index->last_id, hash });
}

// The id of `wanted` among the set's `count` values, or 0.
static inline uint64_t find(struct cal_index *index, const void *set, size_t count, value_of *value,
			    struct cal_bytes wanted)
{
	while (index->last_id < count) {
		struct cal_bytes appended = value(set, index->last_id + 1);
		index_next(index, (uint32_t)cal_hash(appended.data, appended.size));
	}

	uint32_t hash = (uint32_t)cal_hash(wanted.data, wanted.size);
	size_t mask = index->capacity - 1;
	for (size_t at = hash & mask; count && index->slots[at].id; at = (at + 1) & mask) {
		if (index->slots[at].hash != hash)
			continue;
		struct cal_bytes found = value(set, index->slots[at].id);
		if (found.size == wanted.size && !memcmp(found.data, wanted.data, wanted.size))
			return index->slots[at].id;
	}
	return 0;
}

static struct cal_bytes string_value(const void *set, uint64_t id)
{
	return cal_strings_bytes(set, id);
}

uint64_t cal_strings_append(struct cal_strings *strings, const void *data, size_t size)
{
	cal_array_push(&strings->entries, (struct cal_bytes){ cal_arena_copy(&strings->arena, data, size), size });
	return strings->entries.count;
}

uint64_t cal_strings_find(struct cal_strings *strings, const void *data, size_t size)
{
	struct cal_bytes wanted = { data, size };
	return size ? find(&strings->index, strings, strings->entries.count, string_value, wanted) : 0;
}

uint64_t cal_strings_intern(struct cal_strings *strings, const void *data, size_t size)
{
	uint64_t id = cal_strings_find(strings, data, size);
	return id || !size ? id : cal_strings_append(strings, data, size);
}

void cal_strings_release(struct cal_strings *strings)
{
	free(strings->entries.items);
	free(strings->index.slots);
	cal_arena_release(&strings->arena);
	*strings = (struct cal_strings){ 0 };
}

static struct cal_bytes row_value(const void *set, uint64_t id)
{
	const struct cal_rows *rows = set;
	return (struct cal_bytes){ (const uint8_t *)cal_rows_at(rows, id), rows->width * sizeof(uint64_t) };
}

void cal_rows_init(struct cal_rows *rows, size_t width)
{
	*rows = (struct cal_rows){ .width = width };
	cal_array_extend(&rows->words, width);
}

void cal_rows_release(struct cal_rows *rows)
{
	free(rows->words.items);
	free(rows->index.slots);
	*rows = (struct cal_rows){ 0 };
}

uint64_t *cal_rows_extend(struct cal_rows *rows, size_t count)
{
	uint64_t first = rows->count + 1;
	rows->count += count;
	cal_array_extend(&rows->words, (rows->count + 1) * rows->width);
	return cal_rows_at(rows, first);
}

uint64_t cal_rows_append(struct cal_rows *rows, const void *row)
{
	memcpy(cal_rows_extend(rows, 1), row, rows->width * sizeof(uint64_t));
	return rows->count;
}

uint64_t cal_rows_intern(struct cal_rows *rows, const void *row)
{
	struct cal_bytes wanted = { row, rows->width * sizeof(uint64_t) };
	return find(&rows->index, rows, rows->count, row_value, wanted) ?: cal_rows_append(rows, row);
}
