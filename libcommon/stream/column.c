// A column is stored as its cells, their differences, or the differences of those, whichever seems shortest.
// Zeros at the end are left out, so a constant column takes a few bytes.
#include "format.h"

enum {
	ORDERS = 3,
	ORDER_BITS = 2,
	MAX_VARINT_SIZE = 10,
	TRIAL_CELLS = 1024 // the first of a column choose for all
};

static uint8_t *put_varint(uint8_t *out, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*out++ = (uint8_t)(number | 0x80);
	*out++ = (uint8_t)number;
	return out;
}

void cal_put_varint(struct cal_buffer *out, uint64_t number)
{
	cal_array_reserve(out, out->count + MAX_VARINT_SIZE);
	out->count = (size_t)(put_varint(out->items + out->count, number) - out->items);
}

static uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static uint64_t unzigzag(uint64_t number)
{
	return number >> 1 ^ -(number & 1);
}

struct differences {
	uint64_t cell;
	uint64_t step;
	uint64_t stored[ORDERS]; // what each order would store for the latest cell
};

static inline void advance(struct differences *state, uint64_t cell)
{
	uint64_t step = cell - state->cell;
	*state = (struct differences){ cell, step, { cell, zigzag(step), zigzag(step - state->step) } };
}

// How many cells are left once the zeros at the end are dropped.
static size_t stored_length(const uint64_t *cells, size_t count, size_t stride, size_t order)
{
	for (; count; count--) {
		uint64_t cell = cells[(count - 1) * stride];
		uint64_t before = count > 1 ? cells[(count - 2) * stride] : 0;
		uint64_t step_before = before - (count > 2 ? cells[(count - 3) * stride] : 0);
		if (cell != (order == 0 ? 0 : order == 1 ? before : before + step_before))
			break;
	}
	return count;
}

// Significant bits predict the size after compression better than whole bytes do.
static size_t choose_order(const uint64_t *cells, size_t count, size_t stride)
{
	size_t costs[ORDERS] = { 0 };
	struct differences state = { 0 };
	for (size_t i = 0; i < count; i++) {
		advance(&state, cells[i * stride]);
		for (size_t order = 0; order < ORDERS; order++)
			costs[order] += (size_t)(64 - __builtin_clzll(state.stored[order] | 1)) - !state.stored[order];
	}
	size_t best = 0;
	for (size_t order = 0; order < ORDERS; order++) {
		costs[order] += stored_length(cells, count, stride, order);
		best = costs[order] < costs[best] ? order : best;
	}
	return best;
}

void cal_column_encode(struct cal_buffer *out, const uint64_t *cells, size_t count, size_t stride)
{
	size_t best = choose_order(cells, CAL_MIN(count, TRIAL_CELLS), stride);
	size_t length = stored_length(cells, count, stride, best);
	cal_put_varint(out, length << ORDER_BITS | best);
	cal_array_reserve(out, out->count + length * MAX_VARINT_SIZE);
	uint8_t *at = out->items + out->count;
	struct differences state = { 0 };
	for (size_t i = 0; i < length; i++) {
		advance(&state, cells[i * stride]);
		at = put_varint(at, state.stored[best]);
	}
	out->count = (size_t)(at - out->items);
}

uint64_t cal_column_decode(struct cal_cursor *cursor, uint64_t *cells, size_t count, size_t stride)
{
	struct cal_cursor in = *cursor; // a copy stays in registers while cells are stored
	uint64_t header = cal_cursor_varint(&in);
	uint64_t length = header >> ORDER_BITS;
	uint64_t order = header & ((1 << ORDER_BITS) - 1);
	if (length > count || order >= ORDERS)
		cal_cursor_fail(&in);

	uint64_t cell = 0;
	uint64_t step = 0;
	uint64_t largest = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t stored = i < length ? cal_cursor_varint(&in) : 0;
		step = (order == 2 ? step : 0) + unzigzag(stored);
		cell = order ? cell + step : stored;
		cells[i * stride] = cell;
		largest = CAL_MAX(largest, cell);
	}
	*cursor = in;
	return largest;
}
