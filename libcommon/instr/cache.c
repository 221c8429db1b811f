#include "cache.h"

#include <sys/mman.h>

#include "routines.h"

enum {
	PAGE_BITS = 12, // a run is shorter than a page
	// More than a run can take.
	SPARE_BYTES = 64 << 10,
	SPARE_IDS = 1024
};

static uint64_t literals_start(const struct cal_cache *cache, const struct cal_zone *zone)
{
	return zone->start + cache->layout->zone_size / 8 * 7;
}

static void open_zone(struct cal_cache *cache, size_t index, const uint8_t *memory)
{
	struct cal_zone *zone = &cache->zones[index];
	zone->start = cache->layout->zone_addresses[index];
	uint64_t bias = (uintptr_t)memory + cal_zone_offset(cache->layout, index) - zone->start;
	zone->code = (struct cal_assembler){ &cache->shapes, zone->start, bias };
	zone->stubs = (struct cal_assembler){ &cache->shapes, cal_stubs_start(cache, zone), bias };
	zone->literals = (struct cal_assembler){ &cache->shapes, literals_start(cache, zone), bias };
	for (size_t i = 0; i < CAL_COUNT(zone->routines); i++)
		zone->routines[i] = cal_emit_routine(&zone->code, cache->layout->slots_address, i);
}

// Returns the stub that ends its chains.
static uint64_t fill_table(struct cal_cache *cache, uint64_t *table, enum cal_exit_kind kind, struct cal_point point)
{
	point.spilled = CAL_RCX;
	point.spills_to_mailbox = cache->layout->has_small_stacks;
	uint64_t stub =
		cal_cache_stub(cache, cal_cache_add_exit(cache, cache->zones, kind, point, cache->zones->start));
	for (size_t i = 0; i < CAL_TABLE_SIZE; i++)
		table[i] = stub;
	return stub;
}

void cal_cache_init(struct cal_cache *cache, const struct cal_layout *layout, uint8_t *memory, bool has_regions)
{
	cache->layout = layout;
	cache->tables = (void *)memory;
	cache->has_regions = has_regions;
	cal_decoder_init(&cache->decoder);
	cal_array_extend(&cache->blocks, 1);
	cal_array_extend(&cache->counters, CAL_FIRST_COUNTER);
	cal_array_extend(&cache->exits, 1);
	cal_array_extend(&cache->heads, 1);
	cal_array_extend(&cache->doors, 1);
	cal_array_extend(&cache->guards, 1);
	cal_array_extend(&cache->runs, 1);
	cal_array_extend(&cache->sites, 1);

	for (size_t i = 0; i < CAL_ZONE_COUNT; i++)
		if (layout->zone_addresses[i])
			open_zone(cache, i, memory);
	struct cal_range parts[CAL_PART_COUNT];
	cal_layout_parts(layout, parts);
	for (size_t i = 0; i < CAL_PART_COUNT; i++)
		cal_cache_watch(cache, parts[i]);
	cache->return_stub = fill_table(cache, cache->tables->returns, CAL_EXIT_RETURN,
					(struct cal_point){ .kind = CAL_POINT_RETURNED });
	cache->dispatch_stub = fill_table(cache, cache->tables->arcs, CAL_EXIT_DISPATCH,
					  (struct cal_point){ .kind = CAL_POINT_DISPATCHED, .has_spilled_rax = true });
}

void cal_cache_release(struct cal_cache *cache)
{
	for (size_t i = 0; i < CAL_ZONE_COUNT; i++) {
		free(cache->zones[i].points.items);
		free(cache->zones[i].stub_exits.items);
	}
	cal_shapes_release(&cache->shapes);
	cal_decoder_release(&cache->decoder);
	free(cache->blocks.items);
	free(cache->lengths.items);
	free(cache->sites.items);
	free(cache->counters.items);
	free(cache->exits.items);
	free(cache->heads.items);
	free(cache->doors.items);
	free(cache->guards.items);
	free(cache->runs.items);
	cal_map_release(&cache->heads_by_key);
	cal_map_release(&cache->runs_by_page);
}

void cal_cache_prepare(struct cal_cache *cache)
{
	for (struct cal_zone *zone = cache->zones; zone < cache->zones + CAL_ZONE_COUNT; zone++) {
		if (!zone->start || zone->code.address + SPARE_BYTES / 4 < zone->prepared_end)
			continue;
		zone->prepared_end = zone->prepared_end ?: zone->start;
		madvise(cal_local(&zone->code, zone->prepared_end), SPARE_BYTES,
			MADV_POPULATE_WRITE); // since Linux 5.14
		zone->prepared_end += SPARE_BYTES;
	}
}

