// The runs of the part that a selection is reading: which of them count, and what is written down about them.
#pragma once

#include "cal/profile.h"
#include "import.h"
#include "ledger.h"

struct cal_part_run {
	uint64_t id; // in the new tables
	bool is_repeated;
	uint64_t filters; // of its first slice there
};

struct cal_runs {
	// Set by the caller.
	struct cal_import *import;
	const struct cal_inputs *inputs;
	struct cal_numbers *listed; // by table, or NULL

	struct cal_ledger ledger;
	CAL_ARRAY(struct cal_part_run) runs; // by id in the part
	uint64_t entered_slices;
	uint64_t copied[CAL_TABLE_COUNT];
	struct cal_rows amounts;   // what was left out and what was summed: the table, run and metric
	struct cal_numbers values; // by row of `amounts`
};

void cal_runs_begin(struct cal_runs *runs);
void cal_runs_release(struct cal_runs *runs);

// Takes in the runs that the part has defined since the last call.
CAL_CHECKED struct cal_error *cal_runs_enter(struct cal_runs *runs);

// Adds to a run's row of the omissions or the totals. The ids are the part's.
void cal_runs_add(struct cal_runs *runs, enum cal_table table, uint64_t run, uint64_t metric, uint64_t value);

// Copies the rows about runs that are new in the part.
void cal_runs_settle(struct cal_runs *runs);
void cal_runs_end(struct cal_runs *runs, const char *damage);

// Whether the filter keeps one of the part's metrics.
bool cal_runs_keep_metric(const struct cal_runs *runs, uint64_t metric);
