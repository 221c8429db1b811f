// The inner layer of the reader: decodes and checks the records of each frame.
#include "cal/stream.h"

#include "format.h"
#include "frames.h"

enum place {
	BETWEEN_PARTS,
	AFTER_MARKER,
	IN_PART
};

struct cal_reader {
	struct cal_frames frames;
	enum place place;
	struct cal_cursor frame; // its records that are still to come
	size_t frame_cells;

	struct cal_tables *tables;
	CAL_ARRAY(uint16_t) depths[2]; // by id, of stacks and of frames
	struct cal_record record;
	struct cal_numbers cells;
};

struct cal_error *cal_reader_open(const char *path, struct cal_reader **out)
{
	CAL_AUTO(cal_reader) reader = CAL_NEW(struct cal_reader);
	reader->tables = cal_tables_new();
	CAL_TRY(cal_frames_open(&reader->frames, path));
	*out = CAL_TAKE(reader);
	return NULL;
}

void cal_reader_free(struct cal_reader *reader)
{
	if (!reader)
		return;
	cal_frames_release(&reader->frames);
	cal_tables_free(reader->tables);
	free(reader->depths[0].items);
	free(reader->depths[1].items);
	free(reader->cells.items);
	free(reader);
}

const struct cal_tables *cal_reader_tables(const struct cal_reader *reader)
{
	return reader->tables;
}

uint64_t cal_reader_position(const struct cal_reader *reader)
{
	return reader->frames.position;
}

static struct cal_error *fail_newer(const char *what, uint64_t number)
{
	return cal_fail("written by a newer cal (%s %lu is not known to this one); upgrade to read it", what, number);
}

static struct cal_error *read_part(struct cal_reader *reader, struct cal_cursor *payload)
{
	struct cal_bytes magic = cal_cursor_bytes(payload, CAL_MAGIC_SIZE);
	uint64_t version = cal_cursor_varint(payload);
	if (!version || memcmp(magic.data, CAL_MAGIC, CAL_MAGIC_SIZE) != 0)
		return cal_fail_damage("malformed part record");
	if (version > CAL_FORMAT_VERSION)
		return fail_newer("format version", version);
	cal_tables_free(reader->tables);
	reader->tables = cal_tables_new();
	reader->place = IN_PART;
	reader->record.type = CAL_PART_RECORD;
	return NULL;
}

static struct cal_error *claim_cells(struct cal_reader *reader, uint64_t rows, size_t columns)
{
	if (!rows || rows > CAL_MAX_ROWS)
		return cal_fail_damage("a record has %lu rows, not 1 to %d", rows, CAL_MAX_ROWS);
	reader->frame_cells += rows * columns;
	if (reader->frame_cells > CAL_MAX_FRAME_CELLS)
		return cal_fail_damage("the frame has more than %d cells", CAL_MAX_FRAME_CELLS);
	cal_array_reserve(&reader->cells, rows * columns);
	return NULL;
}

static struct cal_error *check_id(const struct cal_reader *reader, enum cal_table table, uint64_t id)
{
	if (table == CAL_TABLE_COUNT || id <= cal_count(reader->tables, table))
		return NULL;
	return cal_fail_damage("id %lu of the %s is used before it is defined", id, cal_schemas[table].name);
}

static struct cal_error *read_strings(struct cal_reader *reader, struct cal_cursor *payload, size_t count)
{
	uint64_t *sizes = reader->cells.items;
	if (cal_column_decode(payload, sizes, count, 1) > CAL_MAX_STRING_SIZE)
		return cal_fail_damage("a string is longer than %d bytes", CAL_MAX_STRING_SIZE);
	for (size_t i = 0; i < count; i++) {
		struct cal_bytes string = cal_cursor_bytes(payload, sizes[i]);
		cal_strings_append(&reader->tables->strings, string.data, string.size);
	}
	return NULL;
}