// Every exit may come to need a stub.
bool cal_cache_has_room(const struct cal_cache *cache)
{
	for (const struct cal_zone *zone = cache->zones; zone < cache->zones + CAL_ZONE_COUNT; zone++) {
		uint64_t stubs = cal_stubs_start(cache, zone);
		if (zone->start &&
		    (zone->code.address + SPARE_BYTES > stubs ||
		     stubs + cache->exits.count * CAL_STUB_SIZE + SPARE_BYTES > literals_start(cache, zone) ||
		     zone->literals.address + SPARE_BYTES > zone->start + cache->layout->zone_size))
			return false;
	}
	return cache->counters.count + SPARE_IDS < cache->layout->slot_size / sizeof(uint64_t) &&
	       cache->sites.count + SPARE_IDS < CAL_MAX_SITES;
}

struct cal_zone *cal_cache_zone_for(struct cal_cache *cache, uint64_t address)
{
	return &cache->zones[cache->zones[1].start && cal_is_near(cache->zones[1].start, address)];
}

struct cal_zone *cal_cache_zone_at(struct cal_cache *cache, uint64_t address)
{
	for (struct cal_zone *zone = cache->zones; zone < cache->zones + CAL_ZONE_COUNT; zone++)
		if (zone->start && address - zone->start < cache->layout->zone_size)
			return zone;
	return NULL;
}

static uint32_t last_run(const struct cal_cache *cache)
{
	return (uint32_t)cache->runs.count - 1;
}

void cal_cache_add_run(struct cal_cache *cache, struct cal_range range)
{
	uint64_t page = range.start >> PAGE_BITS;
	cal_array_push(&cache->runs,
		       (struct cal_run_of_code){ .range = range,
						 .first_head = (uint32_t)cache->heads.count,
						 .next_in_page = (uint32_t)cal_map_get(&cache->runs_by_page, page) });
	cal_map_set(&cache->runs_by_page, page, last_run(cache));
}

struct cal_head *cal_cache_add_head(struct cal_cache *cache, struct cal_head head)
{
	head.run = last_run(cache);
	cache->head_hints[head.key % CAL_HINT_BITS / 8] |= (uint8_t)(1 << head.key % 8);
	cal_map_set(&cache->heads_by_key, head.key, cache->heads.count);
	cal_array_push(&cache->heads, head);
	return &cache->heads.items[cache->heads.count - 1];
}

uint32_t cal_cache_add_exit(struct cal_cache *cache, const struct cal_zone *zone, enum cal_exit_kind kind,
			    struct cal_point point, uint64_t link)
{
	point.offset = (uint32_t)(link - zone->start);
	cal_array_push(&cache->exits, (struct cal_exit_branch){ .point = point,
								.run = last_run(cache),
								.kind = (uint8_t)kind,
								.zone = (uint8_t)(zone - cache->zones) });
	return (uint32_t)cache->exits.count - 1;
}

uint32_t cal_cache_add_counter(struct cal_cache *cache, struct cal_counter counter)
{
	cal_array_push(&cache->counters, counter);
	return (uint32_t)cache->counters.count - 1;
}

uint64_t cal_cache_stub(struct cal_cache *cache, uint32_t id)
{
	struct cal_exit_branch *exit = &cache->exits.items[id];
	struct cal_zone *zone = &cache->zones[exit->zone];
	if (!exit->stub) {
		exit->stub = (uint32_t)(zone->stubs.address - zone->start);
		cal_array_push(&zone->stub_exits, id);
		CAL_EMIT(&zone->stubs, MOV, CAL_MAILBOX(exit), cal_number(id));
		CAL_EMIT(&zone->stubs, JMP, cal_target(zone->routines[exit->kind == CAL_EXIT_SYSTEM_CALL].start));
	}
	return zone->start + exit->stub;
}

static void redirect(struct cal_cache *cache, uint32_t id, uint64_t target)
{
	const struct cal_exit_branch *exit = &cache->exits.items[id];
	const struct cal_zone *zone = &cache->zones[exit->zone];
	cal_redirect(&zone->code, zone->start + exit->point.offset, target);
}

