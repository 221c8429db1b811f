// The runs of the part that a selection is reading: which of them count, and what is written down about them.
// No run counts twice, while different slices of one add up.
#pragma once

#include "cal/profile.h"
#include "import.h"

struct cal_part_run {
	uint64_t id;	// in the new tables; 0 if it is repeated
	uint64_t entry; // in the ledger
	bool is_repeated;
	bool has_own_threads; // so its samples are not summed with other runs'
	bool is_complete;
};

struct cal_runs {
	// Set by the caller.
	struct cal_import *import;
	struct cal_console *console;
	struct cal_filter *filter;    // NULL unless it is active
	struct cal_side_rows *listed; // or NULL

	struct cal_strings ledger;   // of all parts: each a UUID and a slice's filters
	struct cal_strings sliced;   // the UUIDs of runs that came in slices
	CAL_ARRAY(bool) is_complete; // by entry of the ledger

	CAL_ARRAY(struct cal_part_run) runs; // by id in the part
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

// `has_sums` says that the part has samples which stand for several runs.
CAL_CHECKED struct cal_error *cal_runs_end(struct cal_runs *runs, bool has_sums, const char *damage);

// A measured total cannot be divided among modules, or over time.
bool cal_runs_drop_totals(const struct cal_runs *runs);

// Whether the filter keeps one of the part's metrics.
bool cal_runs_keep_metric(const struct cal_runs *runs, uint64_t metric);
