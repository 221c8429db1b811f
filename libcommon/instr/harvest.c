#include "harvest.h"

#include <unistd.h>

void cal_count_partial_block(struct cal_guest *guest, struct cal_point point)
{
	const struct cal_cache *cache = &guest->image->cache;
	const struct cal_block *block = &cache->blocks.items[point.block];
	size_t done = 0;
	for (uint64_t address = block->address; address < point.address; done++)
		address += cache->lengths.items[block->lengths + done];
	if (!block->is_counted || !guest->is_counting || (point.is_counted && done == block->instruction_count))
		return;
	if (point.is_counted)
		guest->slot.counters[block->counter]--;
	uint64_t key = cal_pair(point.block, done);
	cal_map_set(&guest->partial_blocks, key, cal_map_get(&guest->partial_blocks, key) + 1);
}

void cal_count_arc(struct cal_guest *guest, uint64_t from_place, uint64_t to_place, bool is_call)
{
	if (!guest->is_counting)
		return;
	uint64_t hash = cal_mix(from_place) + to_place;
	uint64_t known = cal_map_get(&guest->arc_places, hash);
	struct cal_arc_count *arc = known ? &guest->harvest.arcs.items[known - 1] : NULL;
	if (arc && arc->from == from_place && arc->to == to_place) {
		arc->count++;
		return;
	}
	cal_array_push(&guest->harvest.arcs, (struct cal_arc_count){ from_place, to_place, 1, is_call });
	cal_map_set(&guest->arc_places, hash, guest->harvest.arcs.count);
}

static uint64_t last_place(const struct cal_cache *cache, const struct cal_block *block)
{
	return block->place + block->size - cache->lengths.items[block->lengths + block->instruction_count - 1];
}

static void add_direct_arc(struct cal_harvest *harvest, const struct cal_cache *cache, const struct cal_block *block,
			   uint64_t count)
{
	struct cal_arc_count arc = { last_place(cache, block), block->target_place, count, block->flow == CAL_CALLS };
	struct cal_arc_count *last = harvest->arcs.count ? &harvest->arcs.items[harvest->arcs.count - 1] : NULL;
	if (last && last->from == arc.from && last->to == arc.to)
		last->count += count;
	else
		cal_array_push(&harvest->arcs, arc);
}

// The block was entered `count` times, and ran `done` instructions each time. A conditional branch counts as taken,
// until the next block says otherwise.
static void add_block(struct cal_harvest *harvest, const struct cal_cache *cache, const struct cal_block *block,
		      size_t done, uint64_t count)
{
	if (cal_is_conditional(block[-1].flow)) {
		add_direct_arc(harvest, cache, block - 1, -count);
		cal_array_push(&harvest->arcs,
			       (struct cal_arc_count){ last_place(cache, block - 1), block->place, count, false });
	}
	uint64_t place = block->place;
	for (size_t i = 0; i < done; i++) {
		cal_array_push(&harvest->instructions, (struct cal_place_count){ place, count });
		place += cache->lengths.items[block->lengths + i];
	}
	if (done == block->instruction_count && cal_has_target(block->flow))
		add_direct_arc(harvest, cache, block, count);
}

static void add_counter(struct cal_harvest *harvest, const struct cal_cache *cache, struct cal_counter counter,
			uint64_t count)
{
	const struct cal_site *site = &cache->sites.items[counter.site];
	const struct cal_block *block = &cache->blocks.items[counter.block ?: site->block];
	if (block->is_counted)
		add_block(harvest, cache, block, block->instruction_count, count);
	if (!counter.block)
		cal_array_push(&harvest->arcs,
			       (struct cal_arc_count){ site->place, counter.target_place, count, site->is_call });
}

// Reading a page that the thread has not touched would fill it. Past the last that it has, the result is huge.
static size_t seek(const struct cal_image *image, struct cal_slot slot, size_t counter, int whence)
{
	uint64_t start = cal_slot_offset(&image->layout, slot.index);
	return ((uint64_t)lseek(image->shared_file, (off_t)(start + counter * sizeof(uint64_t)), whence) - start) /
	       sizeof(uint64_t);
}

void cal_harvest(struct cal_guest *guest)
{
	const struct cal_image *image = guest->image;
	const struct cal_cache *cache = &image->cache;
	struct cal_slot slot = guest->is_counting ? guest->slot : guest->other_slot;
	size_t end = slot.index ? cache->counters.count : 0;
	cal_array_reserve(&guest->harvest.instructions, cache->lengths.count);
	cal_array_reserve(&guest->harvest.arcs, 2 * cache->blocks.count);
	for (size_t id = CAL_FIRST_COUNTER; id < end; id = seek(image, slot, id, SEEK_DATA))
		for (size_t hole = CAL_MIN(seek(image, slot, id, SEEK_HOLE), end); id < hole; id++)
			if (slot.counters[id])
				add_counter(&guest->harvest, cache, cache->counters.items[id], slot.counters[id]);
	for (size_t i = 0; i < guest->partial_blocks.capacity; i++) {
		struct cal_map_slot partial = guest->partial_blocks.slots[i];
		if (partial.value)
			add_block(&guest->harvest, cache, &cache->blocks.items[partial.key >> 32],
				  (uint32_t)partial.key, partial.value);
	}
}
