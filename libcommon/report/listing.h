// What the views of source and of disassembly share: the hottest functions' code in order, with the metrics beside it.
#pragma once

#include "code_view.h"

// One line of source, or one instruction.
struct cal_listing_entry {
	uint64_t position; // its line or address; they rise
	struct cal_bytes text;
	uint64_t location; // one that was sampled there, or 0
	uint64_t weight;
};

struct cal_listing_entries {
	CAL_ARRAY_FIELDS(struct cal_listing_entry);
};

// The samples at one location.
struct cal_listing_spot {
	uint64_t function_key;
	uint64_t location;
	uint64_t row; // in `leaves`
};

struct cal_listing_row {
	uint64_t function_key;
	uint64_t file;
	struct cal_listing_entry entry;
};

struct cal_listing {
	struct cal_analysis *analysis;
	struct cal_view_table *table;
	size_t slot; // of the sort metric
	struct cal_code_view leaves;
	CAL_ARRAY(struct cal_listing_spot) spots; // sorted by function
	void *context;				  // the view's own

	struct cal_tally tally;
	CAL_ARRAY(struct cal_listing_row) shown; // by the item of the tally's key
	struct cal_numbers rows;
};

// A function's spots, each with its place among the entries; SIZE_MAX for one that has none.
struct cal_listing_placing {
	const struct cal_listing_spot *spots;
	size_t count;
	size_t *places;
};

struct cal_listing_placing cal_listing_spots(const struct cal_listing *listing, uint64_t key);
void cal_listing_placing_release(struct cal_listing_placing *placing);

// The frame of the function that holds a location's code.
const struct cal_frame *cal_holding_frame(const struct cal_analysis *analysis, uint64_t location);

// Adds the hot entries, and those around them, to the listing.
void cal_listing_show(struct cal_listing *listing, uint64_t key, uint64_t file, struct cal_listing_entries *entries,
		      const struct cal_listing_placing *placing);

#define CAL_LISTING_HEADINGS                                                                                \
	{ "function", CAL_NAME_COLUMN, .meaning = "the function that holds the code", .is_heading = true }, \
	{                                                                                                   \
		"module", CAL_TEXT_COLUMN, .meaning = "its executable or library", .is_heading = true       \
	}

void cal_listing_put_heading(const struct cal_listing *listing, const struct cal_listing_row *shown,
			     struct cal_view_table *table);

struct cal_listing_kind {
	const struct cal_column *columns;
	void (*prepare)(struct cal_listing *listing, const struct cal_numbers *function_keys); // or NULL
	void (*list)(struct cal_listing *listing, uint64_t function_key);
	void (*put_keys)(void *listing, struct cal_tally_key key, struct cal_view_table *table);
};

CAL_CHECKED struct cal_error *cal_listing_build(struct cal_analysis *analysis, const struct cal_cut *cut,
						const struct cal_listing_kind *kind, void *context,
						struct cal_view_table *table);
