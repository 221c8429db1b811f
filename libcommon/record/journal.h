// One run on its way into a stream: its tables, and its samples in batches. One thread at a time.
#pragma once

#include "cal/batcher.h"
#include "cal/measurement.h"
#include "cal/stream.h"

struct cal_journal {
	struct cal_tables *tables;
	uint64_t run;		   // set by the caller
	uint64_t start_ns;	   // likewise: on the records' clock
	uint64_t sealed_processes; // the rows up to this id have been written

	const struct cal_stage *stage; // or NULL
	struct cal_writer *writer;
	struct cal_error *error; // the first that writing has met
	CAL_ARRAY(struct cal_batcher) batchers;
};

void cal_journal_init(struct cal_journal *journal, const struct cal_stage *stage, cal_frame_sink *sink, void *context);
void cal_journal_release(struct cal_journal *journal);

static inline uint64_t cal_journal_time(const struct cal_journal *journal, uint64_t time_ns)
{
	return time_ns - CAL_MIN(time_ns, journal->start_ns);
}

// A metric, with texts in place of ids.
struct cal_metric_name {
	const char *name;
	const char *unit;
	const char *variant; // or NULL
	enum cal_nature nature;
	enum cal_level level;
	enum cal_combine combine;
};

// The name, unit and level of the metric that an event counts.
struct cal_metric_name cal_metric_of_event(const struct cal_event *event, enum cal_nature nature);

// Adds a column to a shape. The run then counts as having collected the metric, and its first is its main one.
void cal_journal_add_metric(struct cal_journal *journal, struct cal_batch *shape, struct cal_metric_name name,
			    struct cal_measure measure);
void cal_journal_add_label(struct cal_journal *journal, struct cal_batch *shape, const char *name,
			   enum cal_label_type type);

// Starts a series of batches, and returns its number, which is not 0.
uint64_t cal_journal_open(struct cal_journal *journal, const struct cal_batch *shape);
// `values` has one for each of the shape's metrics, then one for each label.
void cal_journal_add(struct cal_journal *journal, uint64_t series, uint64_t thread, uint64_t stack, uint64_t time_ns,
		     const uint64_t *values);
void cal_journal_note(struct cal_journal *journal, enum cal_note_kind kind, const char *format, ...) CAL_PRINTF(3);

// The thread that stands for what no thread accounts for.
uint64_t cal_journal_unattributed(struct cal_journal *journal);

// Writes the samples so far.
void cal_journal_write(struct cal_journal *journal);
void cal_journal_end_frame(struct cal_journal *journal, bool is_last);
