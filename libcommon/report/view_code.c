// The flat views of code: modules, functions, lines and instructions.
#include "views.h"

#include "cal/cursor.h"
#include "cal/resolver.h"
#include "code_view.h"

static struct cal_error *build(struct cal_code_view *view, const struct cal_column *columns, const struct cal_cut *cut,
			       struct cal_view_table *table)
{
	cal_code_view_tally_items(view);
	return cal_code_view_tabulate(view, columns, cut, table);
}

static const struct cal_location *location_of(const struct cal_code_view *view, uint64_t item)
{
	return cal_location_at(view->analysis->tables, view->locations.items[item]);
}

static void expand_to_module(void *context, uint64_t location, struct cal_numbers *items)
{
	struct cal_code_view *view = context;
	const struct cal_analysis *analysis = view->analysis;
	uint64_t module = cal_location_at(analysis->tables, location)->module;
	uint64_t key[CAL_ITEM_WIDTH] = { cal_is_comparison(analysis) ? analysis->naming.module_keys.items[module]
								     : cal_module_at(analysis->tables, module)->path };
	cal_array_push(items, cal_code_view_item(view, key, location));
}

static void put_module(struct cal_code_view *view, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct cal_tables *tables = view->analysis->tables;
	uint64_t module = location_of(view, key.item)->module;
	cal_table_put_text(table, cal_module_name(tables, module));
	cal_table_put_text(table, cal_string(tables, cal_module_at(tables, module)->path));
}

struct cal_error *cal_build_modules(struct cal_analysis *analysis, const struct cal_cut *cut,
				    struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		CAL_MODULE_COLUMN(CAL_ESSENTIAL),
		{ "path", CAL_FILE_COLUMN, CAL_DETAIL, .meaning = "where it was loaded from" },
		{ 0 },
	};
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, cal_requested_grouping(analysis->settings), true, expand_to_module);
	view.put_item = put_module;
	return build(&view, columns, cut, table);
}

static void put_function(struct cal_code_view *view, struct cal_tally_key key, struct cal_view_table *table)
{
	cal_put_function(view->analysis, key.item, table);
}

static bool is_mostly_inlined(const struct cal_analysis *analysis)
{
	const struct cal_metrics *metrics = &analysis->code_metrics;
	const struct cal_series *series = metrics->count ? metrics->items[metrics->main].series[CAL_CURRENT] : NULL;
	uint64_t inlined = 0;
	for (size_t i = 0; series && i < series->values.count; i++) {
		uint64_t location = cal_stack_at(analysis->tables, analysis->profile->sums.items[i].stack)->location;
		inlined += cal_frame_at(analysis->tables, cal_naming_frame(&analysis->naming, location))->caller
				   ? series->values.items[i]
				   : 0;
	}
	return series && inlined > metrics->items[metrics->main].totals[CAL_CURRENT] / 2;
}

struct cal_error *cal_build_functions(struct cal_analysis *analysis, const struct cal_cut *cut,
				      struct cal_view_table *table)
{
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, cal_requested_grouping(analysis->settings), true, cal_expand_to_functions);
	view.put_item = put_function;
	CAL_TRY(build(&view, cal_function_columns, cut, table));
	if (table->is_brief && !analysis->settings->has_inlines && is_mostly_inlined(analysis))
		table->footnote =
			cal_table_keep(table, "%s%smost of it is in inlined code, which --inlines shows apart",
				       table->footnote ?: "", table->footnote ? "; " : "");
	return NULL;
}

// A comparison knows a line by how far it lies into its function, so that it still matches when the function has moved.
static void key_line(struct cal_analysis *analysis, uint64_t id, uint64_t key[static 2])
{
	const struct cal_frame *frame = cal_frame_at(analysis->tables, id);
	const struct cal_function *function = cal_function_at(analysis->tables, frame->function);
	key[0] = cal_naming_file_key(&analysis->naming, frame->file);
	key[1] = frame->line;
	if (!cal_is_comparison(analysis))
		return;
	if (frame->line && key[0] == cal_naming_file_key(&analysis->naming, function->file))
		key[1] = cal_pair(cal_function_key_of_frame(analysis, id), (uint32_t)(frame->line - function->line));
	key[0] = cal_naming_path_key(&analysis->naming, cal_string(analysis->tables, frame->file));
}

static void expand_to_line(void *context, uint64_t location, struct cal_numbers *items)
{
	struct cal_code_view *view = context;
	struct cal_analysis *analysis = view->analysis;
	uint64_t inner = cal_naming_frame(&analysis->naming, location);
	uint64_t outer = cal_outermost_frame(analysis->tables, inner);
	uint64_t key[CAL_ITEM_WIDTH] = { cal_function_key_of_frame(analysis, cal_charged_frame(analysis, location)) };
	key_line(analysis, inner, key + 1);
	key_line(analysis, outer, key + 3);
	cal_array_push(items, cal_code_view_item(view, key, location));
}

