// The views that show the hottest functions' code in order, with the metrics beside it: source, and disassembly.
#include "views.h"

#include "cal/resolver.h"
#include "code_view.h"

enum {
	BRIEF_HOT_SPOTS = 5,
	TAB_SIZE = 8
};

// Of a brief listing's function, the least that a line must have.
#define BRIEF_SPOT_SHARE 0.03

// One line of source, or one instruction.
struct entry {
	uint64_t position; // its line or address; they rise
	struct cal_bytes text;
	uint64_t location; // one that was sampled there, or 0
	uint64_t weight;
};

struct entries {
	CAL_ARRAY_FIELDS(struct entry);
};

// The samples at one location.
struct spot {
	uint64_t function_key;
	uint64_t location;
	uint64_t row; // in `leaves`
};

struct shown_entry {
	uint64_t function_key;
	uint64_t file;
	struct entry entry;
};

struct listing {
	struct cal_analysis *analysis;
	struct cal_view_table *table;
	size_t slot; // of the sort metric
	struct cal_code_view leaves;
	CAL_ARRAY(struct spot) spots; // sorted by function
	struct cal_buffer remarks;
	struct cal_map code; // its rows, by function

	struct cal_tally tally;
	CAL_ARRAY(struct shown_entry) shown; // by the item of the tally's key
	struct cal_numbers rows;
};

static void listing_release(struct listing *listing)
{
	cal_code_view_release(&listing->leaves);
	cal_tally_release(&listing->tally);
	cal_map_release(&listing->code);
	free(listing->spots.items);
	free(listing->remarks.items);
	free(listing->shown.items);
	free(listing->rows.items);
}

static void expand_to_location(void *context, uint64_t location, struct cal_numbers *items)
{
	(void)context;
	cal_array_push(items, location);
}

static const struct cal_frame *holding_frame(const struct cal_analysis *analysis, uint64_t location)
{
	return cal_frame_at(analysis->tables,
			    cal_outermost_frame(analysis->tables, cal_naming_frame(&analysis->naming, location)));
}

static void listing_init(struct listing *listing, struct cal_analysis *analysis, struct cal_view_table *table)
{
	*listing = (struct listing){ .analysis = analysis, .table = table };
	table->layout = CAL_LISTING;
	cal_tally_init(&listing->tally, &analysis->code_metrics, false);
	cal_code_view_init(&listing->leaves, analysis, CAL_ALL_TOGETHER, false, expand_to_location);
	cal_code_view_tally_items(&listing->leaves);
	for (uint64_t row = 1; row <= listing->leaves.tally.keys.count; row++) {
		uint64_t location = cal_tally_key(&listing->leaves.tally, row).item;
		uint64_t key = analysis->naming.function_keys.items[holding_frame(analysis, location)->function];
		cal_array_push(&listing->spots, (struct spot){ key, location, row });
	}
	cal_array_sort(&listing->spots, cal_compare_starts);
}

static void put_function(void *analysis, struct cal_tally_key key, struct cal_view_table *table)
{
	cal_put_function(analysis, key.item, table);
}

// Their keys, hottest first.
static struct cal_error *rank_functions(struct listing *listing, struct cal_cut cut, struct cal_numbers *keys)
{
	const struct cal_metrics *metrics = &listing->analysis->code_metrics;
	size_t metric = 0;
	CAL_TRY(cal_cut_metric(listing->analysis, metrics, &cut, &metric));
	listing->slot = cal_slot(metrics, metric, CAL_CURRENT);
	CAL_SCOPED(cal_tally) functions;
	cal_tally_init(&functions, metrics, false);
	cal_array_each(spot, &listing->spots) {
		uint64_t row = cal_tally_row(&functions, (struct cal_tally_key){ .item = spot->function_key });
		cal_slots_add(cal_tally_own(&functions, row), cal_tally_own(&listing->leaves.tally, spot->row),
			      metrics->slot_count);
	}
	cut.top = 0; // it counts the functions that can be listed
	const struct cal_tabulation how = { .cut = cut, .context = listing->analysis, .put_keys = put_function };
	CAL_TRY(cal_tally_rank(listing->analysis, &functions, &how, cal_function_columns, keys));
	cal_array_each(key, keys)
		*key = cal_tally_key(&functions, *key).item;
	return NULL;
}

// A function's spots, each with its place among the entries; SIZE_MAX for one that has none.
struct placing {
	const struct spot *spots;
	size_t count;
	size_t *places;
};

static struct placing spots_of(const struct listing *listing, uint64_t key)
{
	size_t end = cal_count_at_or_below(listing->spots.items, listing->spots.count, sizeof(struct spot), key);
	size_t first = cal_count_at_or_below(listing->spots.items, end, sizeof(struct spot), key - 1);
	return (struct placing){ listing->spots.items + first, end - first, cal_allocate(end - first, sizeof(size_t)) };
}

