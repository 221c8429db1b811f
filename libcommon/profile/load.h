// Reads the inputs, through a selection, into one set of tables.
#pragma once

#include "cal/profile.h"

struct cal_load {
	struct cal_tables *tables;
	struct cal_side_rows *listed_rows; // or NULL
	void *context;
	struct cal_error *(*add)(void *context, struct cal_batch *batch);
	struct cal_error *(*pause)(void *context); // the input has run dry for now
};

CAL_CHECKED struct cal_error *cal_load(struct cal_inputs *inputs, const struct cal_load *load);
