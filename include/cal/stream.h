// Writes and reads the record stream of formats/stream.md, front to back. Neither seeks. One thread for each.
#pragma once

#include "cal/error.h"
#include "cal/tables.h"

struct cal_writer;

// Receives each finished frame.
typedef struct cal_error *cal_frame_sink(void *context, struct cal_bytes frame);

// The sink whose context is a struct cal_output.
cal_frame_sink cal_write_to_output;

// Writes one part. Rows added to `tables` are written before the next samples, and must not change afterwards.
struct cal_writer *cal_writer_new(const struct cal_tables *tables, cal_frame_sink *sink, void *context);
void cal_writer_free(struct cal_writer *writer);
CAL_DEFINE_AUTO(cal_writer)

// At most CAL_MAX_ROWS samples.
CAL_CHECKED struct cal_error *cal_writer_add(struct cal_writer *writer, struct cal_batch *batch);

// Ends the frame, so that all so far can be read.
CAL_CHECKED struct cal_error *cal_writer_flush(struct cal_writer *writer);
CAL_CHECKED struct cal_error *cal_writer_finish(struct cal_writer *writer);

// Stands between a producer of samples and its writer, and passes on some of them, in tables of its own.
struct cal_stage {
	void *context;
	const struct cal_tables *(*open)(void *context, const struct cal_tables *source);
	struct cal_error *(*pass)(void *context, struct cal_batch *batch); // in place
	struct cal_error *(*settle)(void *context, bool is_last);	   // before each flush
};

enum cal_record_type {
	CAL_PART_RECORD,    // a part begins, with empty tables
	CAL_ROWS_RECORD,    // rows were added to a table
	CAL_SAMPLES_RECORD, // a batch
	CAL_END_RECORD,	    // the part is whole
	CAL_PAUSE,	    // not in the stream: the next call will wait for a writer
};

struct cal_record {
	enum cal_record_type type;
	enum cal_table table;
	uint64_t first_id;	// the new rows go from here to the table's end
	struct cal_batch batch; // the caller may change it
};

struct cal_reader;

// "-" is standard input. *out is set only on success.
CAL_CHECKED struct cal_error *cal_reader_open(const char *path, struct cal_reader **out);
void cal_reader_free(struct cal_reader *reader);
CAL_DEFINE_AUTO(cal_reader)

// *out is borrowed until the next call, and NULL at the end of the input. Every id in it has been checked.
// After a CAL_ERROR_DAMAGE the part is over, its tables still stand, and the next call goes on at the next part.
CAL_CHECKED struct cal_error *cal_reader_next(struct cal_reader *reader, struct cal_record **out);

// The current part's, until the next CAL_PART_RECORD.
const struct cal_tables *cal_reader_tables(const struct cal_reader *reader);

// How many bytes of the input have been read.
uint64_t cal_reader_position(const struct cal_reader *reader);