void cal_cache_close(struct cal_cache *cache, uint32_t exit)
{
	redirect(cache, exit, cal_cache_stub(cache, exit));
}

static void add_door(struct cal_cache *cache, uint32_t run, struct cal_door door)
{
	door.next = cache->runs.items[run].doors;
	cache->runs.items[run].doors = (uint32_t)cache->doors.count;
	cal_array_push(&cache->doors, door);
}

void cal_cache_link(struct cal_cache *cache, uint32_t id, const struct cal_head *head, uint64_t entrance)
{
	const struct cal_exit_branch *exit = &cache->exits.items[id];
	struct cal_zone *zone = &cache->zones[exit->zone];
	if (cal_cache_zone_at(cache, entrance) != zone) {
		struct cal_point point = exit->point;
		point.offset = (uint32_t)(zone->code.address - zone->start);
		cal_array_push(&zone->points, point);
		cal_emit_jump(&zone->code, entrance);
		entrance = zone->start + point.offset;
	}
	if (exit->point.kind == CAL_POINT_AT && exit->point.block)
		cache->blocks.items[exit->point.block].target_place = head->place;
	add_door(cache, head->run, (struct cal_door){ .exit = id });
	redirect(cache, id, entrance);
}

void cal_cache_add_guard(struct cal_cache *cache, uint32_t run, struct cal_guard guard)
{
	add_door(cache, run, (struct cal_door){ .guard = (uint32_t)cache->guards.count });
	cal_array_push(&cache->guards, guard);
	__atomic_store_n(guard.table_entry, guard.address, __ATOMIC_RELEASE);
}

// Only a chain's head can be taken out. Otherwise the whole chain goes, and its guards are made again when needed.
static void shut_guard(struct cal_cache *cache, const struct cal_guard *guard)
{
	uint64_t end = guard->table_entry < cache->tables->arcs ? cache->return_stub : cache->dispatch_stub;
	*guard->branch = 0;
	__atomic_store_n(guard->table_entry, *guard->table_entry == guard->address ? guard->successor : end,
			 __ATOMIC_RELEASE);
}

void cal_cache_drop_run(struct cal_cache *cache, uint32_t id)
{
	struct cal_run_of_code *run = &cache->runs.items[id];
	for (size_t head = run->first_head; head < cache->heads.count && cache->heads.items[head].run == id; head++)
		if (cal_map_get(&cache->heads_by_key, cache->heads.items[head].key) == head)
			cal_map_remove(&cache->heads_by_key, cache->heads.items[head].key);
	for (; run->doors; run->doors = cache->doors.items[run->doors].next) {
		const struct cal_door *door = &cache->doors.items[run->doors];
		if (door->guard)
			shut_guard(cache, &cache->guards.items[door->guard]);
		else
			cal_cache_close(cache, door->exit);
	}
	run->range = (struct cal_range){ 0 };
}

static void drop_in_page(struct cal_cache *cache, uint64_t page, struct cal_range range)
{
	uint32_t kept = 0;
	for (uint32_t id = (uint32_t)cal_map_get(&cache->runs_by_page, page), next = 0; id; id = next) {
		struct cal_run_of_code *run = &cache->runs.items[id];
		next = run->next_in_page;
		if (cal_overlap(run->range, range))
			cal_cache_drop_run(cache, id);
		run->next_in_page = kept;
		kept = run->range.end ? id : kept;
	}
	if (kept)
		cal_map_set(&cache->runs_by_page, page, kept);
	else
		cal_map_remove(&cache->runs_by_page, page);
}

void cal_cache_drop_range(struct cal_cache *cache, struct cal_range range)
{
	for (uint64_t page = CAL_MAX(range.start >> PAGE_BITS, 1) - 1; page <= (range.end - 1) >> PAGE_BITS; page++)
		drop_in_page(cache, page, range);
}

// Threads read the list meanwhile, so a range is never taken back, and a new one gets its end last.
void cal_cache_watch(struct cal_cache *cache, struct cal_range range)
{
	volatile struct cal_range *watched = cache->tables->watched;
	volatile struct cal_range *last = watched + CAL_MAX_WATCHED - 1;
	while (watched < last && watched->end && (watched->start > range.end || range.start > watched->end))
		watched++;
	watched->start = watched->end ? CAL_MIN(watched->start, range.start) : range.start;
	watched->end = CAL_MAX(watched->end, range.end);
}