static void placing_release(struct placing *placing)
{
	free(placing->places);
}

// The least weight that makes an entry worth showing.
static uint64_t threshold_of(const struct listing *listing, const struct entries *entries)
{
	CAL_AUTO_ARRAY struct cal_numbers weights = { 0 };
	uint64_t sum = 0;
	cal_array_each(entry, entries) {
		if (entry->weight)
			cal_array_push(&weights, entry->weight);
		sum += entry->weight;
	}
	if (!listing->table->is_brief || !weights.count)
		return 1;
	cal_array_sort(&weights, cal_compare_starts);
	uint64_t least = CAL_MIN((uint64_t)(BRIEF_SPOT_SHARE * (double)sum), weights.items[weights.count - 1]);
	return CAL_MAX(least, weights.items[weights.count - CAL_MIN(weights.count, BRIEF_HOT_SPOTS)]);
}

// Adds the hot entries, and those around them, to the listing.
static void show(struct listing *listing, uint64_t key, uint64_t file, struct entries *entries,
		 const struct placing *placing)
{
	const struct cal_tally *leaves = &listing->leaves.tally;
	for (size_t i = 0; i < placing->count; i++) {
		if (placing->places[i] >= entries->count)
			continue;
		entries->items[placing->places[i]].weight +=
			cal_tally_own(leaves, placing->spots[i].row)[listing->slot];
		entries->items[placing->places[i]].location = placing->spots[i].location;
	}
	uint64_t threshold = threshold_of(listing, entries);
	size_t context = CAL_MIN(listing->analysis->settings->context_lines, entries->count);
	CAL_AUTO_FREE uint64_t *rows = cal_allocate(entries->count, sizeof(*rows));
	for (size_t hot = 0, next = 0; hot < entries->count; hot++) {
		if (entries->items[hot].weight < threshold)
			continue;
		size_t first = hot - CAL_MIN(hot, context);
		first = first <= next + 1 && next ? next : first; // a gap of one line saves nothing
		for (size_t i = first; i < CAL_MIN(hot + context + 1, entries->count); i++) {
			struct shown_entry shown = { key, file, entries->items[i] };
			shown.entry.text.data =
				cal_arena_copy(&listing->table->arena, shown.entry.text.data, shown.entry.text.size);
			rows[i] =
				cal_tally_row(&listing->tally, (struct cal_tally_key){ .item = listing->shown.count });
			cal_array_push(&listing->shown, shown);
			cal_array_push(&listing->rows, rows[i]);
			cal_array_push(&listing->table->marks,
				       (struct cal_row_marks){ .follows_gap = i != next || !i });
			next = i + 1;
		}
	}
	for (size_t i = 0; i < placing->count; i++)
		if (placing->places[i] < entries->count && rows[placing->places[i]])
			cal_slots_add(cal_tally_own(&listing->tally, rows[placing->places[i]]),
				      cal_tally_own(leaves, placing->spots[i].row), leaves->metrics->slot_count);
}

static char *mapped_path(const struct cal_report_settings *settings, const char *path)
{
	cal_array_each(map, &settings->source_maps) {
		const char *new = strchr(*map, '=') + 1;
		size_t length = (size_t)(new - 1 - *map);
		while (length && (*map)[length - 1] == '/')
			length--;
		if (!strncmp(path, *map, length) && (path[length] == '/' || !path[length]))
			return cal_format("%s%s", new, path + length);
	}
	return cal_format("%s", path);
}

static void remark(struct listing *listing, const char *path, const char *state)
{
	CAL_AUTO_FREE char *sentence = cal_format("%s %s. ", path, state);
	if (listing->remarks.count < 1000 && !strstr(cal_buffer_text(&listing->remarks), sentence))
		cal_buffer_append_text(&listing->remarks, sentence);
}

static void split_lines(struct cal_bytes text, struct entries *lines)
{
	for (const uint8_t *at = text.data, *end = text.data + text.size; at < end;) {
		const uint8_t *line_end = memchr(at, '\n', (size_t)(end - at)) ?: end;
		size_t size = (size_t)(line_end - at);
		cal_array_push(lines, (struct entry){ .position = lines->count + 1,
						      .text = { at, size - (size && at[size - 1] == '\r') } });
		at = line_end + (line_end < end);
	}
}

