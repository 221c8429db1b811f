#include "journal.h"

void cal_journal_init(struct cal_journal *journal, const struct cal_stage *stage, cal_frame_sink *sink, void *context)
{
	*journal = (struct cal_journal){ .tables = cal_tables_new(), .stage = stage };
	journal->writer =
		cal_writer_new(stage ? stage->open(stage->context, journal->tables) : journal->tables, sink, context);
}

void cal_journal_release(struct cal_journal *journal)
{
	cal_array_each(batcher, &journal->batchers)
		cal_batcher_release(batcher);
	free(journal->batchers.items);
	cal_writer_free(journal->writer);
	cal_tables_free(journal->tables);
	cal_error_free(journal->error);
}

struct cal_metric_name cal_metric_of_event(const struct cal_event *event, enum cal_nature nature)
{
	return (struct cal_metric_name){
		.name = event->is_clock ? CAL_CPU_TIME : event->name,
		.unit = event->is_clock ? CAL_NANOSECONDS : "events",
		.nature = nature,
		.level = event->level,
	};
}

void cal_journal_add_metric(struct cal_journal *journal, struct cal_batch *shape, struct cal_metric_name name,
			    struct cal_measure measure)
{
	static const enum cal_privilege privileges[CAL_ALL_CODE + 1] = {
		[CAL_USER_CODE] = CAL_USER_LEVEL, [CAL_KERNEL_CODE] = CAL_KERNEL_LEVEL
	};
	struct cal_metric metric = { .nature = name.nature,
				     .privilege = privileges[name.level],
				     .combine = name.combine };
	metric.name = cal_string_id(journal->tables, name.name);
	metric.unit = cal_string_id(journal->tables, name.unit);
	metric.variant = cal_string_id(journal->tables, name.variant ?: "");
	measure.run = journal->run;
	measure.metric = shape->metrics[shape->metric_count++].id = cal_metric_id(journal->tables, metric);
	cal_measure_id(journal->tables, measure);
}

void cal_journal_add_label(struct cal_journal *journal, struct cal_batch *shape, const char *name,
			   enum cal_label_type type)
{
	shape->labels[shape->label_count++].id =
		cal_label_id(journal->tables, (struct cal_label){ cal_string_id(journal->tables, name), type });
}

uint64_t cal_journal_open(struct cal_journal *journal, const struct cal_batch *shape)
{
	cal_array_push(&journal->batchers, (struct cal_batcher){ .batch = *shape });
	return journal->batchers.count;
}

static void write_batch(struct cal_journal *journal, struct cal_batcher *batcher)
{
	journal->sealed_processes = cal_count(journal->tables, CAL_PROCESSES);
	struct cal_batch batch = batcher->batch;
	batcher->batch.count = 0;
	if (journal->stage && !journal->error)
		journal->error = journal->stage->pass(journal->stage->context, &batch);
	if (!journal->error)
		journal->error = cal_writer_add(journal->writer, &batch);
}

void cal_journal_add(struct cal_journal *journal, uint64_t series, uint64_t thread, uint64_t stack, uint64_t time_ns,
		     const uint64_t *values)
{
	struct cal_batcher *batcher = &journal->batchers.items[series - 1];
	if (cal_batcher_add(batcher, thread, stack, cal_journal_time(journal, time_ns), values))
		write_batch(journal, batcher);
}

void cal_journal_note(struct cal_journal *journal, enum cal_note_kind kind, const char *format, ...)
{
	CAL_AUTO_FREE char *text = CAL_FORMAT_ARGUMENTS(format);
	cal_note_id(journal->tables, (struct cal_note){ journal->run, kind, cal_string_id(journal->tables, text) });
}

uint64_t cal_journal_unattributed(struct cal_journal *journal)
{
	uint64_t process = cal_process_id(journal->tables,
					  (struct cal_process){ .run = journal->run, .origin = CAL_UNATTRIBUTED });
	return cal_thread_id(journal->tables, (struct cal_thread){ .process = process });
}

void cal_journal_write(struct cal_journal *journal)
{
	cal_array_each(batcher, &journal->batchers)
		if (batcher->batch.count)
			write_batch(journal, batcher);
}

void cal_journal_end_frame(struct cal_journal *journal, bool is_last)
{
	cal_journal_write(journal);
	journal->sealed_processes = cal_count(journal->tables, CAL_PROCESSES);
	const struct cal_stage *stage = journal->stage;
	if (stage && !journal->error)
		journal->error = stage->settle(stage->context, is_last);
	if (!journal->error)
		journal->error = is_last ? cal_writer_finish(journal->writer) : cal_writer_flush(journal->writer);
}
