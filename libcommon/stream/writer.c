#include "cal/stream.h"

#include <zstd.h>

#include "cal/file.h"
#include "format.h"

// A frame ends once it is past these, so it holds one more record at most, which keeps it under the format's limits.
enum {
	FRAME_SIZE = 1 << 20,
	FRAME_CELLS = 1 << 20,
	COMPRESSION_LEVEL = 3,
};

struct cal_writer {
	const struct cal_tables *tables;
	uint64_t written[CAL_TABLE_COUNT];
	cal_frame_sink *sink;
	void *context;

	struct cal_buffer record; // the payload being built
	struct cal_buffer frame;  // whole records
	size_t frame_cells;
	struct cal_buffer compressed;
	ZSTD_CCtx *compressor;
};

struct cal_error *cal_write_to_output(void *context, struct cal_bytes frame)
{
	return cal_output_write(context, frame.data, frame.size);
}

static void append_record(struct cal_writer *writer, uint64_t type)
{
	cal_put_varint(&writer->frame, type);
	cal_put_varint(&writer->frame, writer->record.count);
	cal_buffer_append(&writer->frame, writer->record.items, writer->record.count);
	writer->record.count = 0;
}

struct cal_writer *cal_writer_new(const struct cal_tables *tables, cal_frame_sink *sink, void *context)
{
	struct cal_writer *writer = CAL_NEW(struct cal_writer);
	*writer = (struct cal_writer){ .tables = tables, .sink = sink, .context = context };
	writer->compressor = cal_allocated(ZSTD_createCCtx());
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);

	cal_buffer_append(&writer->compressed, CAL_MARKER, CAL_MARKER_SIZE);
	cal_buffer_append(&writer->record, CAL_MAGIC, CAL_MAGIC_SIZE);
	cal_put_varint(&writer->record, CAL_FORMAT_VERSION);
	append_record(writer, CAL_PART_TYPE);
	return writer;
}

void cal_writer_free(struct cal_writer *writer)
{
	if (!writer)
		return;
	ZSTD_freeCCtx(writer->compressor);
	free(writer->record.items);
	free(writer->frame.items);
	free(writer->compressed.items);
	free(writer);
}

static struct cal_error *end_frame(struct cal_writer *writer)
{
	if (!writer->frame.count)
		return NULL;
	struct cal_buffer *out = &writer->compressed;
	size_t bound = ZSTD_compressBound(writer->frame.count);
	cal_array_reserve(out, out->count + bound);
	size_t size = ZSTD_compress2(writer->compressor, out->items + out->count, bound, writer->frame.items,
				     writer->frame.count);
	if (ZSTD_isError(size))
		return cal_fail("cannot compress: %s", ZSTD_getErrorName(size));
	struct cal_bytes frame = { out->items, out->count + size };
	out->count = 0;
	writer->frame.count = 0;
	writer->frame_cells = 0;
	return writer->sink(writer->context, frame);
}

static struct cal_error *end_record(struct cal_writer *writer, uint64_t type, size_t cells)
{
	append_record(writer, type);
	writer->frame_cells += cells;
	return writer->frame.count >= FRAME_SIZE || writer->frame_cells >= FRAME_CELLS ? end_frame(writer) : NULL;
}

// Each encodes up to `count` of the rows that are not yet written, and returns how many it took.
static size_t encode_strings(struct cal_writer *writer, size_t count)
{
	const struct cal_bytes *strings = writer->tables->strings.entries.items + writer->written[CAL_STRINGS];
	CAL_AUTO_ARRAY struct cal_numbers sizes = { 0 };
	for (size_t total = 0; sizes.count < count && total < FRAME_SIZE; total += sizes.items[sizes.count - 1])
		cal_array_push(&sizes, strings[sizes.count].size);

	cal_put_varint(&writer->record, sizes.count);
	cal_column_encode(&writer->record, sizes.items, sizes.count, 1);
	for (size_t i = 0; i < sizes.count; i++)
		cal_buffer_append(&writer->record, strings[i].data, strings[i].size);
	return sizes.count;
}

static size_t encode_rows(struct cal_writer *writer, enum cal_table table, size_t count)
{
	const struct cal_rows *rows = &writer->tables->rows[table];
	cal_put_varint(&writer->record, count);
	for (size_t field = 0; field < rows->width; field++)
		cal_column_encode(&writer->record, cal_rows_at(rows, writer->written[table] + 1) + field, count,
				  rows->width);
	return count;
}

static struct cal_error *write_new_rows(struct cal_writer *writer)
{
	for (enum cal_table table = 0; table < CAL_TABLE_COUNT; table++) {
		uint64_t last = cal_count(writer->tables, table);
		if (last > CAL_MAX_ID)
			return cal_fail("a stream cannot hold more than %d %s", CAL_MAX_ID, cal_schemas[table].name);
		while (writer->written[table] < last) {
			size_t count = CAL_MIN(last - writer->written[table], CAL_MAX_ROWS);
			count = table == CAL_STRINGS ? encode_strings(writer, count)
						     : encode_rows(writer, table, count);
			writer->written[table] += count;
			size_t cells = count * CAL_MAX(cal_schemas[table].width, 1);
			CAL_TRY(end_record(writer, CAL_FIRST_TABLE_TYPE + 2 * table, cells));
		}
	}
	return NULL;
}

static void put_ids(struct cal_buffer *out, const struct cal_batch_column *columns, size_t count)
{
	cal_put_varint(out, count);
	for (size_t i = 0; i < count; i++)
		cal_put_varint(out, columns[i].id);
}

struct cal_error *cal_writer_add(struct cal_writer *writer, struct cal_batch *batch)
{
	if (!batch->count)
		return NULL;
	CAL_TRY(write_new_rows(writer));
	cal_put_varint(&writer->record, batch->count);
	cal_put_varint(&writer->record, batch->time_unit_ns);
	put_ids(&writer->record, batch->metrics, batch->metric_count);
	put_ids(&writer->record, batch->labels, batch->label_count);

	uint64_t **columns[CAL_MAX_BATCH_COLUMNS];
	size_t column_count = cal_batch_columns(batch, columns);
	for (size_t i = 0; i < column_count; i++)
		cal_column_encode(&writer->record, *columns[i], batch->count, 1);
	return end_record(writer, CAL_SAMPLES_TYPE, batch->count * column_count);
}

struct cal_error *cal_writer_flush(struct cal_writer *writer)
{
	CAL_TRY(write_new_rows(writer));
	return end_frame(writer);
}

struct cal_error *cal_writer_finish(struct cal_writer *writer)
{
	CAL_TRY(write_new_rows(writer));
	append_record(writer, CAL_END_TYPE);
	return end_frame(writer);
}
