#include "code_view.h"

void cal_code_view_init(struct cal_code_view *view, struct cal_analysis *analysis, enum cal_grouping grouping,
			bool has_totals, cal_expansion *expand)
{
	*view = (struct cal_code_view){ .analysis = analysis };
	has_totals &= analysis->has_callers;
	cal_rows_init(&view->items, CAL_ITEM_WIDTH);
	cal_groups_init(&view->groups, analysis, grouping);
	cal_tally_init(&view->tally, &analysis->code_metrics, has_totals);
	cal_tree_build(&view->tree, analysis, &view->groups, !has_totals, expand, view);
}

void cal_code_view_release(struct cal_code_view *view)
{
	cal_groups_release(&view->groups);
	cal_tree_release(&view->tree);
	cal_tally_release(&view->tally);
	cal_rows_release(&view->items);
	free(view->locations.items);
}

static int compare_locations(const struct cal_analysis *analysis, uint64_t left_id, uint64_t right_id)
{
	const struct cal_location *left = cal_location_at(analysis->tables, left_id);
	const struct cal_location *right = cal_location_at(analysis->tables, right_id);
	const uint64_t *ranks = analysis->naming.module_ranks.items;
	return CAL_COMPARE(ranks[left->module], ranks[right->module]) ?: CAL_COMPARE(left->address, right->address);
}

uint64_t cal_code_view_item(struct cal_code_view *view, const uint64_t key[static CAL_ITEM_WIDTH], uint64_t location)
{
	uint64_t item = cal_rows_intern(&view->items, key);
	uint64_t *best = &cal_array_at(&view->locations, item);
	if (!*best || compare_locations(view->analysis, location, *best) > 0)
		*best = location;
	return item;
}

void cal_code_view_tally_items(struct cal_code_view *view)
{
	CAL_SCOPED(cal_map) rows = { 0 };
	for (size_t id = 1; id < view->tree.nodes.count; id++) {
		struct cal_node *node = &view->tree.nodes.items[id];
		if (!node->item || node->item == CAL_TRUNCATED_ITEM ||
		    !(view->tally.has_totals || cal_node_has_own(&view->tree, id)))
			continue;
		node->row = (uint32_t)cal_map_get(&rows, cal_pair(node->group, node->item));
		if (!node->row) {
			node->row = (uint32_t)cal_tally_row(&view->tally,
							    (struct cal_tally_key){ node->group, node->item, 0 });
			cal_map_set(&rows, cal_pair(node->group, node->item), node->row);
		}
	}
	cal_tree_tally(&view->tree, &view->tally);
}

static void put_keys(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	struct cal_code_view *view = context;
	cal_groups_put_cells(view->analysis, &view->groups, key.group, table);
	view->put_item(view, key, table);
}

struct cal_error *cal_code_view_tabulate(struct cal_code_view *view, const struct cal_column *columns,
					 const struct cal_cut *cut, struct cal_view_table *table)
{
	cal_groups_add_columns(&view->groups, table);
	cal_table_add_columns(table, columns);
	const struct cal_tabulation how = { .cut = *cut, .context = view, .put_keys = put_keys };
	return cal_tally_tabulate(view->analysis, &view->tally, &how, table);
}

uint64_t cal_charged_frame(const struct cal_analysis *analysis, uint64_t location)
{
	uint64_t frame = cal_naming_frame(&analysis->naming, location);
	return analysis->settings->has_inlines ? frame : cal_outermost_frame(analysis->tables, frame);
}

uint64_t cal_function_key_of_frame(const struct cal_analysis *analysis, uint64_t frame)
{
	return analysis->naming.function_keys.items[cal_frame_at(analysis->tables, frame)->function];
}

void cal_expand_to_functions(void *context, uint64_t location, struct cal_numbers *items)
{
	const struct cal_analysis *analysis = ((const struct cal_code_view *)context)->analysis;
	size_t first = items->count;
	for (uint64_t frame = cal_charged_frame(analysis, location); frame;
	     frame = cal_frame_at(analysis->tables, frame)->caller)
		cal_array_push(items, cal_function_key_of_frame(analysis, frame));
	for (size_t low = first, high = items->count - 1; low < high; low++, high--) {
		uint64_t inner = items->items[low];
		items->items[low] = items->items[high];
		items->items[high] = inner;
	}
}

const struct cal_column cal_function_columns[] = {
	CAL_MODULE_COLUMN(CAL_USEFUL),
	CAL_FUNCTION_COLUMN,
	{ "file", CAL_FILE_COLUMN, CAL_USEFUL, .title = "source", .meaning = "where the function is defined" },
	{ "line", CAL_LINE_COLUMN, CAL_USEFUL, .meaning = "the line of its definition" },
	{ 0 },
};

void cal_put_function(const struct cal_analysis *analysis, uint64_t function_key, struct cal_view_table *table)
{
	const struct cal_function *function = cal_naming_function(&analysis->naming, function_key);
	cal_table_put_text(table, cal_module_name(analysis->tables, function->module));
	cal_table_put_text(table, cal_string(analysis->tables, function->name));
	cal_table_put_text(table, cal_string(analysis->tables, function->file));
	cal_table_put_id(table, function->line);
}

uint64_t cal_function_key_at(const struct cal_analysis *analysis, uint64_t location)
{
	return cal_function_key_of_frame(analysis, cal_charged_frame(analysis, location));
}

void cal_put_module_and_name(const struct cal_analysis *analysis, uint64_t location, struct cal_view_table *table)
{
	const struct cal_function *function =
		cal_naming_function(&analysis->naming, cal_function_key_at(analysis, location));
	cal_table_put_text(table, cal_module_name(analysis->tables, function->module));
	cal_table_put_text(table, cal_string(analysis->tables, function->name));
}

char *cal_variable_name(const struct cal_analysis *analysis, uint64_t id)
{
	const struct cal_tables *tables = analysis->tables;
	const struct cal_location *location = cal_location_at(tables, id);
	const struct cal_function *variable =
		cal_function_at(tables, cal_frame_at(tables, cal_naming_frame(&analysis->naming, id))->function);
	uint64_t offset = location->address - variable->address;
	if (!variable->size)
		return cal_format("%s+0x%lx", cal_module_name(tables, location->module), location->address);
	return offset ? cal_format("%s+%lu", cal_string(tables, variable->name), offset)
		      : cal_format("%s", cal_string(tables, variable->name));
}
