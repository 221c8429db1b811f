// The memory that the translator shares with a program. One file in memory holds, in this order:
//
//   tables   read-only, at a fixed address below 2 GB, so that an instruction reaches them with no base register
//   zones    of translated code, each within 2 GB of the code that it stands for, so that operands keep their form
//   slots    the lobby, then one for each thread, whose gs register points at its mailbox and its counters
#pragma once

#include <stdatomic.h>

#include "cal/base.h"

enum {
	CAL_TABLES_ADDRESS = 0x7e000000,
	CAL_TABLE_SIZE = 1 << 16, // all are indexed by the low bits of a number or an address
	CAL_MAX_SITES = 1 << 20,
	CAL_MAX_WATCHED = 255,
	CAL_ZONE_COUNT = 2,
};

// When a system call needs the translator.
enum cal_call_filter {
	CAL_NEVER_ASK,
	CAL_ALWAYS_ASK,
	CAL_ASK_IF_WATCHED, // its first two arguments are a range that overlaps a watched one
	CAL_ASK_IF_FIXED,   // likewise, and its fourth insists on that address
};

struct cal_range {
	uint64_t start;
	uint64_t end;
};

struct cal_shared_tables {
	uint8_t call_filters[CAL_TABLE_SIZE];
	struct cal_range watched[CAL_MAX_WATCHED + 1]; // they only grow; the last has no end
	// Each entry starts a chain of guarded entrances, which ends by asking the translator.
	uint64_t returns[CAL_TABLE_SIZE];
	// An indirect branch's site is added to the index, so one entry and one target imply one site.
	uint64_t arcs[CAL_TABLE_SIZE + CAL_MAX_SITES];
};

struct cal_lobby {
	_Atomic uint32_t bell; // a thread that asks raises it
	_Atomic uint32_t is_asleep;
	_Atomic uint32_t patience; // how often a thread looks for its answer before it sleeps
};

enum cal_mailbox_state {
	CAL_IDLE,
	CAL_ASKED,
	CAL_ASKED_AND_ASLEEP,
	CAL_ANSWERED
};

// By the processor's numbers.
enum cal_register {
	CAL_RAX,
	CAL_RCX,
	CAL_RDX,
	CAL_RBX,
	CAL_RSP,
	CAL_RBP,
	CAL_RSI,
	CAL_RDI,
	CAL_R8,
	CAL_R9,
	CAL_R10,
	CAL_R11,
	CAL_MAILED_REGISTERS,
	CAL_NO_REGISTER = 16
};

// Flags are kept as lahf and seto leave them in ax.
struct cal_mailbox {
	_Atomic uint32_t state;
	uint32_t exit;
	uint64_t answer; // where to go on
	uint64_t registers[CAL_MAILED_REGISTERS];
	uint64_t flags;
	uint64_t own_address;

	uint64_t spills[2];
	uint64_t spilled_flags;
	uint32_t site; // of the last indirect branch
};

enum {
	CAL_FIRST_COUNTER = 32, // a slot is an array of counters, whose first few are the mailbox
	// Registers are spilled below the stack's red zone, which is faster, unless stacks may be too small.
	CAL_STACK_SPILL_OFFSET = -144,
};

_Static_assert(sizeof(struct cal_mailbox) <= CAL_FIRST_COUNTER * sizeof(uint64_t), "the mailbox overlaps the counters");

// Where those parts lie in the program.
struct cal_layout {
	uint64_t zone_addresses[CAL_ZONE_COUNT]; // 0 for a zone that is not needed
	uint64_t zone_size;
	uint64_t slots_address;
	uint64_t slot_size;
	uint64_t slot_count;
	bool has_small_stacks;
};

#define CAL_TABLES_SIZE ((sizeof(struct cal_shared_tables) | 0xffff) + 1)

static inline uint64_t cal_zone_offset(const struct cal_layout *layout, size_t zone)
{
	return CAL_TABLES_SIZE + zone * layout->zone_size;
}

static inline uint64_t cal_slot_offset(const struct cal_layout *layout, size_t slot)
{
	return cal_zone_offset(layout, CAL_ZONE_COUNT) + slot * layout->slot_size;
}

enum {
	CAL_PART_COUNT = CAL_ZONE_COUNT + 2
};

static inline void cal_layout_parts(const struct cal_layout *layout, struct cal_range parts[static CAL_PART_COUNT])
{
	for (size_t i = 0; i < CAL_ZONE_COUNT; i++) {
		uint64_t start = layout->zone_addresses[i];
		parts[i] = (struct cal_range){ start, start ? start + layout->zone_size : 0 };
	}
	parts[CAL_ZONE_COUNT] = (struct cal_range){ CAL_TABLES_ADDRESS, CAL_TABLES_ADDRESS + CAL_TABLES_SIZE };
	parts[CAL_ZONE_COUNT + 1] =
		(struct cal_range){ layout->slots_address,
				    layout->slots_address + layout->slot_count * layout->slot_size };
}
