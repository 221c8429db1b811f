// An open-addressed map from integers to integers. The value 0 means "absent". A zeroed map is empty.
#pragma once

#include "cal/base.h"

struct cal_map_slot {
	uint64_t key;
	uint64_t value;
};

struct cal_map {
	struct cal_map_slot *slots;
	size_t capacity; // a power of two, or 0
	size_t count;
};

// Two ids, each below 2^32, as one key.
static inline uint64_t cal_pair(uint64_t high, uint64_t low)
{
	return high << 32 | low;
}

static inline uint64_t cal_mix(uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)word * UINT64_C(0x9e3779b97f4a7c15);
	return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

// The slot that holds `key`, or the free one where it belongs. The map must have slots.
static inline struct cal_map_slot *cal_map_probe(const struct cal_map *map, uint64_t key)
{
	size_t mask = map->capacity - 1;
	size_t at = cal_mix(key) & mask;
	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & mask;
	return &map->slots[at];
}

static inline uint64_t cal_map_get(const struct cal_map *map, uint64_t key)
{
	return map->capacity ? cal_map_probe(map, key)->value : 0;
}

// For maps whose values are pointers.
static inline void *cal_map_get_pointer(const struct cal_map *map, uint64_t key)
{
	return (void *)(uintptr_t)cal_map_get(map, key); // NOLINT(performance-no-int-to-ptr)
}

// The first such value from slot *at on, in no particular order; NULL when there are no more.
void *cal_map_next_pointer(const struct cal_map *map, size_t *at);

// `value` must not be 0.
void cal_map_set(struct cal_map *map, uint64_t key, uint64_t value);
void cal_map_remove(struct cal_map *map, uint64_t key);
void cal_map_release(struct cal_map *map);
