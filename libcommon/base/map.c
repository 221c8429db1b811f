#include "cal/map.h"

#include <stdlib.h>

static void grow(struct cal_map *map)
{
	struct cal_map old = *map;
	map->capacity = old.capacity ? old.capacity * 2 : 16;
	map->slots = cal_allocate(map->capacity, sizeof(*map->slots));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].value)
			*cal_map_probe(map, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

void cal_map_set(struct cal_map *map, uint64_t key, uint64_t value)
{
	if (map->count >= map->capacity / 2)
		grow(map);
	struct cal_map_slot *slot = cal_map_probe(map, key);
	map->count += !slot->value;
	*slot = (struct cal_map_slot){ key, value };
}

void cal_map_remove(struct cal_map *map, uint64_t key)
{
	if (!cal_map_get(map, key))
		return;
	struct cal_map_slot *slot = cal_map_probe(map, key);
	slot->value = 0;
	map->count--;

	// The entries that follow may have been placed past the hole: place them again.
	size_t mask = map->capacity - 1;
	for (size_t at = ((size_t)(slot - map->slots) + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		struct cal_map_slot moved = map->slots[at];
		map->slots[at].value = 0;
		*cal_map_probe(map, moved.key) = moved;
	}
}

void *cal_map_next_pointer(const struct cal_map *map, size_t *at)
{
	while (*at < map->capacity)
		if (map->slots[(*at)++].value)
			return cal_map_get_pointer(map, map->slots[*at - 1].key);
	return NULL;
}

void cal_map_release(struct cal_map *map)
{
	free(map->slots);
	*map = (struct cal_map){ 0 };
}
