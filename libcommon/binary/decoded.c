#include "decoded.h"

#include "cal/cursor.h"

uint32_t cal_pool_append(struct cal_pool *pool, const char *text)
{
	if (!*text)
		return 0;
	cal_array_extend(&pool->text, 1);
	uint32_t offset = (uint32_t)pool->text.count;
	cal_buffer_append(&pool->text, text, strlen(text) + 1);
	return offset;
}

uint32_t cal_pool_add(struct cal_pool *pool, const char *text)
{
	uint32_t *offset = &cal_array_at(&pool->offsets, cal_strings_intern_text(&pool->known, text));
	*offset = *offset ?: cal_pool_append(pool, text);
	return *offset;
}

void cal_pool_release(struct cal_pool *pool)
{
	free(pool->text.items);
	free(pool->offsets.items);
	cal_strings_release(&pool->known);
}

// Each array has its size before it and is padded to 8 bytes. The strings take the rest.
void cal_blob_write(struct cal_buffer *out, const struct cal_bytes arrays[static CAL_BLOB_ARRAYS],
		    const struct cal_pool *pool)
{
	for (size_t i = 0; i < CAL_BLOB_ARRAYS; i++) {
		uint64_t size = arrays[i].size;
		cal_buffer_append(out, &size, sizeof(size));
		cal_buffer_append(out, arrays[i].data, size);
		cal_array_extend(out, out->count + (-size & 7));
	}
	cal_buffer_append(out, pool->text.items, pool->text.count);
}

struct cal_blob cal_blob_read(struct cal_bytes bytes)
{
	struct cal_blob blob = { 0 };
	struct cal_cursor cursor = cal_cursor_over(bytes);
	for (size_t i = 0; i < CAL_BLOB_ARRAYS; i++) {
		blob.arrays[i] = cal_cursor_bytes(&cursor, cal_cursor_u64(&cursor));
		cal_cursor_bytes(&cursor, -blob.arrays[i].size & 7);
	}
	blob.strings = cal_cursor_text(&cursor);
	return blob;
}

const void *cal_blob_search(struct cal_bytes array, size_t item_size, uint64_t address)
{
	size_t count = cal_count_at_or_below(array.data, array.size / item_size, item_size, address);
	return count ? array.data + (count - 1) * item_size : NULL;
}