// A column that refers to its own table must look backwards, so that there are no cycles.
static struct cal_error *check_ancestry(struct cal_reader *reader, enum cal_table table, size_t field, size_t count)
{
	const struct cal_rows *rows = &reader->tables->rows[table];
	typeof(&reader->depths[0]) depths = &reader->depths[table == CAL_FRAMES];
	bool is_limited = table == CAL_STACKS || table == CAL_FRAMES;
	if (is_limited)
		cal_array_extend(depths, rows->count + count + 1);
	for (size_t i = 0; i < count; i++) {
		uint64_t id = rows->count + 1 + i;
		uint64_t parent = reader->cells.items[i * rows->width + field];
		if (parent >= id)
			return cal_fail_damage("id %lu of the %s is its own ancestor", id, cal_schemas[table].name);
		if (!is_limited)
			continue;
		depths->items[id] = depths->items[parent] + 1;
		if (depths->items[id] > CAL_MAX_DEPTH)
			return cal_fail_damage("the %s nest more than %d deep", cal_schemas[table].name, CAL_MAX_DEPTH);
	}
	return NULL;
}

static struct cal_error *check_choice(const struct cal_field *field, uint64_t largest)
{
	for (uint64_t value = 0; field->choices[value]; value++)
		if (value == largest)
			return NULL;
	return fail_newer(field->name, largest);
}

static struct cal_error *read_rows(struct cal_reader *reader, struct cal_cursor *payload, enum cal_table table,
				   size_t count)
{
	const struct cal_schema *schema = &cal_schemas[table];
	size_t size = count * schema->width * sizeof(uint64_t);
	memset(reader->cells.items, 0, size);
	for (size_t i = 0; i < schema->width && cal_cursor_left(payload); i++) {
		const struct cal_field *field = &schema->fields[i];
		uint64_t largest = cal_column_decode(payload, reader->cells.items + i, count, schema->width);
		if (payload->failed)
			return NULL;
		if (field->type == CAL_CHOICE_FIELD)
			CAL_TRY(check_choice(field, largest));
		if (field->type == CAL_REFERENCE_FIELD && field->table != table)
			CAL_TRY(check_id(reader, field->table, largest));
	}
	for (size_t i = 0; i < schema->width; i++)
		if (schema->fields[i].type == CAL_REFERENCE_FIELD && schema->fields[i].table == table)
			CAL_TRY(check_ancestry(reader, table, i, count));
	memcpy(cal_rows_extend(&reader->tables->rows[table], count), reader->cells.items, size);
	return NULL;
}

static struct cal_error *read_table(struct cal_reader *reader, struct cal_cursor *payload, enum cal_table table)
{
	uint64_t count = cal_cursor_varint(payload);
	CAL_TRY(claim_cells(reader, count, CAL_MAX(cal_schemas[table].width, 1)));
	reader->record.type = CAL_ROWS_RECORD;
	reader->record.table = table;
	reader->record.first_id = cal_count(reader->tables, table) + 1;
	if (cal_count(reader->tables, table) + count > CAL_MAX_ID)
		return cal_fail_damage("there are more than %d %s", CAL_MAX_ID, cal_schemas[table].name);
	return table == CAL_STRINGS ? read_strings(reader, payload, count) : read_rows(reader, payload, table, count);
}

static struct cal_error *read_ids(const struct cal_reader *reader, struct cal_cursor *payload, enum cal_table table,
				  struct cal_batch_column *columns, size_t *count)
{
	size_t limit = table == CAL_METRICS ? CAL_MAX_METRICS : CAL_MAX_LABELS;
	*count = cal_cursor_varint(payload);
	if (*count > limit)
		return cal_fail_damage("a batch has more than %zu %s", limit, cal_schemas[table].name);
	for (size_t i = 0; i < *count; i++) {
		columns[i].id = cal_cursor_varint(payload);
		if (!columns[i].id)
			cal_cursor_fail(payload);
		CAL_TRY(check_id(reader, table, columns[i].id));
	}
	return NULL;
}

static struct cal_error *read_column(const struct cal_reader *reader, struct cal_cursor *payload, uint64_t *cells,
				     enum cal_table target)
{
	return check_id(reader, target, cal_column_decode(payload, cells, reader->record.batch.count, 1));
}

static struct cal_error *read_samples(struct cal_reader *reader, struct cal_cursor *payload)
{
	struct cal_batch *batch = &reader->record.batch;
	reader->record.type = CAL_SAMPLES_RECORD;
	batch->count = cal_cursor_varint(payload);
	batch->time_unit_ns = cal_cursor_varint(payload);
	CAL_TRY(read_ids(reader, payload, CAL_METRICS, batch->metrics, &batch->metric_count));
	CAL_TRY(read_ids(reader, payload, CAL_LABELS, batch->labels, &batch->label_count));
	uint64_t **columns[CAL_MAX_BATCH_COLUMNS];
	CAL_TRY(claim_cells(reader, batch->count, cal_batch_columns(batch, columns)));
	cal_batch_place(batch, batch->count, &reader->cells);

