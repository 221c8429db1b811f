// The view of how often each source line has run, with those that have not.
#include "views.h"

#include "cal/resolver.h"
#include "code_view.h"

// A line, or with a name, a function that is defined there.
struct entry {
	uint64_t file; // where it is now
	uint64_t line;
	uint64_t name;
};

// One copy of a line in the code.
struct copy {
	uint64_t caller;
	uint64_t function;
	uint64_t file;
	uint64_t line;
};

struct lines {
	struct cal_analysis *analysis;
	struct cal_tables *tables;
	struct cal_numbers instructions; // by location
	struct cal_numbers calls;
	struct cal_numbers reached;
	CAL_ARRAY(bool) has_source; // by module
	struct cal_numbers paths;   // by the string of a file: that of where it is, plus 1
	uint64_t changed_file;	    // one of them, or 0
	struct cal_rows copies;
	struct cal_numbers copy_counts;
	struct cal_rows entries;
	struct cal_numbers counts;
};

static void lines_release(struct lines *lines)
{
	free(lines->instructions.items);
	free(lines->calls.items);
	free(lines->reached.items);
	free(lines->has_source.items);
	free(lines->paths.items);
	cal_rows_release(&lines->copies);
	free(lines->copy_counts.items);
	cal_rows_release(&lines->entries);
	free(lines->counts.items);
}

static bool sum_by_location(const struct lines *lines, const char *metric, struct cal_numbers *sums)
{
	const struct cal_profile *profile = lines->analysis->profile;
	const struct cal_series *series = cal_find_exact_series(profile, metric, CAL_CURRENT);
	for (size_t i = 0; series && i < series->values.count; i++)
		cal_array_at(sums, cal_stack_at(lines->tables, profile->sums.items[i].stack)->location) +=
			series->values.items[i];
	return series;
}

// 0 unless the file is here, as it was when the module was built: genhtml puts the counts beside its text.
static uint64_t find_file(struct lines *lines, uint64_t module, uint64_t file)
{
	if (!cal_array_at(&lines->paths, file)) {
		CAL_AUTO_FREE char *path =
			cal_mapped_source_path(lines->analysis->settings, cal_string(lines->tables, file));
		CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
		enum cal_source_state state = cal_source_read(lines->tables, module, file, path, &text);
		CAL_AUTO_FREE char *real = state < CAL_SOURCE_CHANGED ? realpath(path, NULL) : NULL;
		lines->changed_file = state == CAL_SOURCE_CHANGED ? file : lines->changed_file;
		lines->paths.items[file] = 1 + (real ? cal_string_id(lines->tables, real) : 0);
	}
	return lines->paths.items[file] - 1;
}

static uint64_t frame_at(const struct lines *lines, uint64_t location)
{
	return cal_symbolizer_frame(lines->analysis->profile->symbolizer, location);
}

// The counts say nothing of code that never ran, so that comes from the binaries.
static struct cal_error *add_unrun_lines(struct lines *lines)
{
	cal_array_extend(&lines->has_source, cal_count(lines->tables, CAL_MODULES) + 1);
	bool *has_source = lines->has_source.items;
	cal_array_each(sum, &lines->analysis->profile->sums) {
		uint64_t location = cal_stack_at(lines->tables, sum->stack)->location;
		uint64_t module = cal_location_at(lines->tables, location)->module;
		has_source[module] |=
			find_file(lines, module, cal_frame_at(lines->tables, frame_at(lines, location))->file) != 0;
	}
	for (uint64_t module = 1; module <= cal_count(lines->tables, CAL_MODULES); module++)
		if (has_source[module])
			CAL_TRY(cal_error_wrap(cal_symbolizer_add_lines(lines->analysis->profile->symbolizer, module),
					       "the lines that never ran need %s",
					       cal_module_name(lines->tables, module)));
	return NULL;
}

static void add_to_entry(struct lines *lines, uint64_t module, struct entry entry, uint64_t count)
{
	entry.file = find_file(lines, module, entry.file);
	if (entry.file && entry.line)
		cal_array_at(&lines->counts, cal_rows_intern(&lines->entries, &entry)) += count;
}

