// Aligned text. Nothing is shortened but to fit a terminal.
#include "cal/render.h"

#include "cal/text.h"
#include "display.h"

enum {
	MARGIN = 2,
	GUTTER = 2,
	NARROWEST_TEXT = 12,
	COMFORTABLE_TEXT = 14,
	// With no terminal to fit, a longer cell pushes its neighbors aside rather than widen every row.
	WIDEST_PADDING = 56,
	MAX_INDENT = 16,
};

struct page {
	struct cal_renderer *renderer;
	const struct cal_view_table *table;
	struct cal_shown_columns columns;
	struct cal_buffer cell;
};

static void page_release(struct page *page)
{
	free(page->columns.items);
	free(page->cell.items);
}

static void pad(struct cal_buffer *out, size_t count)
{
	cal_array_reserve(out, out->count + count);
	memset(out->items + out->count, ' ', count);
	out->count += count;
}

static void end_line(struct cal_renderer *renderer)
{
	struct cal_buffer *out = &renderer->text;
	while (out->count && out->items[out->count - 1] == ' ')
		out->count--;
	cal_renderer_end_line(renderer);
}

static void put_line(struct cal_renderer *renderer, const char *text, size_t margin, bool is_bold)
{
	bool has_color = is_bold && renderer->has_color;
	size_t width = renderer->width > margin ? renderer->width - margin : SIZE_MAX;
	pad(&renderer->text, margin);
	cal_buffer_append_text(&renderer->text, has_color ? "\033[1m" : "");
	cal_text_append_fitted(&renderer->text, text, width, width / 2);
	cal_buffer_append_text(&renderer->text, has_color ? "\033[m" : "");
	end_line(renderer);
}

// The line has been started, up to `margin`.
static void put_wrapped(struct cal_renderer *renderer, const char *text, size_t margin)
{
	size_t room = renderer->width > margin + NARROWEST_TEXT ? renderer->width - margin : SIZE_MAX;
	for (;;) {
		size_t length = cal_text_line_length(text, room);
		CAL_AUTO_FREE char *piece = cal_allocated(strndup(text, length));
		cal_text_append_fitted(&renderer->text, piece, room, room / 2);
		end_line(renderer);
		if (!text[length] || !text[length + 1])
			return;
		text += length + 1;
		pad(&renderer->text, margin);
	}
}

static void put_list(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	size_t width = 0;
	for (size_t row = 0; row < cal_table_row_count(table); row++)
		width = CAL_MAX(width, cal_text_width(cal_table_row(table, row)->text));
	for (size_t row = 0; row < cal_table_row_count(table); row++) {
		const union cal_cell *cells = cal_table_row(table, row);
		pad(&renderer->text, MARGIN);
		cal_buffer_append_text(&renderer->text, cells[0].text);
		pad(&renderer->text, width - cal_text_width(cells[0].text) + GUTTER);
		put_wrapped(renderer, cells[1].text, MARGIN + width + GUTTER);
	}
}

static size_t indent_of(const struct page *page, size_t row, const struct cal_shown_column *shown)
{
	bool is_last = shown == page->columns.items + page->columns.count - 1;
	return is_last ? CAL_MIN(GUTTER * (size_t)cal_table_marks(page->table, row).indent, MAX_INDENT) : 0;
}

static void measure(struct page *page)
{
	cal_array_each(shown, &page->columns) {
		bool is_open_ended = !page->renderer->width && cal_column_is_text(shown->column) &&
				     shown == page->columns.items + page->columns.count - 1;
		shown->width = cal_text_width(cal_display_title(shown->column));
		for (size_t row = 0; row < cal_table_row_count(page->table) && !is_open_ended; row++) {
			size_t width =
				cal_text_width(cal_display_cell(page->table, row, shown->index, SIZE_MAX, &page->cell));
			width += indent_of(page, row, shown);
			if (page->renderer->width || width <= WIDEST_PADDING)
				shown->width = CAL_MAX(shown->width, width);
		}
	}
}

// The width of a line if no text were wider than `cap`. Essential text may have twice that.
static size_t capped_width(struct page *page, size_t cap, bool applies)
{
	size_t total = MARGIN - GUTTER;
	cal_array_each(shown, &page->columns) {
		bool is_elastic = shown->column->type < CAL_UUID_COLUMN;
		size_t share = shown->column->importance == CAL_ESSENTIAL ? 2 : 1;
		share *= shown->column->type == CAL_CALL_PATH_COLUMN || shown->column->type == CAL_COMMAND_LINE_COLUMN
				 ? 2
				 : 1;
		size_t width = is_elastic ? CAL_MIN(shown->width, cap * share) : shown->width;
		total += GUTTER + width;
		if (applies)
			shown->width = width;
	}
	return total;
}

