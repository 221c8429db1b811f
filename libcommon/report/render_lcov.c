// The view of covered lines as a tracefile for lcov and genhtml; see geninfo(1).
#include "cal/render.h"

enum {
	FILE_CELL,
	LINE_CELL,
	COUNT_CELL,
	FUNCTION_CELL,
	CALLS_CELL
};

static void put_line(struct cal_renderer *renderer, const char *format, ...) CAL_PRINTF(2);

static void put_line(struct cal_renderer *renderer, const char *format, ...)
{
	CAL_AUTO_FREE char *line = CAL_FORMAT_ARGUMENTS(format);
	cal_buffer_append_text(&renderer->text, line);
	cal_renderer_end_line(renderer);
}

static void put_functions(struct cal_renderer *renderer, const struct cal_view_table *table, size_t first, size_t end)
{
	size_t found = 0;
	size_t hit = 0;
	for (size_t row = first; row < end; row++) {
		const union cal_cell *cells = cal_table_row(table, row);
		if (!*cells[FUNCTION_CELL].text)
			continue;
		put_line(renderer, "FN:%.0f,%s", cells[LINE_CELL].number, cells[FUNCTION_CELL].text);
		put_line(renderer, "FNDA:%.0f,%s", cells[CALLS_CELL].number, cells[FUNCTION_CELL].text);
		found++;
		hit += cells[CALLS_CELL].number > 0;
	}
	put_line(renderer, "FNF:%zu\nFNH:%zu", found, hit);
}

static void put_lines(struct cal_renderer *renderer, const struct cal_view_table *table, size_t first, size_t end)
{
	size_t found = 0;
	size_t hit = 0;
	for (size_t row = first; row < end; row++) {
		const union cal_cell *cells = cal_table_row(table, row);
		if (isnan(cells[COUNT_CELL].number))
			continue;
		put_line(renderer, "DA:%.0f,%.0f", cells[LINE_CELL].number, cells[COUNT_CELL].number);
		found++;
		hit += cells[COUNT_CELL].number > 0;
	}
	put_line(renderer, "LF:%zu\nLH:%zu", found, hit);
}

static void render(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	for (size_t first = 0, end = 0; first < cal_table_row_count(table); first = end) {
		const char *file = cal_table_row(table, first)[FILE_CELL].text;
		while (end < cal_table_row_count(table) && !strcmp(cal_table_row(table, end)[FILE_CELL].text, file))
			end++;
		put_line(renderer, "TN:\nSF:%s", file);
		put_functions(renderer, table, first, end);
		put_lines(renderer, table, first, end);
		put_line(renderer, "end_of_record");
	}
}

const struct cal_format cal_lcov_format = {
	.name = "lcov", .suffix = ".info", .holds_one_table = true, .only_view = "covered-lines", .table = render
};
