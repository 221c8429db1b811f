// Translates the program's code, a run at a time.
#pragma once

#include "transfers.h"

enum {
	CAL_MAX_RUN_SIZE = 640
};

// Executable memory, from the address to be translated on.
struct cal_source_code {
	uint64_t address;
	uint64_t place;
	struct cal_bytes bytes;
	struct cal_range mapping;
	bool is_counted;
	bool is_writable; // so each block checks that it is still there
};

// Makes a head at the address, which has none, with the entrance before it. NULL if the bytes end within the first
// instruction.
struct cal_head *cal_translate(struct cal_cache *cache, const struct cal_source_code *source,
			       struct cal_entrance *entrance);

// Gives a head another entrance.
void cal_add_entrance(struct cal_cache *cache, struct cal_head *head, struct cal_entrance *entrance);

// The system call instruction that follows an exit for one.
static inline uint64_t cal_system_call_after(const struct cal_cache *cache, const struct cal_exit_branch *exit)
{
	return cache->zones[exit->zone].start + exit->point.offset;
}
