#include "chunk.h"

void cal_chunk_add(struct cal_chunk *chunk, const struct cal_kernel_record *record)
{
	cal_array_reserve(&chunk->records, chunk->records.count + 1);
	struct cal_kernel_record *copy = &chunk->records.items[chunk->records.count++];
	*copy = *record;
	for (struct cal_bytes *piece = copy->pieces; piece < copy->pieces + CAL_PIECE_COUNT; piece++) {
		piece->data = piece->size ? cal_arena_copy(&chunk->arena, piece->data, piece->size) : (const void *)"";
		chunk->size += piece->size;
	}
	chunk->size += sizeof(*copy);
}

void cal_chunk_add_readings(struct cal_chunk *chunk, struct cal_kernel_record record, const void *readings, size_t size)
{
	record.pieces[CAL_PIECE_READINGS] = (struct cal_bytes){ readings, size };
	cal_chunk_add(chunk, &record);
}

void cal_chunk_free(struct cal_chunk *chunk)
{
	if (!chunk)
		return;
	free(chunk->records.items);
	cal_arena_release(&chunk->arena);
	free(chunk);
}

static int compare_places(const void *left_item, const void *right_item)
{
	const struct cal_timed_place *left = left_item;
	const struct cal_timed_place *right = right_item;
	return CAL_COMPARE(left->time_ns, right->time_ns) ?: CAL_COMPARE(left->place, right->place);
}

void cal_chunk_select(const struct cal_chunk *chunk, bool (*is_wanted)(const struct cal_kernel_record *record),
		      struct cal_timed_places *places)
{
	bool is_sorted = true;
	cal_array_each(record, &chunk->records) {
		if (!is_wanted(record))
			continue;
		is_sorted &= !places->count || places->items[places->count - 1].time_ns <= record->time_ns;
		cal_array_push(places,
			       (struct cal_timed_place){ record->time_ns, (uint64_t)(record - chunk->records.items) });
	}
	if (!is_sorted)
		cal_array_sort(places, compare_places);
}

static bool is_change(const struct cal_kernel_record *record)
{
	return record->type != PERF_RECORD_SAMPLE;
}

// A counting sort, with a bucket of samples before each change and one after the last.
void cal_chunk_order(const struct cal_chunk *chunk, struct cal_numbers *order)
{
	CAL_AUTO_ARRAY struct cal_timed_places changes = { 0 };
	cal_chunk_select(chunk, is_change, &changes);
	const struct cal_kernel_record *records = chunk->records.items;
	CAL_AUTO_FREE uint32_t *buckets = cal_reallocate(NULL, chunk->records.count + 1, sizeof(*buckets));
	CAL_AUTO_FREE size_t *starts = cal_allocate(changes.count + 2, sizeof(*starts));
	for (size_t i = 0; i < chunk->records.count; i++) {
		if (is_change(&records[i]))
			continue;
		buckets[i] = (uint32_t)cal_count_at_or_below(changes.items, changes.count, sizeof(*changes.items),
							     records[i].time_ns);
		starts[buckets[i] + 1]++;
	}
	cal_array_reserve(order, chunk->records.count);
	order->count = chunk->records.count;
	for (size_t i = 0; i < changes.count; i++) {
		starts[i + 1] += starts[i] + 1;
		order->items[starts[i + 1] - 1] = changes.items[i].place;
	}
	for (size_t i = 0; i < chunk->records.count; i++)
		if (!is_change(&records[i]))
			order->items[starts[buckets[i]]++] = i;
}
