// What the views of code have in common: a call tree of their items, a tally of it, and the columns of a function.
#pragma once

#include "tree.h"

struct cal_code_view {
	struct cal_analysis *analysis;
	struct cal_groups groups;
	struct cal_tree tree;
	struct cal_tally tally;

	// For views whose items are not functions: their keys, and for each the location that stands for it.
	struct cal_rows items;
	struct cal_numbers locations;

	void (*put_item)(struct cal_code_view *view, struct cal_tally_key key, struct cal_view_table *table);
	void *context; // the view's own
};

enum {
	CAL_ITEM_WIDTH = 6
};

// Builds the tree, with the view as the expansion's context. Without `has_totals` it has only the leaves.
void cal_code_view_init(struct cal_code_view *view, struct cal_analysis *analysis, enum cal_grouping grouping,
			bool has_totals, cal_expansion *expand);
void cal_code_view_release(struct cal_code_view *view);

// The item with this key. Of the locations that have it, one from the newest build stands for it.
uint64_t cal_code_view_item(struct cal_code_view *view, const uint64_t key[static CAL_ITEM_WIDTH], uint64_t location);

// Gives the tally a row for each item in each group.
void cal_code_view_tally_items(struct cal_code_view *view);

// Adds the groups' columns, then `columns`, whose cells come from `put_item`, then the metrics.
CAL_CHECKED struct cal_error *cal_code_view_tabulate(struct cal_code_view *view, const struct cal_column *columns,
						     const struct cal_cut *cut, struct cal_view_table *table);

// Items that are the keys of functions: the one that holds the code, and with --inlines those inlined there.
cal_expansion cal_expand_to_functions;

// The frame that a location's own cost goes to.
uint64_t cal_charged_frame(const struct cal_analysis *analysis, uint64_t location);
uint64_t cal_function_key_of_frame(const struct cal_analysis *analysis, uint64_t frame);

// Both are of the function that a location's cost goes to.
uint64_t cal_function_key_at(const struct cal_analysis *analysis, uint64_t location);
void cal_put_module_and_name(const struct cal_analysis *analysis, uint64_t location, struct cal_view_table *table);

// The variable at a location of data, with the offset into it. The caller frees it.
char *cal_variable_name(const struct cal_analysis *analysis, uint64_t id);
// Appends a name to a path, as the view of paths has them.
void cal_path_append(struct cal_buffer *path, const char *name);

extern const struct cal_column cal_function_columns[];
void cal_put_function(const struct cal_analysis *analysis, uint64_t function_key, struct cal_view_table *table);

#define CAL_MODULE_COLUMN(importance)                                                         \
	{                                                                                     \
		"module", CAL_TEXT_COLUMN, importance, .meaning = "the executable or library" \
	}
#define CAL_FUNCTION_COLUMN                                                                              \
	{                                                                                                \
		"function", CAL_NAME_COLUMN, CAL_ESSENTIAL,                                              \
			.meaning = "its name; in a stripped file, the module and the function's address" \
	}
