// One object with an array of rows for each table, a row to a line. It is written as it goes, not built in memory.
#include "cal/render.h"

#include <jansson.h>

static int append_piece(const char *data, size_t size, void *out)
{
	cal_buffer_append(out, data, size);
	return 0;
}

// The text is printable, so only a quote or a backslash needs the library.
static void append_string(struct cal_buffer *out, const char *text)
{
	if (strpbrk(text, "\"\\")) {
		json_t *string = cal_allocated(json_string_nocheck(text));
		json_dump_callback(string, append_piece, out, JSON_ENCODE_ANY);
		json_decref(string);
		return;
	}
	cal_array_push(out, '"');
	cal_buffer_append_text(out, text);
	cal_array_push(out, '"');
}

static void append_value(struct cal_buffer *out, const struct cal_column *column, union cal_cell cell)
{
	if (cal_cell_is_empty(column, cell))
		cal_buffer_append_text(out, "null");
	else if (cal_column_is_text(column))
		append_string(out, cell.text);
	else if (column->type == CAL_ADDRESS_COLUMN)
		cal_buffer_printf(out, "\"0x%lx\"", cell.address);
	else
		cal_cell_append_plain(out, column, cell);
}

static void render(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	struct cal_buffer *out = &renderer->text;
	if (!table->is_continuation) {
		cal_buffer_append_text(out, renderer->table_count ? "\n  ],\n  " : "{\n  ");
		append_string(out, table->name);
		cal_buffer_append_text(out, ": [");
	}
	for (size_t row = 0; row < cal_table_row_count(table); row++) {
		cal_buffer_append(out, ",", renderer->row_count + row > 0);
		cal_renderer_end_line(renderer);
		const union cal_cell *cell = cal_table_row(table, row);
		cal_array_each(column, &table->columns) {
			cal_buffer_append_text(out, column == table->columns.items ? "    {" : ", ");
			append_string(out, column->name);
			cal_buffer_append_text(out, ": ");
			append_value(out, column, *cell++);
		}
		cal_buffer_append_text(out, "}");
	}
}

static void finish(struct cal_renderer *renderer)
{
	cal_buffer_append_text(&renderer->text, renderer->table_count ? "\n  ]\n}\n" : "{}\n");
}

const struct cal_format cal_json_format = { .name = "json", .suffix = ".json", .table = render, .finish = finish };
