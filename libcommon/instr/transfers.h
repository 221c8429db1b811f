// Calls, returns and indirect branches, and the entrances that they lead to.
//
// The stack holds the program's own return addresses. A call pushes one, and then calls an entrance that drops the
// second, so that the processor still predicts the return. Returns and indirect branches go through a table, by the low
// bits of their target, to a guard that checks the rest without touching the flags.
#pragma once

#include "emitter.h"

// Each of these starts at a point before its instruction. Calls are followed by a return entrance.
void cal_emit_call(struct cal_emitter *emitter, const struct cal_instruction *call);
void cal_emit_indirect(struct cal_emitter *emitter, const struct cal_instruction *branch, struct cal_site site);
// A return frees a register, so it can count its block, unless `counter` is 0.
void cal_emit_return(struct cal_emitter *emitter, const struct cal_instruction *instruction, uint32_t counter);

enum cal_entrance_kind {
	CAL_BY_JUMP,
	CAL_BY_CALL,
	CAL_BY_RETURN,
	CAL_BY_STRAY_RETURN, // to where no call was made, which is how a coroutine or a retpoline starts a function
	CAL_BY_SITE
};

struct cal_entrance {
	enum cal_entrance_kind kind;
	uint32_t site;

	// Once it has been written.
	uint64_t call_address;	// or 0
	struct cal_guard guard; // if it has a table entry
};

// What follows must be the head's code. Only the head's key, place and `is_counted` are needed.
void cal_emit_entrance(struct cal_emitter *emitter, struct cal_entrance *entrance, const struct cal_head *head);
// Lets threads in, once all that they can reach from there has been written.
void cal_entrance_open(struct cal_cache *cache, const struct cal_entrance *entrance, uint32_t run);
