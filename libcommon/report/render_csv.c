// One table as CSV, by RFC 4180 but with LF.
#include "cal/render.h"

#include <csv.h>

static void append_field(struct cal_buffer *out, const char *text)
{
	char first = text[strspn(text, " ")];
	CAL_AUTO_FREE char *defused = first && strchr("=+-@", first) ? cal_format("'%s", text) : NULL;
	text = defused ?: text;
	size_t length = strlen(text);
	if (!strpbrk(text, ",\"") && text[0] != ' ' && (!length || text[length - 1] != ' ')) {
		cal_buffer_append(out, text, length);
		return;
	}
	size_t room = 2 * length + 2;
	cal_array_reserve(out, out->count + room);
	out->count += csv_write(out->items + out->count, room, text, length);
}

static void render(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	struct cal_buffer *out = &renderer->text;
	if (!table->is_continuation) {
		cal_array_each(column, &table->columns) {
			cal_buffer_append(out, ",", column != table->columns.items);
			append_field(out, column->name);
		}
		cal_renderer_end_line(renderer);
	}
	for (size_t row = 0; row < cal_table_row_count(table); row++) {
		const union cal_cell *cell = cal_table_row(table, row);
		cal_array_each(column, &table->columns) {
			cal_buffer_append(out, ",", column != table->columns.items);
			if (cal_column_is_text(column))
				append_field(out, cell->text);
			else if (!cal_cell_is_empty(column, *cell))
				cal_cell_append_plain(out, column, *cell);
			cell++;
		}
		cal_renderer_end_line(renderer);
	}
}

const struct cal_format cal_csv_format = { .name = "csv", .suffix = ".csv", .holds_one_table = true, .table = render };
