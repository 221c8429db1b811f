#include "cal/arena.h"

#include <stdlib.h>
#include <string.h>

enum {
	BLOCK_SIZE = 64 * 1024
};

struct cal_arena_block {
	struct cal_arena_block *previous;
	uint8_t data[];
};

void *cal_arena_allocate(struct cal_arena *arena, size_t size)
{
	size = (size + 7) & ~(size_t)7;
	if (size > arena->left || !arena->blocks) {
		arena->left = CAL_MAX(size, BLOCK_SIZE);
		struct cal_arena_block *block = cal_reallocate(NULL, 1, sizeof(*block) + arena->left);
		block->previous = arena->blocks;
		arena->blocks = block;
		arena->next = block->data;
	}
	void *piece = arena->next;
	arena->next += size;
	arena->left -= size;
	return piece;
}

void *cal_arena_copy(struct cal_arena *arena, const void *data, size_t size)
{
	uint8_t *copy = cal_arena_allocate(arena, size + 1);
	if (size)
		memcpy(copy, data, size);
	copy[size] = 0;
	return copy;
}

void cal_arena_release(struct cal_arena *arena)
{
	while (arena->blocks) {
		struct cal_arena_block *block = arena->blocks;
		arena->blocks = block->previous;
		free(block);
	}
	*arena = (struct cal_arena){ 0 };
}