// Another build's lines count only in a comparison, and then by how far they lie into the function.
static size_t place_line(struct cal_analysis *analysis, const struct cal_function *shown, uint64_t location)
{
	const struct cal_frame *frame = holding_frame(analysis, location);
	const struct cal_function *function = cal_function_at(analysis->tables, frame->function);
	if (!frame->line ||
	    cal_naming_file_key(&analysis->naming, frame->file) !=
		    cal_naming_file_key(&analysis->naming, function->file) ||
	    !(cal_is_comparison(analysis) || cal_is_same_build(analysis->tables, function->module, shown->module)))
		return SIZE_MAX;
	return frame->line - function->line + shown->line - 1;
}

static void list_source(struct listing *listing, uint64_t key)
{
	struct cal_analysis *analysis = listing->analysis;
	const struct cal_function *function = cal_naming_function(&analysis->naming, key);
	if (!function->line)
		return;
	CAL_AUTO_FREE char *path = mapped_path(analysis->settings, cal_string(analysis->tables, function->file));
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	enum cal_source_state state = cal_source_read(analysis->tables, function->module, function->file, path, &text);
	if (state == CAL_SOURCE_CHANGED)
		remark(listing, path, "has changed since the build, and is left out");
	if (state == CAL_SOURCE_UNVERIFIED)
		remark(listing, path, "could not be checked against the build");
	if (state == CAL_SOURCE_MISSING &&
	    (!listing->table->is_brief || analysis->settings->detail || analysis->settings->source_maps.count))
		remark(listing, path, "was not found; see --source-path-map");
	if (state == CAL_SOURCE_CHANGED || state == CAL_SOURCE_MISSING)
		return;

	CAL_AUTO_ARRAY struct entries lines = { 0 };
	split_lines(cal_buffer_bytes(&text), &lines);
	CAL_SCOPED(placing) placing = spots_of(listing, key);
	for (size_t i = 0; i < placing.count; i++)
		placing.places[i] = place_line(analysis, function, placing.spots[i].location);
	show(listing, key, function->file, &lines, &placing);
}

static void decode(const struct cal_tables *tables, const struct cal_code *code, struct cal_arena *arena,
		   struct entries *instructions)
{
	struct cal_bytes bytes = cal_string_bytes(tables, code->bytes);
	uint64_t address = cal_function_at(tables, code->function)->address;
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	for (size_t at = 0, size = 0; at < bytes.size; at += CAL_MAX(size, 1)) {
		text.count = 0;
		size = cal_disassemble((struct cal_bytes){ bytes.data + at, bytes.size - at }, address + at,
				       (unsigned)code->address_bits, &text);
		cal_buffer_append_text(&text, size ? "" : "(bad)");
		cal_array_push(instructions,
			       (struct entry){ .position = address + at,
					       .text = { cal_arena_copy(arena, text.items, text.count), text.count } });
	}
}

// A function may lie in several parts, and each build has its own.
static void list_instructions(struct listing *listing, uint64_t key)
{
	struct cal_analysis *analysis = listing->analysis;
	const struct cal_tables *tables = analysis->tables;
	uint64_t module = cal_naming_function(&analysis->naming, key)->module;
	CAL_SCOPED(placing) placing = spots_of(listing, key);
	CAL_AUTO_ARRAY struct cal_numbers parts = { 0 };
	for (size_t i = 0; i < placing.count; i++) {
		bool is_shown =
			cal_is_same_build(tables, cal_location_at(tables, placing.spots[i].location)->module, module);
		cal_array_push(&parts, is_shown ? holding_frame(analysis, placing.spots[i].location)->function : 0);
	}

	CAL_SCOPED(cal_arena) arena = { 0 };
	CAL_SCOPED(cal_map) decoded = { 0 };
	CAL_AUTO_ARRAY struct entries instructions = { 0 };
	cal_array_each(part, &parts) {
		uint64_t start = cal_function_at(tables, *part)->address;
		if (cal_map_get(&listing->code, *part) && !cal_map_get(&decoded, start)) {
			decode(tables, cal_code_at(tables, cal_map_get(&listing->code, *part)), &arena, &instructions);
			cal_map_set(&decoded, start, true);
		}
	}
	cal_array_sort(&instructions, cal_compare_starts);
	for (size_t i = 0; i < placing.count; i++) {
		uint64_t address = cal_location_at(tables, placing.spots[i].location)->address;
		size_t count =
			cal_count_at_or_below(instructions.items, instructions.count, sizeof(struct entry), address);
		placing.places[i] = cal_map_get(&listing->code, parts.items[i]) ? count - 1 : SIZE_MAX;
	}
	show(listing, key, 0, &instructions, &placing);
}

static void put_heading(const struct listing *listing, const struct shown_entry *shown, struct cal_view_table *table)
{
	const struct cal_function *function = cal_naming_function(&listing->analysis->naming, shown->function_key);
	cal_table_put_text(table, cal_string(listing->analysis->tables, function->name));
	cal_table_put_text(table, cal_module_name(listing->analysis->tables, function->module));
}

