// One address space's translations, and all that is known of them. Ids are indexes, and 0 is none.
//
// A run is a stretch of the program's code that was translated at once, and is dropped at once. It is entered only at
// its heads, and each head starts a line of blocks with no other way in. So a block that follows a conditional branch
// counts how often that was not taken, and one counter a block gives every direct arc. A jump into the middle of a run
// starts another, with blocks of its own.
#pragma once

#include "decode.h"

#define CAL_ADDRESS_MASK ((UINT64_C(1) << 47) - 1)

enum cal_point_kind {
	CAL_POINT_BEFORE,     // the instruction at `address` in `block`, or that block's end
	CAL_POINT_COPY,	      // likewise, and what follows is the program's own bytes
	CAL_POINT_AT,	      // `address`, with all counts right
	CAL_POINT_MARKED,     // likewise, but the mark before it has not had its effect
	CAL_POINT_RETURNED,   // to the address that has just been popped
	CAL_POINT_DISPATCHED, // to the address in rax, by the mailbox's site, whose arc has not been counted
};

// How to get the program's own state from a thread that is about to run translated code. It holds until the next point.
struct cal_point {
	uint64_t address : 47;
	uint64_t kind : 3;
	uint64_t is_counted : 1;      // the block
	uint64_t pushed : 2;	      // words on the stack that the program does not have
	uint64_t spill_depth : 2;     // words from the stack pointer up to where the spills are reckoned from
	uint64_t spilled : 5;	      // the register in the first spill, or CAL_NO_REGISTER
	uint64_t has_spilled_rax : 1; // in the second
	uint64_t has_spilled_flags : 1;
	uint64_t spills_to_mailbox : 1;
	uint32_t block;
	uint32_t offset; // in its zone
};

static inline struct cal_point cal_point_at(uint64_t address)
{
	return (struct cal_point){ .address = address & CAL_ADDRESS_MASK,
				   .kind = CAL_POINT_AT,
				   .spilled = CAL_NO_REGISTER };
}

struct cal_block {
	uint64_t address;
	uint64_t place;
	uint64_t target_place;
	uint32_t counter; // 0 if it has none, since it is not counted or its site counts for it
	uint32_t lengths; // where those of its instructions start
	uint16_t size;
	uint8_t instruction_count;
	uint8_t flow : 7; // of its last instruction
	uint8_t is_counted : 1;
};

// An indirect branch.
struct cal_site {
	uint64_t place;
	uint32_t block; // that has run as often as all its arcs together; or 0
	bool is_call;
	bool is_counted;
};

// What a counter counts: a block, or else an arc from a site.
struct cal_counter {
	uint32_t block;
	uint32_t site;
	uint64_t target_place;
};

enum cal_exit_kind {
	CAL_EXIT_JUMP,
	CAL_EXIT_CALL,
	CAL_EXIT_RETURN,   // the ends of the tables' chains
	CAL_EXIT_DISPATCH, //
	CAL_EXIT_STALE,	   // its block has been rewritten
	CAL_EXIT_TO_CALL,  // to the translation of its block's last instruction, in another run
	CAL_EXIT_SYSTEM_CALL,
	CAL_EXIT_MARK,
	CAL_EXIT_UNSUPPORTED,
};

// A way out of translated code. It leads to more of that, or to its stub, which asks the translator.
struct cal_exit_branch {
	struct cal_point point; // its offset is the end of the branch
	uint32_t stub;		// its offset, once it is needed
	uint32_t run;
	uint8_t kind;
	uint8_t zone;
};

struct cal_head {
	uint64_t key; // the address; with CAL_CALL_KEY, for the translation of a call instruction alone
	uint64_t place;
	uint64_t entrance;
	uint64_t call_entrance; // or 0
	uint32_t run;
	bool is_counted;
};

#define CAL_CALL_KEY (UINT64_C(1) << 63)

// A link in one of the tables' chains.
struct cal_guard {
	uint64_t *table_entry;
	uint64_t address;
	uint64_t successor;
	uint8_t *branch; // its distance
};

// A way into a run: an exit that leads there, or a guard.
struct cal_door {
	uint32_t guard;
	uint32_t exit;
	uint32_t next;
};

struct cal_run_of_code {
	struct cal_range range; // empty once it has been dropped
	uint32_t first_head;
	uint32_t doors;
	uint32_t next_in_page;
};

// The code by which a thread asks the translator and waits.
struct cal_routine {
	uint64_t start;
	uint64_t registers_saved;
	uint64_t flags_saved;
	uint64_t asked;
	uint64_t system_call; // an instruction that others may borrow
	uint64_t end;
};