// The location's module, and the function that its cost goes to.
static void put_owner(const struct cal_analysis *analysis, uint64_t location, struct cal_view_table *table)
{
	uint64_t key = cal_function_key_of_frame(analysis, cal_charged_frame(analysis, location));
	cal_table_put_text(table,
			   cal_module_name(analysis->tables, cal_location_at(analysis->tables, location)->module));
	cal_table_put_text(table, cal_string(analysis->tables, cal_naming_function(&analysis->naming, key)->name));
}

static void put_place(const struct cal_tables *tables, uint64_t frame, struct cal_view_table *table)
{
	cal_table_put_text(table, cal_string(tables, cal_frame_at(tables, frame)->file));
	cal_table_put_id(table, cal_frame_at(tables, frame)->line);
}

static void put_line(struct cal_code_view *view, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct cal_analysis *analysis = view->analysis;
	uint64_t location = view->locations.items[key.item];
	uint64_t frame = cal_naming_frame(&analysis->naming, location);
	put_owner(analysis, location, table);
	put_place(analysis->tables, frame, table);
	put_place(analysis->tables, cal_outermost_frame(analysis->tables, frame), table);
}

struct cal_error *cal_build_lines(struct cal_analysis *analysis, const struct cal_cut *cut,
				  struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		CAL_MODULE_COLUMN(CAL_USEFUL),
		CAL_FUNCTION_COLUMN,
		{ "file", CAL_FILE_COLUMN, CAL_ESSENTIAL, .title = "source",
		  .meaning = "the code's source, inside whatever was inlined" },
		{ "line", CAL_LINE_COLUMN, CAL_ESSENTIAL, .meaning = "its line" },
		{ "outer_file", CAL_FILE_COLUMN, CAL_USEFUL, .title = "outer source",
		  .meaning = "the place in the function that holds the code" },
		{ "outer_line", CAL_LINE_COLUMN, CAL_USEFUL, .meaning = "its line" },
		{ 0 },
	};
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, cal_requested_grouping(analysis->settings), true, expand_to_line);
	view.put_item = put_line;
	return build(&view, columns, cut, table);
}

static void expand_to_instruction(void *context, uint64_t location, struct cal_numbers *items)
{
	struct cal_code_view *view = context;
	const struct cal_location *row = cal_location_at(view->analysis->tables, location);
	const struct cal_module *module = cal_module_at(view->analysis->tables, row->module);
	uint64_t key[CAL_ITEM_WIDTH] = { view->analysis->naming.module_keys.items[row->module], module->identity,
					 module->kind, row->address };
	cal_array_push(items, cal_code_view_item(view, key, location));
}

static uint64_t holder_of(const struct cal_analysis *analysis, uint64_t location)
{
	uint64_t frame = cal_outermost_frame(analysis->tables, cal_naming_frame(&analysis->naming, location));
	return cal_frame_at(analysis->tables, frame)->function;
}

static void put_instruction(struct cal_code_view *view, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct cal_analysis *analysis = view->analysis;
	const struct cal_tables *tables = analysis->tables;
	uint64_t location = view->locations.items[key.item];
	uint64_t address = cal_location_at(tables, location)->address;
	uint64_t function = holder_of(analysis, location);
	const struct cal_code *code = cal_code_at(tables, cal_map_get(view->context, function));
	struct cal_cursor bytes = cal_cursor_over(cal_string_bytes(tables, code->bytes));
	cal_cursor_bytes(&bytes, address - cal_function_at(tables, function)->address);
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	if (cal_cursor_left(&bytes))
		cal_disassemble((struct cal_bytes){ bytes.at, cal_cursor_left(&bytes) }, address,
				(unsigned)code->address_bits, &text);

	put_owner(analysis, location, table);
	cal_table_put_address(table, address);
	cal_table_put_text(table, cal_buffer_text(&text));
	put_place(tables, cal_naming_frame(&analysis->naming, location), table);
}

struct cal_error *cal_build_instructions(struct cal_analysis *analysis, const struct cal_cut *cut,
					 struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		CAL_MODULE_COLUMN(CAL_USEFUL),
		CAL_FUNCTION_COLUMN,
		{ "address", CAL_ADDRESS_COLUMN, CAL_ESSENTIAL,
		  .meaning = "as in the ELF file; in the kernel, from the start of its text" },
		{ "text", CAL_TEXT_COLUMN, CAL_ESSENTIAL, .title = "instruction",
		  .meaning = "for samples, the next to run, so that their cost is often that of the one before" },
		{ "file", CAL_FILE_COLUMN, CAL_DETAIL, .title = "source",
		  .meaning = "its source, inside whatever was inlined" },
		{ "line", CAL_LINE_COLUMN, CAL_DETAIL, .meaning = "its line" },
		{ 0 },
	};
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, cal_requested_grouping(analysis->settings), false, expand_to_instruction);
	CAL_AUTO_ARRAY struct cal_numbers functions = { 0 };
	for (size_t item = 1; item < view.locations.count; item++)
		cal_array_push(&functions, holder_of(analysis, view.locations.items[item]));
	CAL_SCOPED(cal_map) code = { 0 };
	cal_symbolizer_add_code(analysis->profile->symbolizer, &functions, &code);
	view.context = &code;
	view.put_item = put_instruction;
	return build(&view, columns, cut, table);
}
