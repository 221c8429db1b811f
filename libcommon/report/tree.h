// The call tree of a profile, at the grain of a view: each stack becomes a path of the view's own items.
#pragma once

#include "groups.h"
#include "tally.h"

// The item of the frame that stands for the lost callers of a truncated stack.
#define CAL_TRUNCATED_ITEM UINT32_MAX
#define CAL_TRUNCATED_NAME "[truncated]"

// Appends the items that a location stands for, outermost first. They are not 0.
typedef void cal_expansion(void *context, uint64_t location, struct cal_numbers *items);

// Each group has a root, whose item is 0. Children come after their parents.
struct cal_node {
	uint32_t parent;
	uint32_t item;
	uint32_t group;
	uint32_t row; // the view's, for cal_tree_tally(); 0 for none
};

struct cal_tree {
	size_t slot_count;
	CAL_ARRAY(struct cal_node) nodes; // from 1
	struct cal_numbers own;		  // slots by node
};

// With `leaves_only`, every stack is cut down to its innermost location.
void cal_tree_build(struct cal_tree *tree, const struct cal_analysis *analysis, const struct cal_groups *groups,
		    bool leaves_only, cal_expansion *expand, void *context);
void cal_tree_release(struct cal_tree *tree);

// Whether any sample ends at the node.
bool cal_node_has_own(const struct cal_tree *tree, size_t node);

// Adds each node to its row. A sample counts once in a row's total, however often its stack passes through the row.
void cal_tree_tally(const struct cal_tree *tree, struct cal_tally *tally);
