// The stream itself, a line for each row of each record.
#include "views.h"

enum {
	ROWS_AT_A_TIME = 4096
};

struct dump {
	struct cal_renderer *renderer;
	struct cal_view_table table;
	struct cal_buffer fields;
	uint64_t part;
	uint64_t rows_left;
};

static void dump_release(struct dump *dump)
{
	cal_view_table_release(&dump->table);
	free(dump->fields.items);
}

static void start_table(struct dump *dump, bool is_continuation)
{
	static const struct cal_column columns[] = {
		{ "part", CAL_ID_COLUMN, .meaning = "which part of the input, from 1" },
		{ "record", CAL_TAG_COLUMN, .meaning = "the record's type" },
		{ "id", CAL_ID_COLUMN, .meaning = "the id that the row defines" },
		{ "fields", CAL_TEXT_COLUMN, .meaning = "its columns, as name=value" },
		{ 0 },
	};
	cal_view_table_release(&dump->table);
	dump->table =
		(struct cal_view_table){ .name = "records", .title = "Records", .is_continuation = is_continuation };
	cal_table_add_columns(&dump->table, columns);
}

static void put_row(struct dump *dump, const char *record, uint64_t id)
{
	if (dump->rows_left) {
		dump->rows_left--;
		cal_table_put_id(&dump->table, dump->part);
		cal_table_put_text(&dump->table, record);
		cal_table_put_id(&dump->table, id);
		cal_table_put_text(&dump->table, cal_buffer_text(&dump->fields));
	}
	dump->fields.count = 0;
	if (cal_table_row_count(&dump->table) == ROWS_AT_A_TIME) {
		cal_renderer_add(dump->renderer, &dump->table);
		start_table(dump, true);
	}
}

static void append_name(struct cal_buffer *out, const char *name)
{
	cal_buffer_append(out, " ", out->count > 0);
	cal_buffer_append_text(out, name);
	cal_buffer_append_text(out, "=");
}

static void append_number(struct cal_buffer *out, const char *name, uint64_t number)
{
	append_name(out, name);
	cal_buffer_append_number(out, number, 0);
}

static void append_string(struct cal_buffer *out, const char *name, struct cal_bytes string)
{
	append_name(out, name);
	cal_buffer_append_text(out, "\"");
	for (const uint8_t *at = string.data; at < string.data + string.size; at++) {
		if (*at == '"' || *at == '\\' || *at < ' ')
			cal_buffer_printf(out, "\\x%02x", *at);
		else
			cal_array_push(out, *at);
	}
	cal_buffer_append_text(out, "\"");
}

static void append_field(struct cal_buffer *out, const struct cal_tables *tables, const struct cal_field *field,
			 uint64_t value)
{
	if (field->type == CAL_REFERENCE_FIELD && field->table == CAL_STRINGS) {
		append_string(out, field->name, cal_string_bytes(tables, value));
	} else if (field->type == CAL_CHOICE_FIELD) {
		append_name(out, field->name);
		cal_buffer_append_text(out, field->choices[value]);
	} else if (field->type == CAL_ADDRESS_FIELD) {
		append_name(out, field->name);
		cal_buffer_printf(out, "0x%lx", value);
	} else {
		append_number(out, field->name, value);
	}
}

static void put_rows(struct dump *dump, const struct cal_tables *tables, const struct cal_record *record)
{
	const struct cal_schema *schema = &cal_schemas[record->table];
	for (uint64_t id = record->first_id; id <= cal_count(tables, record->table); id++) {
		if (record->table == CAL_STRINGS)
			append_string(&dump->fields, "text", cal_string_bytes(tables, id));
		for (size_t i = 0; i < schema->width; i++)
			append_field(&dump->fields, tables, &schema->fields[i],
				     cal_rows_at(&tables->rows[record->table], id)[i]);
		put_row(dump, schema->name, id);
	}
}

static void put_samples(struct dump *dump, const struct cal_tables *tables, const struct cal_batch *batch)
{
	struct cal_buffer *out = &dump->fields;
	for (size_t row = 0; row < batch->count; row++) {
		append_number(out, "thread", batch->threads[row]);
		append_number(out, "stack", batch->stacks[row]);
		if (batch->time_unit_ns)
			append_number(out, "time_ns", batch->times[row] * batch->time_unit_ns);
		for (const struct cal_batch_column *metric = batch->metrics;
		     metric < batch->metrics + batch->metric_count; metric++)
			append_number(out, cal_string(tables, cal_metric_at(tables, metric->id)->name),
				      metric->cells[row]);
		for (const struct cal_batch_column *label = batch->labels; label < batch->labels + batch->label_count;
		     label++) {
			const struct cal_label *definition = cal_label_at(tables, label->id);
			struct cal_field field = { cal_string(tables, definition->name), CAL_REFERENCE_FIELD,
						   cal_label_table(definition), NULL };
			append_field(out, tables, &field, label->cells[row]);
		}
		put_row(dump, "samples", 0);
	}
}

static struct cal_error *handle(void *context, const struct cal_tables *tables, struct cal_record *record,
				const char *damage)
{
	struct dump *dump = context;
	if (!record) {
		cal_buffer_append_text(&dump->fields, damage);
		put_row(dump, "damage", 0);
	} else if (record->type == CAL_PART_RECORD) {
		dump->part++;
		put_row(dump, "part", 0);
	} else if (record->type == CAL_END_RECORD) {
		put_row(dump, "end", 0);
	} else if (record->type == CAL_ROWS_RECORD && dump->rows_left) {
		put_rows(dump, tables, record);
	} else if (record->type == CAL_SAMPLES_RECORD && dump->rows_left) {
		put_samples(dump, tables, &record->batch);
	}
	return CAL_TAKE(dump->renderer->error);
}

struct cal_error *cal_render_records(struct cal_inputs *inputs, uint64_t top, struct cal_renderer *renderer)
{
	CAL_SCOPED(dump) dump = { .renderer = renderer, .rows_left = top ?: UINT64_MAX };
	start_table(&dump, false);
	CAL_TRY(cal_inputs_scan(inputs, handle, &dump));
	cal_renderer_add(renderer, &dump.table);
	return NULL;
}
