// The views of calls: pairs of caller and callee, and whole paths.
#include "views.h"

#include "label_view.h"

// Whole paths are too many and too long for an overview, which joins those that end alike and folds recursion.
enum {
	BRIEF_PATH_LENGTH = 5
};

static void put_party(const struct cal_analysis *analysis, uint64_t item, const char **cells)
{
	const struct cal_function *function =
		item == CAL_TRUNCATED_ITEM ? NULL : cal_naming_function(&analysis->naming, item);
	cells[0] = function ? cal_string(analysis->tables, function->name) : CAL_TRUNCATED_NAME;
	cells[2] = function ? cal_module_name(analysis->tables, function->module) : "";
	cells[4] = function ? cal_string(analysis->tables, function->file) : "";
}

static void put_parties(const struct cal_analysis *analysis, uint64_t caller, uint64_t callee,
			struct cal_view_table *table)
{
	const char *cells[6]; // the caller's and the callee's alternate
	put_party(analysis, caller, cells);
	put_party(analysis, callee, cells + 1);
	for (size_t i = 0; i < CAL_COUNT(cells); i++)
		cal_table_put_text(table, cells[i]);
}

static void put_call(struct cal_code_view *view, struct cal_tally_key key, struct cal_view_table *table)
{
	put_parties(view->analysis, key.other, key.item, table);
}

// What is called is a whole function, whatever is inlined at its start.
static uint64_t callee_of(const struct cal_analysis *analysis, const struct cal_labelled *call)
{
	return cal_function_key_of_frame(
		analysis, cal_outermost_frame(analysis->tables, cal_naming_frame(&analysis->naming, call->location)));
}

static bool key_of_counted_call(struct cal_analysis *analysis, const struct cal_labelled *call,
				uint64_t key[static CAL_ITEM_WIDTH])
{
	key[0] = call->values[0] ? cal_function_key_at(analysis, call->values[0]) : 0;
	key[1] = callee_of(analysis, call);
	return key[0];
}

static void put_counted_call(struct cal_analysis *analysis, const struct cal_labelled *call,
			     struct cal_view_table *table)
{
	put_parties(analysis, cal_function_key_at(analysis, call->values[0]), callee_of(analysis, call), table);
}

static void note_flatness(const struct cal_analysis *analysis, struct cal_view_table *table)
{
	if (!analysis->has_callers && analysis->profile->sums.count)
		table->footnote =
			"There are no call stacks in this profile; cal-record's default measurement has them.";
}

struct cal_error *cal_build_callgraph(struct cal_analysis *analysis, const struct cal_cut *cut,
				      struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "caller", CAL_NAME_COLUMN, CAL_ESSENTIAL, .meaning = "the function that made the call" },
		{ "callee", CAL_NAME_COLUMN, CAL_ESSENTIAL,
		  .meaning = "the one that it called; the metrics are the callee's, for this caller" },
		{ "caller_module", CAL_TEXT_COLUMN, CAL_DETAIL, .meaning = "the caller's executable or library" },
		{ "callee_module", CAL_TEXT_COLUMN, CAL_DETAIL, .meaning = "the callee's" },
		{ "caller_file", CAL_FILE_COLUMN, CAL_FOR_PROGRAMS, .meaning = "where the caller is defined" },
		{ "callee_file", CAL_FILE_COLUMN, CAL_FOR_PROGRAMS, .meaning = "where the callee is defined" },
		{ 0 },
	};
	static const struct cal_label_view counted_calls = { .labels = { { CAL_CALLER_LABEL, CAL_LOCATION_LABEL } },
							     .columns = columns,
							     .main_metric = CAL_CALL_COUNT,
							     .key_of = key_of_counted_call,
							     .put_keys = put_counted_call };
	if (cal_find_label(analysis->tables, CAL_CALLER_LABEL, CAL_LOCATION_LABEL) && !analysis->has_callers)
		return cal_label_view_build(analysis, &counted_calls, cut, table);
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, cal_requested_grouping(analysis->settings), true, cal_expand_to_functions);
	cal_array_each(node, &view.tree.nodes) {
		uint32_t caller = view.tree.nodes.items[node->parent].item;
		if (caller && node->item != CAL_TRUNCATED_ITEM)
			node->row = (uint32_t)cal_tally_row(&view.tally,
							    (struct cal_tally_key){ node->group, node->item, caller });
	}
	cal_tree_tally(&view.tree, &view.tally);
	view.put_item = put_call;
	note_flatness(analysis, table);
	return cal_code_view_tabulate(&view, columns, cut, table);
}

