// Memory that is handed out in pieces, never moves, and is released all at once. A zeroed arena is empty.
#pragma once

#include "cal/base.h"

struct cal_arena {
	struct cal_arena_block *blocks;
	uint8_t *next;
	size_t left;
};

// Aligned to 8 bytes, not zeroed.
void *cal_arena_allocate(struct cal_arena *arena, size_t size) __attribute__((returns_nonnull));

// A copy with a terminating zero byte after it.
void *cal_arena_copy(struct cal_arena *arena, const void *data, size_t size) __attribute__((returns_nonnull));

void cal_arena_release(struct cal_arena *arena);
