// GitHub's Markdown. Names go in code spans, where they can be no markup, link or mention.
#include "cal/render.h"

#include "display.h"

enum {
	WIDEST_BRIEF_CELL = 100
};

// A zero-width space after '@', '#' and the start of a link keeps GitHub from linking what follows.
static void append_escaped(struct cal_buffer *out, const char *text)
{
	for (const char *at = text; *at; at++) {
		if (strchr("\\`*_[]<>|~&$#!", *at))
			cal_buffer_append_text(out, "\\");
		cal_buffer_append(out, at, 1);
		bool starts_link =
			!strncmp(at, "://", 3) || (*at == '.' && at - text >= 3 && !strncmp(at - 3, "www", 3));
		if (*at == '@' || *at == '#' || starts_link)
			cal_buffer_append_text(out, "&#8203;");
	}
}

static void append_code(struct cal_buffer *out, const char *text)
{
	size_t fence = 1;
	for (const char *at = strchr(text, '`'); at; at = strchr(at + strspn(at, "`"), '`'))
		fence = CAL_MAX(fence, strspn(at, "`") + 1);
	for (size_t i = 0; i < fence; i++)
		cal_buffer_append_text(out, "`");
	cal_buffer_append(out, " ", fence > 1);
	for (const char *at = text; *at; at++) {
		// A backslash of its own would undo the bar's.
		if (*at == '|')
			cal_buffer_append_text(out, at > text && at[-1] == '\\' ? " \\" : "\\");
		cal_buffer_append(out, at, 1);
	}
	cal_buffer_append(out, " ", fence > 1);
	for (size_t i = 0; i < fence; i++)
		cal_buffer_append_text(out, "`");
}

static void put_list(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	for (size_t row = 0; row < cal_table_row_count(table); row++) {
		const union cal_cell *cells = cal_table_row(table, row);
		cal_buffer_append_text(&renderer->text, "- **");
		append_escaped(&renderer->text, cells[0].text);
		cal_buffer_append_text(&renderer->text, ":** ");
		append_escaped(&renderer->text, cells[1].text);
		cal_renderer_end_line(renderer);
	}
}

static void put_titles(struct cal_renderer *renderer, const struct cal_shown_columns *columns)
{
	struct cal_buffer *out = &renderer->text;
	cal_array_each(shown, columns) {
		cal_buffer_append_text(out, "| ");
		append_escaped(out, cal_display_title(shown->column));
		cal_buffer_append_text(out, " ");
	}
	cal_buffer_append_text(out, "|\n");
	cal_array_each(shown, columns)
		cal_buffer_append_text(out, cal_column_is_text(shown->column) ? "|:--" : "|--:");
	cal_buffer_append_text(out, "|\n");
}

static void put_grid(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	struct cal_buffer *out = &renderer->text;
	CAL_AUTO_ARRAY struct cal_shown_columns columns = { 0 };
	CAL_AUTO_ARRAY struct cal_buffer cell = { 0 };
	cal_display_columns(table, &columns);
	for (size_t row = 0; row < cal_table_row_count(table); row++) {
		const char *heading = table->layout == CAL_LISTING ? cal_display_heading(table, row, &cell) : NULL;
		if (heading) {
			cal_buffer_append(out, "\n", row > 0);
			append_code(out, heading);
			cal_buffer_append_text(out, "\n\n");
		}
		if (heading || (!row && !table->is_continuation))
			put_titles(renderer, &columns);
		cal_array_each(shown, &columns) {
			const char *text = cal_display_cell(table, row, shown->index,
							    table->is_brief ? WIDEST_BRIEF_CELL : SIZE_MAX, &cell);
			cal_buffer_append_text(out, "| ");
			if (*text && cal_column_is_text(shown->column))
				append_code(out, text);
			else
				cal_buffer_append_text(out, text);
			cal_buffer_append_text(out, " ");
		}
		cal_buffer_append_text(out, "|");
		cal_renderer_end_line(renderer);
	}
}

static void render(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	struct cal_buffer *out = &renderer->text;
	if (!table->is_continuation) {
		cal_buffer_append_text(out, renderer->table_count ? "\n#### " : "### ");
		append_escaped(out, table->title);
		cal_buffer_append_text(out, "\n\n");
	}
	if (table->layout == CAL_LIST)
		put_list(renderer, table);
	else
		put_grid(renderer, table);
	if (table->footnote) {
		cal_buffer_append_text(out, "\n");
		append_escaped(out, table->footnote);
		cal_renderer_end_line(renderer);
	}
}

const struct cal_format cal_markdown_format = {
	.name = "markdown", .suffix = ".md", .is_for_people = true, .table = render
};
