// A view is a table, and a renderer knows only tables. So no two formats can disagree.
#pragma once

#include <math.h>

#include "cal/arena.h"
#include "cal/array.h"

enum cal_column_type {
	// Text. The kinds differ in how they are shortened to fit a terminal.
	CAL_TEXT_COLUMN,
	CAL_NAME_COLUMN, // of a function
	CAL_FILE_COLUMN, // a path; for people it is joined with a CAL_LINE_COLUMN after it
	CAL_COMMAND_LINE_COLUMN,
	CAL_CALL_PATH_COLUMN, // names joined by ';'
	CAL_UUID_COLUMN,
	CAL_TAG_COLUMN, // a short word
	// Numbers.
	CAL_ADDRESS_COLUMN,
	CAL_ID_COLUMN,
	CAL_LINE_COLUMN,
	// Amounts, which people see first.
	CAL_COUNT_COLUMN,
	CAL_TIME_COLUMN, // nanoseconds
	CAL_SIZE_COLUMN, // bytes
	CAL_PERCENT_COLUMN,
	CAL_NUMBER_COLUMN, // a ratio, or a count; in a row that `is_of_time`, nanoseconds
};

// How much room people must have to be shown a column. Programs get them all.
enum cal_importance {
	CAL_ESSENTIAL,
	CAL_USEFUL,
	CAL_WELCOME, // the least that a brief table shows

	CAL_DETAIL,
	CAL_FOR_PROGRAMS
};

struct cal_column {
	const char *name;
	enum cal_column_type type;
	enum cal_importance importance;
	const char *meaning;
	const char *title; // for people, where it is not the name
	bool is_change;	   // shown with its sign
	bool is_heading;   // of a listing: shown once above the rows that share it
};

// An empty cell is "", NAN or CAL_NO_ADDRESS. Text is printable UTF-8.
union cal_cell {
	const char *text;
	double number;
	uint64_t address;
};

#define CAL_NO_ADDRESS UINT64_MAX

enum cal_layout {
	CAL_GRID,
	CAL_LIST,    // a label and a sentence in each row
	CAL_LISTING, // code, in order, with gaps where a row's `follows_gap` is set
};

struct cal_row_marks {
	uint16_t indent; // of the last column
	bool follows_gap;
	bool is_of_time;
};

// A zeroed table is empty. It owns its texts, and borrows those of its columns.
struct cal_view_table {
	const char *name;
	const char *title;
	enum cal_layout layout;
	bool is_brief;	      // an overview for people
	bool is_continuation; // more rows of the table before
	const char *footnote;
	CAL_ARRAY(struct cal_column) columns;
	CAL_ARRAY(union cal_cell) cells; // row by row
	CAL_ARRAY(struct cal_row_marks) marks;
	struct cal_arena arena;
	struct cal_buffer scratch;
};

void cal_view_table_release(struct cal_view_table *table);

// `columns` ends with a zeroed one.
void cal_table_add_columns(struct cal_view_table *table, const struct cal_column *columns);

// Cells are added in order.
void cal_table_put_text(struct cal_view_table *table, const char *text);
void cal_table_put_format(struct cal_view_table *table, const char *format, ...) CAL_PRINTF(2);
void cal_table_put_number(struct cal_view_table *table, double number);
void cal_table_put_id(struct cal_view_table *table, uint64_t id); // 0 is empty
void cal_table_put_address(struct cal_view_table *table, uint64_t address);

// A printable text that lasts as long as the table.
const char *cal_table_keep(struct cal_view_table *table, const char *format, ...) CAL_PRINTF(2);

static inline size_t cal_table_row_count(const struct cal_view_table *table)
{
	return table->columns.count ? table->cells.count / table->columns.count : 0;
}

static inline union cal_cell *cal_table_row(const struct cal_view_table *table, size_t row)
{
	return table->cells.items + row * table->columns.count;
}

static inline struct cal_row_marks cal_table_marks(const struct cal_view_table *table, size_t row)
{
	return row < table->marks.count ? table->marks.items[row] : (struct cal_row_marks){ 0 };
}

static inline bool cal_column_is_text(const struct cal_column *column)
{
	return column->type < CAL_ADDRESS_COLUMN;
}

static inline bool cal_column_is_amount(const struct cal_column *column)
{
	return column->type >= CAL_COUNT_COLUMN;
}

bool cal_cell_is_empty(const struct cal_column *column, union cal_cell cell);
int cal_cell_compare(const struct cal_column *column, union cal_cell left, union cal_cell right);

// Appends a cell that is neither text nor empty as programs read it: in base units, whatever the locale.
void cal_cell_append_plain(struct cal_buffer *out, const struct cal_column *column, union cal_cell cell);
