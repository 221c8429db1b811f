#include "tree.h"

// Where a location's items lie.
struct span {
	uint32_t start;
	uint32_t count;
};

// A stack's node, in the group that is being added.
struct visit {
	uint32_t group;
	uint32_t node;
};

struct building {
	struct cal_tree *tree;
	const struct cal_tables *tables;
	cal_expansion *expand;
	void *context;

	struct span *spans;
	struct cal_numbers items;
	struct visit *visits;
	struct cal_map children;
	struct cal_numbers pending;
};

static void building_release(struct building *building)
{
	free(building->spans);
	free(building->items.items);
	free(building->visits);
	free(building->pending.items);
	cal_map_release(&building->children);
}

static uint32_t add_node(struct cal_tree *tree, struct cal_node node)
{
	cal_array_push(&tree->nodes, node);
	return (uint32_t)tree->nodes.count - 1;
}

static uint32_t descend(struct building *building, uint32_t node, uint64_t location)
{
	struct span *span = &building->spans[location];
	if (!span->count) {
		span->start = (uint32_t)building->items.count;
		if (location)
			building->expand(building->context, location, &building->items);
		else
			cal_array_push(&building->items, CAL_TRUNCATED_ITEM);
		span->count = (uint32_t)building->items.count - span->start;
	}
	for (uint32_t i = 0; i < span->count; i++) {
		uint32_t item = (uint32_t)building->items.items[span->start + i];
		uint32_t child = (uint32_t)cal_map_get(&building->children, cal_pair(node, item));
		if (!child) {
			child = add_node(building->tree,
					 (struct cal_node){ node, item, building->tree->nodes.items[node].group, 0 });
			cal_map_set(&building->children, cal_pair(node, item), child);
		}
		node = child;
	}
	return node;
}

static uint32_t node_of_stack(struct building *building, uint32_t root, uint64_t stack)
{
	uint32_t group = building->tree->nodes.items[root].group;
	for (; stack && building->visits[stack].group != group; stack = cal_stack_at(building->tables, stack)->caller)
		cal_array_push(&building->pending, stack);
	uint32_t node = stack ? building->visits[stack].node : root;
	while (building->pending.count) {
		stack = building->pending.items[--building->pending.count];
		node = descend(building, node, cal_stack_at(building->tables, stack)->location);
		building->visits[stack] = (struct visit){ group, node };
	}
	return node;
}

void cal_tree_build(struct cal_tree *tree, const struct cal_analysis *analysis, const struct cal_groups *groups,
		    bool leaves_only, cal_expansion *expand, void *context)
{
	const struct cal_profile *profile = analysis->profile;
	*tree = (struct cal_tree){ .slot_count = analysis->code_metrics.slot_count };
	add_node(tree, (struct cal_node){ 0 });
	CAL_SCOPED(building) building = {
		.tree = tree, .tables = profile->tables, .expand = expand, .context = context
	};
	building.spans = cal_allocate(cal_count(profile->tables, CAL_LOCATIONS) + 1, sizeof(*building.spans));
	building.visits = cal_allocate(cal_count(profile->tables, CAL_STACKS) + 1, sizeof(*building.visits));

	CAL_AUTO_ARRAY struct cal_numbers order = { 0 }; // the sums, a group at a time
	for (size_t sum = 0; sum < profile->sums.count; sum++)
		if (profile->sums.items[sum].stack)
			cal_array_push(&order, cal_pair(groups->of_thread.items[profile->sums.items[sum].thread], sum));
	if (groups->threads.count > 2)
		cal_array_sort(&order, cal_compare_starts);

	uint32_t root = 0;
	cal_array_each(entry, &order) {
		uint32_t group = (uint32_t)(*entry >> 32);
		uint32_t sum = (uint32_t)*entry;
		if (tree->nodes.items[root].group != group)
			root = add_node(tree, (struct cal_node){ .group = group });
		uint64_t stack = profile->sums.items[sum].stack;
		uint32_t node = leaves_only ? descend(&building, root, cal_stack_at(profile->tables, stack)->location)
					    : node_of_stack(&building, root, stack);
		cal_array_extend(&tree->own, tree->nodes.count * tree->slot_count);
		cal_metrics_add_sum(&analysis->code_metrics, sum, tree->own.items + node * tree->slot_count);
	}
	cal_array_extend(&tree->own, tree->nodes.count * tree->slot_count);
}

void cal_tree_release(struct cal_tree *tree)
{
	free(tree->nodes.items);
	free(tree->own.items);
}

bool cal_node_has_own(const struct cal_tree *tree, size_t node)
{
	for (size_t slot = 0; slot < tree->slot_count; slot++)
		if (tree->own.items[node * tree->slot_count + slot])
			return true;
	return false;
}

struct links {
	uint32_t first_child;
	uint32_t next_sibling;
};

static void add_totals(const struct cal_tree *tree, struct cal_tally *tally)
{
	const struct cal_node *nodes = tree->nodes.items;
	size_t width = tree->slot_count;
	CAL_AUTO_FREE uint64_t *totals = cal_allocate(tree->own.count, sizeof(*totals));
	CAL_AUTO_FREE struct links *links = cal_allocate(tree->nodes.count, sizeof(*links));
	for (uint32_t id = (uint32_t)tree->nodes.count - 1; id; id--) {
		cal_slots_add(totals + id * width, tree->own.items + id * width, width);
		cal_slots_add(totals + nodes[id].parent * width, totals + id * width, width);
		links[id].next_sibling = links[nodes[id].parent].first_child;
		links[nodes[id].parent].first_child = id;
	}

	// Depth first, counting how often each row is on the path: only its outermost node adds to it.
	CAL_AUTO_FREE uint32_t *on_path = cal_allocate(tally->keys.count + 1, sizeof(*on_path));
	for (uint32_t id = links[0].first_child; id;) {
		if (!on_path[nodes[id].row]++ && nodes[id].row)
			cal_slots_add(cal_tally_total(tally, nodes[id].row), totals + id * width, width);
		uint32_t next = links[id].first_child;
		for (; id && !next; id = nodes[id].parent) {
			on_path[nodes[id].row]--;
			next = links[id].next_sibling;
		}
		id = next;
	}
}

void cal_tree_tally(const struct cal_tree *tree, struct cal_tally *tally)
{
	for (size_t id = 1; id < tree->nodes.count; id++)
		if (tree->nodes.items[id].row)
			cal_slots_add(cal_tally_own(tally, tree->nodes.items[id].row),
				      tree->own.items + id * tree->slot_count, tree->slot_count);
	if (tally->has_totals)
		add_totals(tree, tally);
}
