// How people are shown a table, in text and in Markdown: which columns, in which order, and with what units.
#pragma once

#include "cal/view_table.h"

// Between the names of a call path.
#define CAL_CALLS " > "

struct cal_shown_column {
	const struct cal_column *column;
	size_t index;
	size_t width;
};

struct cal_shown_columns {
	CAL_ARRAY_FIELDS(struct cal_shown_column);
};

// Amounts first, then names. Headings and empty columns are left out.
void cal_display_columns(const struct cal_view_table *table, struct cal_shown_columns *shown);

const char *cal_display_title(const struct cal_column *column);

// Replaces the buffer's contents by a cell in at most `width` terminal columns, and returns them.
// A brief table's call path keeps all its names, and so may be wider.
const char *cal_display_cell(const struct cal_view_table *table, size_t row, size_t index, size_t width,
			     struct cal_buffer *out);

// The heading of a listing's row, or NULL if it is that of the row before.
const char *cal_display_heading(const struct cal_view_table *table, size_t row, struct cal_buffer *out);