	CAL_TRY(read_column(reader, payload, batch->threads, CAL_THREADS));
	CAL_TRY(read_column(reader, payload, batch->stacks, CAL_STACKS));
	if (batch->time_unit_ns)
		cal_column_decode(payload, batch->times, batch->count, 1);
	for (size_t i = 0; i < batch->metric_count; i++)
		cal_column_decode(payload, batch->metrics[i].cells, batch->count, 1);
	for (size_t i = 0; i < batch->label_count; i++) {
		enum cal_table target = cal_label_table(cal_label_at(reader->tables, batch->labels[i].id));
		CAL_TRY(read_column(reader, payload, batch->labels[i].cells, target));
	}
	return NULL;
}

static struct cal_error *read_payload(struct cal_reader *reader, uint64_t type, struct cal_cursor *payload)
{
	if (type == CAL_PART_TYPE)
		return read_part(reader, payload);
	if (type == CAL_SAMPLES_TYPE)
		return read_samples(reader, payload);
	if (type == CAL_END_TYPE) {
		reader->record.type = CAL_END_RECORD;
		reader->place = BETWEEN_PARTS;
		return NULL;
	}
	uint64_t table = (type - CAL_FIRST_TABLE_TYPE) / 2;
	return table < CAL_TABLE_COUNT ? read_table(reader, payload, (enum cal_table)table)
				       : fail_newer("record type", type);
}

// Leaves *out NULL for a record that is skipped.
static struct cal_error *read_record(struct cal_reader *reader, struct cal_record **out)
{
	uint64_t type = cal_cursor_varint(&reader->frame);
	uint64_t size = cal_cursor_varint(&reader->frame);
	struct cal_cursor payload = cal_cursor_over(cal_cursor_bytes(&reader->frame, size));
	if (reader->frame.failed)
		return cal_fail_damage("a record runs past the end of its frame");
	if (!type || reader->place != (type == CAL_PART_TYPE ? AFTER_MARKER : IN_PART))
		return cal_fail_damage("a record of type %lu is out of place", type);
	if (type % 2)
		return NULL;
	CAL_TRY(read_payload(reader, type, &payload));
	if (payload.failed)
		return cal_fail_damage("malformed record of type %lu", type);
	*out = &reader->record;
	return NULL;
}

// Gives up the rest of the part.
static struct cal_error *abandon_part(struct cal_reader *reader, struct cal_error *error)
{
	if (error->kind != CAL_ERROR_DAMAGE)
		return error;
	reader->frames.seeks_marker = true;
	reader->frame = (struct cal_cursor){ 0 };
	reader->place = BETWEEN_PARTS;
	return cal_error_wrap(error, "frame %lu", reader->frames.frame_number);
}

struct cal_error *cal_reader_next(struct cal_reader *reader, struct cal_record **out)
{
	for (*out = NULL; !*out;) {
		enum cal_frames_item item = CAL_INPUT_FRAME;
		bool has_records = cal_cursor_left(&reader->frame);
		struct cal_error *error =
			has_records ? read_record(reader, out) : cal_frames_next(&reader->frames, &item);
		if (error)
			return abandon_part(reader, error);
		if (has_records)
			continue;

		if (item == CAL_INPUT_FRAME) {
			reader->frame = cal_cursor_over(cal_buffer_bytes(&reader->frames.contents));
			reader->frame_cells = 0;
		} else if (item == CAL_INPUT_PAUSE) {
			reader->record.type = CAL_PAUSE;
			*out = &reader->record;
		} else {
			bool is_cut = reader->place != BETWEEN_PARTS;
			reader->place = item == CAL_INPUT_MARKER ? AFTER_MARKER : BETWEEN_PARTS;
			if (is_cut)
				return cal_fail_damage("cut short after frame %lu", reader->frames.frame_number);
			if (item == CAL_INPUT_END)
				break;
		}
	}
	return NULL;
}
