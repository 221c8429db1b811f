// Writes translated code, and with it the points by which a thread can be taken out of it at any instruction.
#pragma once

#include "cache.h"

struct cal_emitter {
	struct cal_cache *cache;
	struct cal_zone *zone;
	struct cal_assembler *code;
	struct cal_point point; // change it, then call cal_mark()
};

struct cal_emitter cal_emitter_for(struct cal_cache *cache, uint64_t address);

// The point holds from the next instruction on.
void cal_mark(struct cal_emitter *emitter);
// Starts a point with nothing spilled or pushed.
void cal_mark_afresh(struct cal_emitter *emitter, enum cal_point_kind kind, uint64_t address);

// The first spill takes any register, and the second rax.
void cal_spill(struct cal_emitter *emitter, unsigned number);
void cal_spill_rax(struct cal_emitter *emitter);
void cal_unspill(struct cal_emitter *emitter);

// Through a free register, which leaves the flags alone; or with CAL_NO_REGISTER, not.
void cal_emit_count(struct cal_emitter *emitter, uint32_t counter, unsigned free_register);
// The same for the point's block.
void cal_count_block(struct cal_emitter *emitter, uint32_t counter, unsigned free_register);

// A branch that leaves at `point`.
uint32_t cal_emit_exit(struct cal_emitter *emitter, ZydisMnemonic mnemonic, enum cal_exit_kind kind,
		       struct cal_point point);
