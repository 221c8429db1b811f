// Gathers samples of one shape, a row at a time, into batches for a writer.
#pragma once

#include "cal/tables.h"

struct cal_batcher {
	struct cal_batch batch; // the caller sets its shape: the time unit, metrics and labels
	struct cal_numbers storage;
};

// `values` has one for each metric, then one for each label. Returns whether the batch is now full:
// the caller then writes it, and sets its count to 0.
bool cal_batcher_add(struct cal_batcher *batcher, uint64_t thread, uint64_t stack, uint64_t time_ns,
		     const uint64_t *values);
void cal_batcher_release(struct cal_batcher *batcher);