static void put_source_line(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct listing *listing = context;
	const struct shown_entry *shown = &listing->shown.items[key.item];
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	for (const uint8_t *at = shown->entry.text.data; *at; at++)
		cal_buffer_append(&text, *at == '\t' ? (const void *)"        " : at,
				  *at == '\t' ? TAB_SIZE - text.count % TAB_SIZE : 1);
	put_heading(listing, shown, table);
	cal_table_put_text(table, cal_string(listing->analysis->tables, shown->file));
	cal_table_put_id(table, shown->entry.position);
	cal_table_put_text(table, cal_buffer_text(&text));
}

static void put_instruction(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct listing *listing = context;
	const struct cal_analysis *analysis = listing->analysis;
	const struct shown_entry *shown = &listing->shown.items[key.item];
	uint64_t location = shown->entry.location;
	const struct cal_frame *frame =
		cal_frame_at(analysis->tables, location ? cal_naming_frame(&analysis->naming, location) : 0);
	put_heading(listing, shown, table);
	cal_table_put_address(table, shown->entry.position);
	cal_table_put_text(table, (const char *)shown->entry.text.data);
	cal_table_put_text(table, cal_string(analysis->tables, frame->file));
	cal_table_put_id(table, frame->line);
}

static void fetch_code(struct listing *listing, const struct cal_numbers *keys)
{
	CAL_AUTO_ARRAY struct cal_numbers functions = { 0 };
	cal_array_each(key, keys) {
		CAL_SCOPED(placing) placing = spots_of(listing, *key);
		for (size_t i = 0; i < placing.count; i++)
			cal_array_push(&functions,
				       holding_frame(listing->analysis, placing.spots[i].location)->function);
	}
	cal_symbolizer_add_code(listing->analysis->profile->symbolizer, &functions, &listing->code);
}

static struct cal_error *build(struct cal_analysis *analysis, struct cal_tabulation how,
			       void (*list)(struct listing *, uint64_t), struct cal_view_table *table)
{
	CAL_SCOPED(listing) listing;
	listing_init(&listing, analysis, table);
	CAL_AUTO_ARRAY struct cal_numbers keys = { 0 };
	how.cut.is_lenient = true;
	CAL_TRY(rank_functions(&listing, how.cut, &keys));
	if (list == list_instructions)
		fetch_code(&listing, &keys);
	for (size_t i = 0, listed = 0; i < keys.count && (!how.cut.top || listed < how.cut.top); i++) {
		size_t before = listing.rows.count;
		list(&listing, keys.items[i]);
		listed += listing.rows.count > before;
	}
	if (listing.remarks.count)
		table->footnote = cal_table_keep(table, "%s", cal_buffer_text(&listing.remarks));
	how.rows = &listing.rows;
	how.context = &listing;
	return cal_tally_tabulate(analysis, &listing.tally, &how, table);
}

#define HEADINGS                                                                                            \
	{ "function", CAL_NAME_COLUMN, .meaning = "the function that holds the code", .is_heading = true }, \
	{                                                                                                   \
		"module", CAL_TEXT_COLUMN, .meaning = "its executable or library", .is_heading = true       \
	}

struct cal_error *cal_build_source(struct cal_analysis *analysis, const struct cal_cut *cut,
				   struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		HEADINGS,
		{ "file", CAL_FILE_COLUMN, .meaning = "its source file", .is_heading = true },
		{ "line", CAL_LINE_COLUMN, .meaning = "the line; inlined code counts on the line that called it" },
		{ "text", CAL_TEXT_COLUMN, .title = "source", .meaning = "the line as it is on disk" },
		{ 0 },
	};
	cal_table_add_columns(table, columns);
	return build(analysis, (struct cal_tabulation){ .cut = *cut, .put_keys = put_source_line }, list_source, table);
}

struct cal_error *cal_build_disassembly(struct cal_analysis *analysis, const struct cal_cut *cut,
					struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		HEADINGS,
		{ "address", CAL_ADDRESS_COLUMN, .meaning = "as in the ELF file" },
		{ "text", CAL_TEXT_COLUMN, .title = "instruction",
		  .meaning = "the next to run when the sample was taken, so the cost is often that of the one before" },
		{ "file", CAL_FILE_COLUMN, CAL_USEFUL, .title = "source",
		  .meaning = "the source of an instruction that has samples" },
		{ "line", CAL_LINE_COLUMN, CAL_USEFUL, .meaning = "its line" },
		{ 0 },
	};
	cal_table_add_columns(table, columns);
	return build(analysis, (struct cal_tabulation){ .cut = *cut, .put_keys = put_instruction }, list_instructions,
		     table);
}
