// Keeps track of the runs that have been read, so that none counts twice while different slices of one add up.
#pragma once

#include "cal/error.h"
#include "cal/tables.h"

struct cal_ledger {
	struct cal_strings slices; // each a UUID and the filters, none for a whole run
	struct cal_strings sliced; // the UUIDs of runs that came in slices
};

void cal_ledger_release(struct cal_ledger *ledger);

// Enters a run. `filters` are the strings of its slices. It is an error if it overlaps what was read, but differs.
CAL_CHECKED struct cal_error *cal_ledger_enter(struct cal_ledger *ledger, const struct cal_tables *tables, uint64_t run,
					       const struct cal_numbers *filters, bool *is_repeated);
