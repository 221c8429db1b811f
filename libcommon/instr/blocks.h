// Writes the body of a block: its counter, and its instructions but for a branch at its end.
#pragma once

#include "emitter.h"

struct cal_block_code {
	const struct cal_instruction *instructions;
	size_t count;	    // it may be 0, for a block that only counts a branch not taken
	size_t copied;	    // how many of them to write
	size_t known_count; // of instructions that will surely be the next to run
	uint32_t counter;   // or 0
	bool is_writable;
};

// It starts at a point before the block, and ends at one after what it has written. It may leave the counting to a
// plain return.
void cal_emit_block(struct cal_emitter *emitter, const struct cal_block_code *block);
