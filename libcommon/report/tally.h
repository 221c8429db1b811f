// Adds metrics up by key, and turns the result into a table: the metric columns, their order and the cutoffs are
// the same for every view.
#pragma once

#include "analysis.h"
#include "cal/view_table.h"

// What the words mean is up to the view.
struct cal_tally_key {
	uint64_t group;
	uint64_t item;
	uint64_t other;
};

struct cal_tally {
	const struct cal_metrics *metrics;
	bool has_totals; // with callees
	struct cal_rows keys;
	struct cal_numbers slots; // for each row from 0: its own, then its totals
};

void cal_tally_init(struct cal_tally *tally, const struct cal_metrics *metrics, bool has_totals);
void cal_tally_release(struct cal_tally *tally);

// Rows count from 1. Adding one moves the slots.
uint64_t cal_tally_row(struct cal_tally *tally, struct cal_tally_key key);

static inline struct cal_tally_key cal_tally_key(const struct cal_tally *tally, uint64_t row)
{
	return *(const struct cal_tally_key *)cal_rows_at(&tally->keys, row);
}

static inline uint64_t *cal_tally_own(const struct cal_tally *tally, uint64_t row)
{
	return tally->slots.items + 2 * row * tally->metrics->slot_count;
}

static inline uint64_t *cal_tally_total(const struct cal_tally *tally, uint64_t row)
{
	return cal_tally_own(tally, row) + tally->metrics->slot_count;
}

// Which rows a table gets, and in what order.
struct cal_cut {
	const char *sort_column; // NULL for the main metric
	bool is_lenient;	 // a view that lacks that column uses the main metric
	bool by_size_of_change;
	uint64_t top; // 0 for all
	double min_percent;
};

struct cal_tabulation {
	struct cal_cut cut;
	const struct cal_numbers *rows; // if set, exactly these, in this order
	bool is_each_run;		// the rows are single runs, to compare with the baseline's mean
	bool has_no_shares;		// they are moments, not parts of a whole
	void *context;
	void (*put_keys)(void *context, struct cal_tally_key key, struct cal_view_table *table);
};

// The table has its key columns already.
CAL_CHECKED struct cal_error *cal_tally_tabulate(const struct cal_analysis *analysis, const struct cal_tally *tally,
						 const struct cal_tabulation *how, struct cal_view_table *table);

// The index of the metric that the cut sorts by.
CAL_CHECKED struct cal_error *cal_cut_metric(const struct cal_analysis *analysis, const struct cal_metrics *metrics,
					     const struct cal_cut *cut, size_t *metric);

// Puts the rows that the cut keeps in order; those with nothing of the sort metric are left out.
CAL_CHECKED struct cal_error *cal_tally_rank(const struct cal_analysis *analysis, const struct cal_tally *tally,
					     const struct cal_tabulation *how, const struct cal_column *key_columns,
					     struct cal_numbers *rows);
