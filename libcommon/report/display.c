#include "display.h"

#include "cal/file.h"
#include "cal/text.h"

enum {
	SHORT_UUID_LENGTH = 8,
	WIDEST_BRIEF_COMMAND = 100,
	WIDEST_NAME_IN_PATH = 44
};

static bool is_line_of_file(const struct cal_view_table *table, size_t index)
{
	const struct cal_column *column = &table->columns.items[index];
	return index && index < table->columns.count && column->type == CAL_LINE_COLUMN &&
	       column[-1].type == CAL_FILE_COLUMN && !column[-1].is_heading;
}

static bool has_content(const struct cal_view_table *table, size_t index)
{
	for (size_t row = 0; row < cal_table_row_count(table); row++)
		if (!cal_cell_is_empty(&table->columns.items[index], cal_table_row(table, row)[index]))
			return true;
	return false;
}

// Names go last, since they can be of any length.
static int place_of(const struct cal_column *column)
{
	if (column->type == CAL_PERCENT_COLUMN && !column->is_change)
		return 0;
	if (cal_column_is_amount(column))
		return 1;
	if (column->type >= CAL_UUID_COLUMN)
		return 2;
	return column->type == CAL_NAME_COLUMN ? 3 : 4;
}

void cal_display_columns(const struct cal_view_table *table, struct cal_shown_columns *shown)
{
	enum cal_importance limit = table->is_brief ? CAL_WELCOME : CAL_DETAIL;
	for (int place = 0; place <= 4; place++) {
		for (size_t i = 0; i < table->columns.count; i++) {
			const struct cal_column *column = &table->columns.items[i];
			if (place_of(column) == place && column->importance <= limit && !column->is_heading &&
			    !is_line_of_file(table, i) && has_content(table, i))
				cal_array_push(shown, (struct cal_shown_column){ .column = column, .index = i });
		}
	}
}

const char *cal_display_title(const struct cal_column *column)
{
	return column->title ?: column->name;
}

static void append_amount(struct cal_buffer *out, const struct cal_column *column, double number, bool is_of_time)
{
	if (column->is_change && number > 0)
		cal_buffer_append_text(out, "+");
	if (column->type == CAL_PERCENT_COLUMN)
		cal_buffer_printf(out, "%.1f%%", number);
	else if (column->type == CAL_TIME_COLUMN || (column->type == CAL_NUMBER_COLUMN && is_of_time))
		cal_buffer_append_text(out, cal_text_duration(llround(number)).text);
	else if (column->type == CAL_SIZE_COLUMN)
		cal_buffer_printf(out, "%.1f MiB", number / (1 << 20));
	else if (fabs(number) < 100 && number != round(number))
		cal_buffer_printf(out, "%.*f", column->type == CAL_NUMBER_COLUMN ? 2 + (fabs(number) < 1) : 1, number);
	else
		cal_buffer_append_text(out, cal_text_count(llround(number)).text);
}

// Empties the brackets of a C++ or Rust name: "f<int>(char)" becomes "f<>()". The "<T as Trait>" of Rust stays.
static void append_without_arguments(struct cal_buffer *out, const char *name, const char *openers)
{
	size_t depth = 0;
	for (const char *at = name; *at; at++) {
		size_t before = (size_t)(at - name);
		bool is_operator = *at == '<' && memmem(at - CAL_MIN(before, 9), CAL_MIN(before, 9), "operator", 8);
		bool follows_name = before && at[-1] != ':' && at[-1] != ' ';
		bool closes = depth && (*at == ')' || (*at == '>' && at[-1] != '-'));
		depth -= closes;
		if (!depth)
			cal_buffer_append(out, at, 1);
		if (!is_operator && (depth ? strchr("<(", *at) : follows_name ? strchr(openers, *at) : NULL))
			depth++;
	}
}

static void append_name(struct cal_buffer *out, const char *name, size_t width)
{
	static const char *const steps[] = { "<", "<(" };
	CAL_AUTO_ARRAY struct cal_buffer shorter = { 0 };
	const char *text = name;
	for (size_t step = 0; step < CAL_COUNT(steps) && width != SIZE_MAX && cal_text_width(text) > width; step++) {
		shorter.count = 0;
		append_without_arguments(&shorter, name, steps[step]);
		text = cal_buffer_text(&shorter);
	}
	cal_text_append_fitted(out, text, width, width / 4);
}

