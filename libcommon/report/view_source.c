// The view of annotated source.
#include "views.h"

#include "listing.h"

enum {
	TAB_SIZE = 8
};

struct source_file {
	char *path;
	enum cal_source_state state;
	struct cal_buffer text;
	struct cal_listing_entries lines;
};

struct sources {
	CAL_ARRAY(struct source_file) files; // the hottest function's first
	struct cal_map places;		     // by module and file, plus 1
};

static void sources_release(struct sources *sources)
{
	cal_array_each(file, &sources->files) {
		free(file->path);
		free(file->text.items);
		free(file->lines.items);
	}
	free(sources->files.items);
	cal_map_release(&sources->places);
}

static void split_lines(struct cal_bytes text, struct cal_listing_entries *lines)
{
	for (const uint8_t *at = text.data, *end = text.data + text.size; at < end;) {
		const uint8_t *line_end = memchr(at, '\n', (size_t)(end - at)) ?: end;
		size_t size = (size_t)(line_end - at);
		cal_array_push(lines,
			       (struct cal_listing_entry){ .position = lines->count + 1,
							   .text = { at, size - (size && at[size - 1] == '\r') } });
		at = line_end + (line_end < end);
	}
}

// Another build's lines count only in a comparison, and then by how far they lie into the function.
static size_t place_line(struct cal_analysis *analysis, const struct cal_function *shown, uint64_t location)
{
	const struct cal_frame *frame = cal_holding_frame(analysis, location);
	const struct cal_function *function = cal_function_at(analysis->tables, frame->function);
	if (!frame->line ||
	    cal_naming_file_key(&analysis->naming, frame->file) !=
		    cal_naming_file_key(&analysis->naming, function->file) ||
	    !(cal_is_comparison(analysis) || cal_is_same_build(analysis->tables, function->module, shown->module)))
		return SIZE_MAX;
	return frame->line - function->line + shown->line - 1;
}

static struct source_file *read_source(struct cal_listing *listing, const struct cal_function *function)
{
	struct sources *sources = listing->context;
	uint64_t key = cal_pair(function->module, function->file);
	if (!cal_map_get(&sources->places, key)) {
		const struct cal_analysis *analysis = listing->analysis;
		struct source_file file = { .path = cal_mapped_source_path(
						    analysis->settings, cal_string(analysis->tables, function->file)) };
		file.state = cal_source_read(analysis->tables, function->module, function->file, file.path, &file.text);
		if (file.state == CAL_SOURCE_MATCHES || file.state == CAL_SOURCE_UNVERIFIED)
			split_lines(cal_buffer_bytes(&file.text), &file.lines);
		cal_array_push(&sources->files, file);
		cal_map_set(&sources->places, key, sources->files.count);
	}
	return &sources->files.items[cal_map_get(&sources->places, key) - 1];
}

static void list_source(struct cal_listing *listing, uint64_t key)
{
	const struct cal_function *function = cal_naming_function(&listing->analysis->naming, key);
	struct source_file *file = function->line ? read_source(listing, function) : NULL;
	if (!file || !file->lines.count)
		return;
	CAL_SCOPED(cal_listing_placing) placing = cal_listing_spots(listing, key);
	for (size_t i = 0; i < placing.count; i++)
		placing.places[i] = place_line(listing->analysis, function, placing.spots[i].location);
	cal_listing_show(listing, key, function->file, &file->lines, &placing);
	for (size_t i = 0; i < placing.count; i++) // for the next function in this file
		if (placing.places[i] < file->lines.count)
			file->lines.items[placing.places[i]].weight = 0;
}

static void note_left_out(const struct sources *sources, struct cal_view_table *table)
{
	static const char *const remarks[] = {
		[CAL_SOURCE_UNVERIFIED] = "could not be checked against the build.",
		[CAL_SOURCE_CHANGED] = "has changed since the build, and is left out.",
		[CAL_SOURCE_MISSING] = "was not found; see --source-path-map.",
	};
	for (enum cal_source_state state = CAL_SOURCE_UNVERIFIED; state <= CAL_SOURCE_MISSING; state++) {
		const char *first = NULL;
		size_t count = 0;
		cal_array_each(file, &sources->files)
			if (file->state == state && !count++)
				first = file->path;
		const char *others = count > 1 ? cal_table_keep(table, " (with %zu more)", count - 1) : "";
		if (first)
			table->footnote = cal_table_keep(table, "%s%s%s%s %s", table->footnote ?: "",
							 table->footnote ? " " : "", first, others, remarks[state]);
	}
}

static void put_source_line(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct cal_listing *listing = context;
	const struct cal_listing_row *shown = &listing->shown.items[key.item];
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	for (const uint8_t *at = shown->entry.text.data; *at; at++)
		cal_buffer_append(&text, *at == '\t' ? (const void *)"        " : at,
				  *at == '\t' ? TAB_SIZE - text.count % TAB_SIZE : 1);
	cal_listing_put_heading(listing, shown, table);
	cal_table_put_text(table, cal_string(listing->analysis->tables, shown->file));
	cal_table_put_id(table, shown->entry.position);
	cal_table_put_text(table, cal_buffer_text(&text));
}

struct cal_error *cal_build_source(struct cal_analysis *analysis, const struct cal_cut *cut,
				   struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		CAL_LISTING_HEADINGS,
		{ "file", CAL_FILE_COLUMN, .meaning = "its source file", .is_heading = true },
		{ "line", CAL_LINE_COLUMN, .meaning = "the line; inlined code counts on the line that called it" },
		{ "text", CAL_TEXT_COLUMN, .title = "source", .meaning = "the line as it is on disk" },
		{ 0 },
	};
	static const struct cal_listing_kind kind = { columns, NULL, list_source, put_source_line };
	CAL_SCOPED(sources) sources = { 0 };
	CAL_TRY(cal_listing_build(analysis, cut, &kind, &sources, table));
	note_left_out(&sources, table);
	return NULL;
}