// A path is names alone, so its items are the names' strings.
static void expand_to_names(void *context, uint64_t location, struct cal_numbers *items)
{
	const struct cal_code_view *view = context;
	size_t first = items->count;
	cal_expand_to_functions(context, location, items);
	for (size_t i = first; i < items->count; i++)
		items->items[i] = cal_naming_function(&view->analysis->naming, items->items[i])->name
					  ?: cal_string_id(view->analysis->tables, CAL_UNKNOWN_NAME);
}

void cal_path_append(struct cal_buffer *path, const char *name)
{
	cal_buffer_append(path, ";", path->count > 0);
	size_t start = path->count;
	cal_buffer_append_text(path, name);
	for (char *at = cal_buffer_text(path) + start; (at = strchr(at, ';'));)
		*at = ',';
}

static uint64_t caller_past_recursion(const struct cal_node *nodes, uint64_t node)
{
	uint32_t item = nodes[node].item;
	while (nodes[node].item == item)
		node = nodes[node].parent;
	return node;
}

// The key's item is a node, and its `other` how many names to show; 0 for all.
static void put_path(struct cal_code_view *view, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct cal_node *nodes = view->tree.nodes.items;
	CAL_AUTO_ARRAY struct cal_numbers items = { 0 };
	CAL_AUTO_ARRAY struct cal_buffer path = { 0 };
	uint64_t node = key.item;
	for (; nodes[node].item && (!key.other || items.count < key.other);
	     node = key.other ? caller_past_recursion(nodes, node) : nodes[node].parent)
		cal_array_push(&items, nodes[node].item);
	cal_buffer_append_text(&path, nodes[node].item ? "..." : "");
	while (items.count) {
		uint64_t item = items.items[--items.count];
		cal_path_append(&path, item == CAL_TRUNCATED_ITEM ? CAL_TRUNCATED_NAME
								  : cal_string(view->analysis->tables, item));
	}
	cal_table_put_text(table, cal_buffer_text(&path));
}

static uint64_t first_node_with_same_end(struct cal_code_view *view, uint64_t id)
{
	const struct cal_node *nodes = view->tree.nodes.items;
	uint64_t key[CAL_ITEM_WIDTH] = { 0 };
	uint64_t node = id;
	for (size_t i = 0; i < BRIEF_PATH_LENGTH && nodes[node].item; i++, node = caller_past_recursion(nodes, node))
		key[i] = nodes[node].item;
	key[BRIEF_PATH_LENGTH] = cal_pair(nodes[id].group, nodes[node].item != 0);
	uint64_t *first = &cal_array_at(&view->locations, cal_rows_intern(&view->items, key));
	*first = *first ?: id;
	return *first;
}

struct cal_error *cal_build_paths(struct cal_analysis *analysis, const struct cal_cut *cut,
				  struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "path", CAL_CALL_PATH_COLUMN, CAL_ESSENTIAL,
		  .meaning = "function names, the root first; it starts with " CAL_TRUNCATED_NAME
			     " if the root was not reached" },
		{ 0 },
	};
	if (table->is_brief && !analysis->has_callers)
		return NULL;
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, cal_requested_grouping(analysis->settings), true, expand_to_names);
	view.tally.has_totals &= !table->is_brief;
	for (uint64_t id = 1; id < view.tree.nodes.count; id++) {
		struct cal_node *node = &view.tree.nodes.items[id];
		if (!cal_node_has_own(&view.tree, id))
			continue;
		struct cal_tally_key key = { node->group, id, 0 };
		if (table->is_brief)
			key = (struct cal_tally_key){ node->group, first_node_with_same_end(&view, id),
						      BRIEF_PATH_LENGTH };
		node->row = (uint32_t)cal_tally_row(&view.tally, key);
	}
	cal_tree_tally(&view.tree, &view.tally);
	view.put_item = put_path;
	note_flatness(analysis, table);
	return cal_code_view_tabulate(&view, columns, cut, table);
}
