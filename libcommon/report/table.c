#include "cal/view_table.h"

#include "cal/text.h"

void cal_view_table_release(struct cal_view_table *table)
{
	free(table->columns.items);
	free(table->cells.items);
	free(table->marks.items);
	free(table->scratch.items);
	cal_arena_release(&table->arena);
	*table = (struct cal_view_table){ 0 };
}

void cal_table_add_columns(struct cal_view_table *table, const struct cal_column *columns)
{
	for (const struct cal_column *column = columns; column->name; column++)
		cal_array_push(&table->columns, *column);
}

static const char *keep(struct cal_view_table *table, const char *text)
{
	table->scratch.count = 0;
	cal_text_append_printable(&table->scratch, text);
	return *text ? cal_arena_copy(&table->arena, table->scratch.items, table->scratch.count) : "";
}

const char *cal_table_keep(struct cal_view_table *table, const char *format, ...)
{
	CAL_AUTO_FREE char *text = CAL_FORMAT_ARGUMENTS(format);
	return keep(table, text);
}

void cal_table_put_text(struct cal_view_table *table, const char *text)
{
	cal_array_push(&table->cells, (union cal_cell){ .text = keep(table, text) });
}

void cal_table_put_format(struct cal_view_table *table, const char *format, ...)
{
	CAL_AUTO_FREE char *text = CAL_FORMAT_ARGUMENTS(format);
	cal_table_put_text(table, text);
}

void cal_table_put_number(struct cal_view_table *table, double number)
{
	cal_array_push(&table->cells, (union cal_cell){ .number = number });
}

void cal_table_put_id(struct cal_view_table *table, uint64_t id)
{
	cal_table_put_number(table, id ? (double)id : NAN);
}

void cal_table_put_address(struct cal_view_table *table, uint64_t address)
{
	cal_array_push(&table->cells, (union cal_cell){ .address = address });
}

bool cal_cell_is_empty(const struct cal_column *column, union cal_cell cell)
{
	if (cal_column_is_text(column))
		return !*cell.text;
	return column->type == CAL_ADDRESS_COLUMN ? cell.address == CAL_NO_ADDRESS : !isfinite(cell.number);
}

int cal_cell_compare(const struct cal_column *column, union cal_cell left, union cal_cell right)
{
	if (cal_column_is_text(column))
		return strcmp(left.text, right.text);
	if (column->type == CAL_ADDRESS_COLUMN)
		return CAL_COMPARE(left.address, right.address);
	return CAL_COMPARE(isnan(left.number) != 0, isnan(right.number) != 0) ?: CAL_COMPARE(left.number, right.number);
}

static void append_decimal(struct cal_buffer *out, double number, int decimals)
{
	uint64_t scaled = (uint64_t)fmin(round(fabs(number) * (decimals ? pow(10, decimals) : 1)), 1e19);
	cal_buffer_append(out, "-", number < 0 && scaled);
	cal_buffer_append_number(out, scaled, decimals);
}

void cal_cell_append_plain(struct cal_buffer *out, const struct cal_column *column, union cal_cell cell)
{
	if (column->type == CAL_ADDRESS_COLUMN)
		cal_buffer_printf(out, "0x%lx", cell.address);
	else if (column->type == CAL_PERCENT_COLUMN)
		append_decimal(out, cell.number, 4);
	else if (column->type == CAL_NUMBER_COLUMN && cell.number != round(cell.number))
		append_decimal(out, cell.number, fabs(cell.number) < 1e6 ? 6 : 0);
	else // a mean over runs may not be whole
		append_decimal(out, cell.number,
			       column->type == CAL_TIME_COLUMN || cell.number == round(cell.number) ? 0 : 3);
}
