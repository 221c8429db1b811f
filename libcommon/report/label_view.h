// What the views of labelled samples share: they group some of the sums by a key, and show the metrics that those have.
#pragma once

#include "code_view.h"

enum {
	CAL_MAX_VIEW_LABELS = 4
};

// A sum, with its values of the view's labels; those that it lacks are 0.
struct cal_labelled {
	struct cal_sum sum;
	uint64_t location; // its innermost
	uint64_t values[CAL_MAX_VIEW_LABELS];
};

struct cal_label_view {
	struct {
		const char *name;
		enum cal_label_type type;
	} labels[CAL_MAX_VIEW_LABELS]; // a sum needs one of them
	const struct cal_column *columns;
	const char *variant;	 // of metrics that stand apart; NULL for those of code
	const char *main_metric; // if the sums have it; or NULL
	const char *main_column; // what it is called here; or NULL
	const char *lack;	 // what to say if no sum has a key
	bool has_no_shares;

	// The key is zeroed. False leaves the sum out.
	bool (*key_of)(struct cal_analysis *analysis, const struct cal_labelled *labelled,
		       uint64_t key[static CAL_ITEM_WIDTH]);
	// With one of the sums that have the row's key: the weightiest of those with the most labels.
	void (*put_keys)(struct cal_analysis *analysis, const struct cal_labelled *labelled,
			 struct cal_view_table *table);
};

CAL_CHECKED struct cal_error *cal_label_view_build(struct cal_analysis *analysis, const struct cal_label_view *view,
						   const struct cal_cut *cut, struct cal_view_table *table);