// A copy of a line has run as often as its busiest instruction.
static void add_location(struct lines *lines, uint64_t location, bool has_instructions)
{
	struct cal_tables *tables = lines->tables;
	struct cal_frame frame = *cal_frame_at(tables, frame_at(lines, location));
	struct cal_function function = *cal_function_at(
		tables, cal_frame_at(tables, cal_outermost_frame(tables, frame_at(lines, location)))->function);
	uint64_t calls = cal_array_at(&lines->calls, location);
	const char *symbol = cal_string(tables, function.linkage_name ?: function.name);
	add_to_entry(lines, function.module,
		     (struct entry){ function.file, function.line,
				     cal_bytes_id(tables, symbol, cal_symbol_stem_length(symbol)) },
		     calls);
	if (!has_instructions) {
		add_to_entry(lines, function.module, (struct entry){ function.file, function.line, 0 },
			     calls ?: cal_array_at(&lines->reached, location));
		return;
	}
	uint64_t copy =
		cal_rows_intern(&lines->copies, &(struct copy){ frame.caller, frame.function, frame.file, frame.line });
	uint64_t count = cal_array_at(&lines->instructions, location);
	uint64_t most = cal_array_at(&lines->copy_counts, copy);
	lines->copy_counts.items[copy] = CAL_MAX(most, count);
	add_to_entry(lines, function.module, (struct entry){ frame.file, frame.line, 0 }, CAL_MAX(most, count) - most);
}

static int compare_entries(const void *left_id, const void *right_id, void *context)
{
	const struct lines *lines = context;
	const struct entry *left = (const void *)cal_rows_at(&lines->entries, *(const uint64_t *)left_id);
	const struct entry *right = (const void *)cal_rows_at(&lines->entries, *(const uint64_t *)right_id);
	return strcmp(cal_string(lines->tables, left->file), cal_string(lines->tables, right->file))
		       ?: CAL_COMPARE(left->line, right->line)
		       ?: strcmp(cal_string(lines->tables, right->name), cal_string(lines->tables, left->name));
}

static void put_entries(struct lines *lines, uint64_t top, struct cal_view_table *table)
{
	CAL_AUTO_ARRAY struct cal_numbers order = { 0 };
	for (uint64_t id = 1; id <= lines->entries.count; id++)
		cal_array_push(&order, id);
	if (order.count)
		qsort_r(order.items, order.count, sizeof(*order.items), compare_entries, lines);
	order.count = CAL_MIN(order.count, top ?: order.count);
	cal_array_each(id, &order) {
		const struct entry *entry = (const void *)cal_rows_at(&lines->entries, *id);
		cal_table_put_text(table, cal_string(lines->tables, entry->file));
		cal_table_put_id(table, entry->line);
		cal_table_put_number(table, entry->name ? NAN : (double)lines->counts.items[*id]);
		cal_table_put_text(table, cal_string(lines->tables, entry->name));
		cal_table_put_number(table, entry->name ? (double)lines->counts.items[*id] : NAN);
	}
}

struct cal_error *cal_build_covered_lines(struct cal_analysis *analysis, const struct cal_cut *cut,
					  struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "file", CAL_FILE_COLUMN, .title = "source", .meaning = "a source file that is on this machine" },
		{ "line", CAL_LINE_COLUMN, .meaning = "a line that has code, or that defines a function" },
		{ "count", CAL_COUNT_COLUMN, .meaning = "how often the line has run" },
		{ "function", CAL_NAME_COLUMN, .meaning = "in a row of its own: the function, by its symbol" },
		{ "calls", CAL_COUNT_COLUMN, .meaning = "how often that was called" },
		{ 0 },
	};
	CAL_SCOPED(lines) lines = { .analysis = analysis, .tables = analysis->tables };
	cal_rows_init(&lines.copies, CAL_WIDTH(struct copy));
	cal_rows_init(&lines.entries, CAL_WIDTH(struct entry));
	bool has_instructions = sum_by_location(&lines, CAL_INSTRUCTION_COUNT, &lines.instructions);
	sum_by_location(&lines, CAL_REACHED, &lines.reached);
	if (!cal_find_label(lines.tables, CAL_CALLER_LABEL, CAL_LOCATION_LABEL) && !has_instructions)
		return cal_fail("the coverage of lines needs the exact counts of cal-instr");
	sum_by_location(&lines, CAL_CALL_COUNT, &lines.calls);
	CAL_TRY(add_unrun_lines(&lines));
	for (uint64_t location = 1; location <= cal_count(lines.tables, CAL_LOCATIONS); location++)
		if (lines.has_source.items[cal_location_at(lines.tables, location)->module])
			add_location(&lines, location, has_instructions);
	cal_table_add_columns(table, columns);
	put_entries(&lines, cut->top, table);
	if (lines.changed_file)
		table->footnote =
			cal_table_keep(table, "Files that have changed since the build are left out, such as %s.",
				       cal_string(lines.tables, lines.changed_file));
	else if (!lines.entries.count)
		table->footnote = "No source file was found; build with -g, or see --source-path-map.";
	return NULL;
}
