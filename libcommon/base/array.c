#include "cal/array.h"

void *cal_array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	// Room that is not used takes no memory, but each move leaves some behind.
	size_t size = *capacity * item_size;
	*capacity = CAL_MAX(needed, *capacity * (size > 128 << 10 && size < 16 << 20 ? 4 : 2) + 8);
	return cal_reallocate(items, *capacity, item_size);
}

size_t cal_count_at_or_below(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;
	while (count) {
		size_t half = count / 2;
		const uint64_t *start = (const void *)((const char *)items + (low + half) * item_size);
		if (*start <= key) {
			low += half + 1;
			count -= half + 1;
		} else {
			count = half;
		}
	}
	return low;
}

int cal_compare_starts(const void *left, const void *right)
{
	return CAL_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

void cal_buffer_append(struct cal_buffer *buffer, const void *data, size_t size)
{
	cal_array_reserve(buffer, buffer->count + size);
	if (size)
		memcpy(buffer->items + buffer->count, data, size);
	buffer->count += size;
}

void cal_buffer_append_text(struct cal_buffer *buffer, const char *text)
{
	cal_buffer_append(buffer, text, strlen(text));
}

void cal_buffer_printf(struct cal_buffer *buffer, const char *format, ...)
{
	CAL_AUTO_FREE char *text = CAL_FORMAT_ARGUMENTS(format);
	cal_buffer_append_text(buffer, text);
}

void cal_buffer_append_number(struct cal_buffer *buffer, uint64_t number, int decimals)
{
	char digits[32];
	char *at = digits + sizeof(digits);
	for (int place = 0; number || place <= decimals; place++, number /= 10) {
		if (place == decimals && decimals)
			*--at = '.';
		*--at = (char)('0' + number % 10);
	}
	cal_buffer_append(buffer, at, (size_t)(digits + sizeof(digits) - at));
}

char *cal_buffer_text(struct cal_buffer *buffer)
{
	cal_array_reserve(buffer, buffer->count + 1);
	buffer->items[buffer->count] = 0;
	return (char *)buffer->items;
}