enum {
	CAL_STUB_SIZE = 17,
	CAL_HINT_BITS = 1 << 20
};

struct cal_zone {
	uint64_t start;
	struct cal_assembler code;
	struct cal_assembler stubs;
	struct cal_assembler literals;
	uint64_t prepared_end;		// of the code
	struct cal_routine routines[2]; // the second is for system calls
	CAL_ARRAY(struct cal_point) points;
	CAL_ARRAY(uint32_t) stub_exits;
};

struct cal_cache {
	const struct cal_layout *layout;
	struct cal_shared_tables *tables;
	struct cal_zone zones[CAL_ZONE_COUNT];
	struct cal_shapes shapes;
	uint64_t return_stub; // the ends of the chains
	uint64_t dispatch_stub;
	struct cal_decoder decoder;
	bool has_regions;

	CAL_ARRAY(struct cal_block) blocks;
	struct cal_buffer lengths;
	CAL_ARRAY(struct cal_site) sites;
	CAL_ARRAY(struct cal_counter) counters;
	CAL_ARRAY(struct cal_exit_branch) exits;
	CAL_ARRAY(struct cal_head) heads;
	CAL_ARRAY(struct cal_door) doors;
	CAL_ARRAY(struct cal_guard) guards;
	CAL_ARRAY(struct cal_run_of_code) runs;
	struct cal_map heads_by_key;
	uint8_t head_hints[CAL_HINT_BITS / 8]; // a bit for the low bits of each key, since most addresses have no head
	struct cal_map runs_by_page;	       // the last that starts there
};

// The cache is zeroed. `memory` is our own view of the tables and the zones. The first two arguments must outlast the
// cache.
void cal_cache_init(struct cal_cache *cache, const struct cal_layout *layout, uint8_t *memory, bool has_regions);
void cal_cache_release(struct cal_cache *cache);

// Work for when nobody is waiting: it fills the pages that come next, so that neither side faults on each.
void cal_cache_prepare(struct cal_cache *cache);

// Whether there is room for another run.
bool cal_cache_has_room(const struct cal_cache *cache);

// The zone for the translation of an address; and the one that holds an address, or NULL.
struct cal_zone *cal_cache_zone_for(struct cal_cache *cache, uint64_t address);
struct cal_zone *cal_cache_zone_at(struct cal_cache *cache, uint64_t address);

static inline uint64_t cal_stubs_start(const struct cal_cache *cache, const struct cal_zone *zone)
{
	return zone->start + cache->layout->zone_size / 8 * 5;
}

// NULL if there is none. It lasts until the next is added.
static inline struct cal_head *cal_cache_head(const struct cal_cache *cache, uint64_t key)
{
	uint64_t id =
		cache->head_hints[key % CAL_HINT_BITS / 8] >> key % 8 & 1 ? cal_map_get(&cache->heads_by_key, key) : 0;
	return id ? &cache->heads.items[id] : NULL;
}

// Heads and exits belong to the run that was added last.
void cal_cache_add_run(struct cal_cache *cache, struct cal_range range);
struct cal_head *cal_cache_add_head(struct cal_cache *cache, struct cal_head head);
// It leads nowhere until it is linked or closed.
uint32_t cal_cache_add_exit(struct cal_cache *cache, const struct cal_zone *zone, enum cal_exit_kind kind,
			    struct cal_point point, uint64_t link);
uint32_t cal_cache_add_counter(struct cal_cache *cache, struct cal_counter counter);

// These take an exit's id. The first returns the address of its stub.
uint64_t cal_cache_stub(struct cal_cache *cache, uint32_t id);
void cal_cache_close(struct cal_cache *cache, uint32_t exit);
void cal_cache_link(struct cal_cache *cache, uint32_t id, const struct cal_head *head, uint64_t entrance);
// Puts it at the head of its chain, until the run is dropped.
void cal_cache_add_guard(struct cal_cache *cache, uint32_t run, struct cal_guard guard);

// No thread enters a run once it is dropped, but one may still be on its way through.
void cal_cache_drop_run(struct cal_cache *cache, uint32_t id);
void cal_cache_drop_range(struct cal_cache *cache, struct cal_range range);

// Has system calls that change the range ask first.
void cal_cache_watch(struct cal_cache *cache, struct cal_range range);

static inline bool cal_overlap(struct cal_range one, struct cal_range other)
{
	return CAL_MAX(one.start, other.start) < CAL_MIN(one.end, other.end);
}
