// Turns a thread's counters into counts of instructions and arcs.
#pragma once

#include "image.h"

// The thread leaves its block at this point, and will not come back.
void cal_count_partial_block(struct cal_guest *guest, struct cal_point point);
// An arc that no counter has counted.
void cal_count_arc(struct cal_guest *guest, uint64_t from_place, uint64_t to_place, bool is_call);

// Completes the guest's harvest, once, when it has stopped running translated code.
void cal_harvest(struct cal_guest *guest);