// Shortens the names if need be. What still does not fit is left out at the root's end, by whole names.
static void append_call_path(struct cal_buffer *out, const char *path, size_t width, size_t name_width)
{
	CAL_AUTO_FREE char *copy = cal_format("%s", path);
	CAL_AUTO_ARRAY struct cal_buffer spaced = { 0 };
	for (char *rest = copy; rest;) {
		cal_buffer_append_text(&spaced, rest == copy ? "" : CAL_CALLS);
		append_name(&spaced, strsep(&rest, ";"), name_width);
	}
	const char *text = cal_buffer_text(&spaced);
	const char *rest = spaced.count > width && width > strlen("...")
				   ? strstr(text + spaced.count - width + strlen("..."), CAL_CALLS)
				   : NULL;
	if (rest)
		cal_buffer_printf(out, "...%s", rest);
	else
		cal_text_append_fitted(out, text, width, 0);
}

// First the directories go, then all but the names of files, which leaves "cc1 ... a.c".
static void append_command(struct cal_buffer *out, const char *command, size_t width)
{
	CAL_AUTO_ARRAY struct cal_buffer shorter = { 0 };
	const char *text = command;
	for (int step = 0; step < 2 && width != SIZE_MAX && cal_text_width(text) > width; step++) {
		CAL_AUTO_FREE char *copy = cal_format("%s", command);
		shorter.count = 0;
		for (char *rest = copy; rest;) {
			const char *word = strsep(&rest, " ");
			CAL_AUTO_FREE char *shown = cal_format(" %s", word[0] == '/' ? cal_base_name(word) : word);
			bool names_file = word[0] != '-' && strchr(shown + CAL_MIN(strlen(shown), 2), '.');
			if (word == copy)
				cal_buffer_printf(&shorter, "%s%s", shown + 1, step ? " ..." : "");
			else if (!step || (names_file && !strstr(cal_buffer_text(&shorter), shown)))
				cal_buffer_append_text(&shorter, shown);
		}
		text = cal_buffer_text(&shorter);
	}
	cal_text_append_fitted(out, text, width, SIZE_MAX);
}

static void append_file(struct cal_buffer *out, const struct cal_view_table *table, const union cal_cell *cell,
			bool has_line, size_t width)
{
	CAL_AUTO_ARRAY struct cal_buffer place = { 0 };
	cal_buffer_append_text(&place, table->is_brief ? cal_base_name(cell->text) : cell->text);
	if (has_line && !isnan(cell[1].number))
		cal_buffer_printf(&place, ":%.0f", cell[1].number);
	cal_text_append_fitted(out, cal_buffer_text(&place), width, 0);
}

const char *cal_display_cell(const struct cal_view_table *table, size_t row, size_t index, size_t width,
			     struct cal_buffer *out)
{
	const struct cal_column *column = &table->columns.items[index];
	const union cal_cell *cell = cal_table_row(table, row) + index;
	out->count = 0;
	if (cal_cell_is_empty(column, *cell) ||
	    (table->layout == CAL_LISTING && cal_column_is_amount(column) && cell->number == 0))
		return cal_buffer_text(out);

	if (cal_column_is_amount(column))
		append_amount(out, column, cell->number, cal_table_marks(table, row).is_of_time);
	else if (!cal_column_is_text(column))
		cal_cell_append_plain(out, column, *cell);
	else if (column->type == CAL_NAME_COLUMN)
		append_name(out, cell->text, width);
	else if (column->type == CAL_CALL_PATH_COLUMN)
		append_call_path(out, cell->text, table->is_brief ? SIZE_MAX : width,
				 width == SIZE_MAX
					 ? width
					 : CAL_MIN(width - CAL_MIN(width, strlen(CAL_CALLS)), WIDEST_NAME_IN_PATH));
	else if (column->type == CAL_COMMAND_LINE_COLUMN)
		append_command(out, cell->text, table->is_brief ? CAL_MIN(width, WIDEST_BRIEF_COMMAND) : width);
	else if (column->type == CAL_FILE_COLUMN)
		append_file(out, table, cell, is_line_of_file(table, index + 1), width);
	else if (column->type == CAL_UUID_COLUMN)
		cal_buffer_append(out, cell->text, strnlen(cell->text, SHORT_UUID_LENGTH));
	else
		cal_text_append_fitted(out, cell->text, width, SIZE_MAX);
	return cal_buffer_text(out);
}

const char *cal_display_heading(const struct cal_view_table *table, size_t row, struct cal_buffer *out)
{
	bool is_new = false;
	out->count = 0;
	for (size_t i = 0; i < table->columns.count; i++) {
		if (!table->columns.items[i].is_heading)
			continue;
		const char *text = cal_table_row(table, row)[i].text;
		is_new |= !row || strcmp(text, cal_table_row(table, row - 1)[i].text) != 0;
		if (*text)
			cal_buffer_printf(out, "%s%s", out->count ? "  " : "", text);
	}
	return is_new ? cal_buffer_text(out) : NULL;
}