static bool drop_column(struct page *page)
{
	struct cal_shown_column *least = NULL;
	cal_array_each(shown, &page->columns)
		if (shown->column->importance >= (least ? least->column->importance : CAL_USEFUL))
			least = shown;
	if (least)
		memmove(least, least + 1,
			(size_t)(page->columns.items + --page->columns.count - least) * sizeof(*least));
	return least;
}

static void fit(struct page *page)
{
	size_t width = page->renderer->width;
	while (capped_width(page, COMFORTABLE_TEXT, false) > width && drop_column(page))
		continue;
	size_t cap = width;
	while (cap > 2 && capped_width(page, cap, false) > width)
		cap--;
	capped_width(page, cap, true);
}

// Writes as many lines of a call path as it has to, and leaves the last in the buffer.
static void wrap_call_path(struct cal_renderer *renderer, struct cal_buffer *path, size_t margin, size_t width)
{
	while (path->count > width) {
		const char *text = cal_buffer_text(path);
		const char *cut = strstr(text + 1, CAL_CALLS);
		for (const char *next = cut; next && (size_t)(next - text) <= width; next = strstr(next + 1, CAL_CALLS))
			cut = next;
		if (!cut)
			return;
		cal_buffer_append(&renderer->text, text, (size_t)(cut - text));
		end_line(renderer);
		pad(&renderer->text, margin);
		path->count -= (size_t)(cut - text);
		memmove(path->items, cut, path->count);
	}
}

// `row` is SIZE_MAX for the titles.
static void put_row(struct page *page, size_t row)
{
	struct cal_buffer *out = &page->renderer->text;
	bool is_fitted = page->renderer->width;
	size_t margin = MARGIN;
	pad(out, margin);
	cal_array_each(shown, &page->columns) {
		size_t indent = row == SIZE_MAX
					? 0
					: CAL_MIN(indent_of(page, row, shown), is_fitted ? shown->width / 2 : SIZE_MAX);
		size_t limit = is_fitted ? shown->width - indent : SIZE_MAX;
		page->cell.count = 0;
		if (row == SIZE_MAX)
			cal_text_append_fitted(&page->cell, cal_display_title(shown->column), limit, SIZE_MAX);
		else
			cal_display_cell(page->table, row, shown->index, limit, &page->cell);
		if (shown->column->type == CAL_CALL_PATH_COLUMN)
			wrap_call_path(page->renderer, &page->cell, margin, limit);
		margin += shown->width + GUTTER;
		size_t slack =
			shown->width - CAL_MIN(shown->width, indent + cal_text_width(cal_buffer_text(&page->cell)));
		bool is_left_aligned = cal_column_is_text(shown->column);
		pad(out, is_left_aligned ? indent : slack);
		cal_buffer_append(out, page->cell.items, page->cell.count);
		pad(out, GUTTER + (is_left_aligned ? slack : 0));
	}
	end_line(page->renderer);
}

static void put_grid(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	CAL_SCOPED(page) page = { .renderer = renderer, .table = table };
	cal_display_columns(table, &page.columns);
	measure(&page);
	if (renderer->width)
		fit(&page);
	if (table->layout == CAL_GRID && !table->is_continuation && page.columns.count)
		put_row(&page, SIZE_MAX);
	for (size_t row = 0; row < cal_table_row_count(table); row++) {
		const char *heading = table->layout == CAL_LISTING ? cal_display_heading(table, row, &page.cell) : NULL;
		if (heading) {
			if (row)
				end_line(renderer);
			put_line(renderer, heading, MARGIN, true);
			put_row(&page, SIZE_MAX);
		} else if (cal_table_marks(table, row).follows_gap) {
			put_line(renderer, "...", 2 * (size_t)MARGIN, false);
		}
		put_row(&page, row);
	}
}

static void render(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	if (!table->is_continuation) {
		if (renderer->table_count)
			end_line(renderer);
		put_line(renderer, table->title, 0, true);
	}
	if (table->layout == CAL_LIST)
		put_list(renderer, table);
	else
		put_grid(renderer, table);
	const char *footnote = table->footnote
				       ?: cal_table_row_count(table) || table->is_continuation ? NULL
											       : "(none)";
	if (footnote) {
		pad(&renderer->text, MARGIN);
		put_wrapped(renderer, footnote, MARGIN);
	}
}

const struct cal_format cal_text_format = { .name = "text", .suffix = ".txt", .is_for_people = true, .table = render };
