#include "import.h"

void cal_import_begin(struct cal_import *import, const struct cal_tables *from, struct cal_tables *to)
{
	import->from = from;
	import->to = to;
	for (size_t table = 0; table < CAL_TABLE_COUNT; table++)
		import->ids[table].count = import->settled[table] = 0;
}

void cal_import_release(struct cal_import *import)
{
	for (size_t table = 0; table < CAL_TABLE_COUNT; table++)
		free(import->ids[table].items);
	free(import->ancestors.items);
}

void cal_import_cells(struct cal_import *import, enum cal_table table, uint64_t id, void *row)
{
	const struct cal_schema *schema = &cal_schemas[table];
	const uint64_t *cells = cal_rows_at(&import->from->rows[table], id);
	for (size_t i = 0; i < schema->width; i++) {
		const struct cal_field *field = &schema->fields[i];
		((uint64_t *)row)[i] =
			field->type == CAL_REFERENCE_FIELD ? cal_import_row(import, field->table, cells[i]) : cells[i];
	}
}

void cal_import_assign(struct cal_import *import, enum cal_table table, uint64_t id, uint64_t copied)
{
	if (id >= import->ids[table].count)
		cal_array_extend(&import->ids[table], cal_count(import->from, table) + 1);
	import->ids[table].items[id] = (uint32_t)copied;
}

static uint64_t copy(struct cal_import *import, enum cal_table table, uint64_t id)
{
	uint64_t copied = 0;
	if (table == CAL_STRINGS) {
		struct cal_bytes string = cal_string_bytes(import->from, id);
		copied = cal_bytes_id(import->to, string.data, string.size);
	} else {
		uint64_t row[CAL_MAX_FIELDS];
		cal_import_cells(import, table, id, row);
		copied = cal_rows_intern(&import->to->rows[table], row);
	}
	cal_import_assign(import, table, id, copied);
	return copied;
}

static uint64_t parent_of(const struct cal_tables *tables, enum cal_table table, uint64_t id)
{
	if (table == CAL_STACKS)
		return cal_stack_at(tables, id)->caller;
	if (table == CAL_FRAMES)
		return cal_frame_at(tables, id)->caller;
	return table == CAL_PROCESSES ? cal_process_at(tables, id)->parent : 0;
}

// A chain of ancestors may be too long to recurse along, so it is copied from its far end.
uint64_t cal_import_new_row(struct cal_import *import, enum cal_table table, uint64_t id)
{
	size_t floor = import->ancestors.count;
	for (uint64_t at = parent_of(import->from, table, id); at && !cal_import_find(import, table, at);
	     at = parent_of(import->from, table, at))
		cal_array_push(&import->ancestors, at);
	while (import->ancestors.count > floor)
		copy(import, table, import->ancestors.items[--import->ancestors.count]);
	return copy(import, table, id);
}

void cal_import_annotations(struct cal_import *import, enum cal_table table)
{
	enum cal_table subjects = cal_schemas[table].fields[0].table;
	bool is_settled = true;
	for (uint64_t id = import->settled[table] + 1; id <= cal_count(import->from, table); id++) {
		uint64_t subject = *cal_rows_at(&import->from->rows[table], id);
		if (!subject || cal_import_find(import, subjects, subject))
			cal_import_row(import, table, id);
		else
			is_settled = false;
		import->settled[table] += is_settled;
	}
}

void cal_import_column(struct cal_import *import, enum cal_table table, uint64_t *cells, size_t count)
{
	for (size_t row = 0; table != CAL_TABLE_COUNT && row < count; row++)
		cells[row] = cal_import_row(import, table, cells[row]);
}
