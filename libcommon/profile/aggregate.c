// Runs, processes and threads are summed away while reading. Stacks are cut down afterwards, when the names are known,
// and only what the sums still refer to is written.
#include "sums.h"

#include "cal/batcher.h"
#include "cal/file.h"
#include "import.h"

#define USUAL_KEYS \
	(CAL_KEY_EXECUTABLE | CAL_KEY_THREAD | CAL_KEY_STACK | CAL_KEY_LOCATION | CAL_KEY_FUNCTION | CAL_KEY_MODULE)

// A function's parts lie at different addresses, so the location keeps the part's.
static uint64_t fold_location(const struct cal_profile *profile, uint64_t id, uint64_t kept_keys)
{
	struct cal_tables *tables = profile->tables;
	struct cal_location location = *cal_location_at(tables, id);
	if (kept_keys & CAL_KEY_LOCATION || (kept_keys & CAL_KEY_FUNCTION && location.extent != CAL_ONE_ADDRESS))
		return id;
	uint64_t frame = kept_keys & CAL_KEY_FUNCTION ? cal_symbolizer_frame(profile->symbolizer, id) : 0;
	uint64_t function = cal_frame_at(tables, cal_outermost_frame(tables, frame))->function;
	const struct cal_function *row = cal_function_at(tables, function);
	if (!function || (!row->size && !strcmp(cal_string(tables, row->name), CAL_UNKNOWN_NAME)))
		return cal_location_id(tables, (struct cal_location){ location.module, 0, CAL_WHOLE_MODULE });
	uint64_t address = row->size ? row->address : location.address;
	uint64_t folded =
		cal_location_id(tables, (struct cal_location){ location.module, address, CAL_WHOLE_FUNCTION });
	cal_symbol_id(tables,
		      (struct cal_symbol){ folded, cal_frame_id(tables, (struct cal_frame){ .function = function }) });
	return folded;
}

// Samples with no stack are measured totals, and must stay apart from the rest.
static uint64_t fold_stack(const struct cal_profile *profile, uint64_t stack, uint64_t kept_keys)
{
	if (!stack || kept_keys & CAL_KEY_STACK)
		return stack;
	uint64_t location = cal_stack_at(profile->tables, stack)->location;
	location = kept_keys & CAL_KEY_MODULE ? fold_location(profile, location, kept_keys) : 0;
	return cal_stack_id(profile->tables, (struct cal_stack){ 0, location });
}

typedef struct cal_error *batch_handler(void *context, struct cal_batch *batch);

// Rows have the metrics in which they are not zero, and those with the same metrics and labels share batches.
struct shapes {
	struct cal_strings columns; // the ids of the metrics, a 0, and those of the labels
	CAL_ARRAY(struct cal_batcher) batchers;
	batch_handler *handler;
	void *context;
};

static void shapes_release(struct shapes *shapes)
{
	cal_strings_release(&shapes->columns);
	cal_array_each(batcher, &shapes->batchers)
		cal_batcher_release(batcher);
	free(shapes->batchers.items);
}

static struct cal_error *flush(const struct shapes *shapes, struct cal_batcher *batcher)
{
	struct cal_batch batch = batcher->batch;
	batcher->batch.count = 0;
	return batch.count ? shapes->handler(shapes->context, &batch) : NULL;
}

static struct cal_error *add_row(struct shapes *shapes, const struct cal_profile *profile, size_t sum,
				 const uint64_t *metrics, const uint64_t *values, size_t count)
{
	const struct cal_tag *tag = NULL;
	size_t label_count = cal_sum_tag(profile, sum, &tag);
	uint64_t ids[CAL_MAX_BATCH_COLUMNS];
	uint64_t cells[CAL_MAX_BATCH_COLUMNS];
	memcpy(ids, metrics, count * sizeof(*ids));
	memcpy(cells, values, count * sizeof(*cells));
	ids[count] = 0;
	for (size_t i = 0; i < label_count; i++) {
		ids[count + 1 + i] = tag->labels[i].id;
		cells[count + i] = tag->labels[i].value;
	}
	uint64_t shape = cal_strings_intern(&shapes->columns, ids, (count + 1 + label_count) * sizeof(*ids));
	struct cal_batcher *batcher = &cal_array_at(&shapes->batchers, shape);
	batcher->batch.metric_count = count;
	batcher->batch.label_count = label_count;
	for (size_t i = 0; i < count; i++)
		batcher->batch.metrics[i].id = metrics[i];
	for (size_t i = 0; i < label_count; i++)
		batcher->batch.labels[i].id = tag->labels[i].id;
	return cal_batcher_add(batcher, profile->sums.items[sum].thread, profile->sums.items[sum].stack, 0, cells)
		       ? flush(shapes, batcher)
		       : NULL;
}

static struct cal_error *each_batch(const struct cal_profile *profile, batch_handler *handler, void *context)
{
	CAL_SCOPED(shapes) shapes = { .handler = handler, .context = context };
	const struct cal_series *reached = cal_find_exact_series(profile, CAL_REACHED, CAL_CURRENT);
	for (size_t sum = 0; sum < profile->sums.count; sum++) {
		uint64_t metrics[CAL_MAX_SERIES];
		uint64_t values[CAL_MAX_SERIES];
		size_t count = 0;
		cal_array_each(series, &profile->series) {
			metrics[count] = series->metric;
			values[count] = cal_series_value(series, sum);
			bool is_measured = cal_is_total(cal_metric_at(profile->tables, series->metric));
			count += values[count] || (is_measured && !profile->sums.items[sum].stack);
		}
		if (!count && reached && profile->sums.items[sum].stack) { // a function that never ran
			metrics[0] = reached->metric;
			values[count++] = 0;
		}
		for (size_t first = 0; first < count; first += CAL_MAX_METRICS)
			CAL_TRY(add_row(&shapes, profile, sum, metrics + first, values + first,
					CAL_MIN(count - first, CAL_MAX_METRICS)));
	}
	cal_array_each(batcher, &shapes.batchers)
		CAL_TRY(flush(&shapes, batcher));
	return NULL;
}

struct folding {
	struct cal_profile *from;
	struct cal_profile *to;
	uint64_t kept_keys;
	struct cal_import import;
};

static struct cal_error *fold_batch(void *context, struct cal_batch *batch)
{
	struct folding *folding = context;
	for (size_t row = 0; row < batch->count; row++) {
		uint64_t stack = fold_stack(folding->from, batch->stacks[row], folding->kept_keys);
		batch->stacks[row] = cal_import_row(&folding->import, CAL_STACKS, stack);
		batch->threads[row] = cal_import_row(&folding->import, CAL_THREADS, batch->threads[row]);
	}
	for (size_t i = 0; i < batch->metric_count; i++)
		batch->metrics[i].id = cal_import_row(&folding->import, CAL_METRICS, batch->metrics[i].id);
	size_t kept = 0;
	for (size_t i = 0; i < batch->label_count; i++) {
		struct cal_batch_column label = batch->labels[i];
		enum cal_table table = cal_label_table(cal_label_at(folding->from->tables, label.id));
		if (table == CAL_LOCATIONS && !(folding->kept_keys & CAL_KEY_LOCATION))
			continue;
		cal_import_column(&folding->import, table, label.cells, batch->count);
		batch->labels[kept++] =
			(struct cal_batch_column){ cal_import_row(&folding->import, CAL_LABELS, label.id),
						   label.cells };
	}
	batch->label_count = kept;
	return cal_profile_add(folding->to, batch, CAL_CURRENT);
}

static struct cal_error *fold(struct cal_profile *from, uint64_t kept_keys, struct cal_profile *to)
{
	struct folding folding = { .from = from, .to = to, .kept_keys = kept_keys };
	cal_import_begin(&folding.import, from->tables, to->tables);
	for (uint64_t run = 1; run <= cal_count(from->tables, CAL_RUNS); run++)
		cal_import_row(&folding.import, CAL_RUNS, run);
	struct cal_error *error = each_batch(from, fold_batch, &folding);
	for (enum cal_table table = CAL_FIRST_ANNOTATION; table < CAL_TABLE_COUNT; table++)
		if (table != CAL_CODE || kept_keys & CAL_KEY_LOCATION)
			cal_import_annotations(&folding.import, table);
	cal_import_release(&folding.import);
	return error;
}

static struct cal_error *write_batch(void *writer, struct cal_batch *batch)
{
	return cal_writer_add(writer, batch);
}

struct cal_error *cal_aggregate(struct cal_inputs *inputs, uint64_t kept_keys,
				const struct cal_symbol_settings *symbols)
{
	inputs->needed_keys = kept_keys;
	inputs->needed_by = "--by";
	kept_keys = kept_keys ?: USUAL_KEYS;
	inputs->dropped_keys = CAL_ALL_KEYS & ~kept_keys;
	CAL_AUTO(cal_output) output = NULL;
	CAL_TRY(cal_output_open(inputs->output_path, CAL_OUTPUT_STREAM, &output));

	bool needs_names = kept_keys & CAL_KEY_FUNCTION && !(kept_keys & CAL_KEY_LOCATION);
	CAL_AUTO(cal_profile) profile = cal_profile_new(needs_names ? symbols : NULL, inputs->console);
	profile->kept_times = CAL_NO_TIMES;
	CAL_TRY(cal_profile_read(profile, inputs, CAL_CURRENT));
	cal_filter_report_unmatched(inputs->filter, inputs->console);
	if (!(kept_keys & CAL_KEY_STACK)) {
		CAL_AUTO(cal_profile) detailed = profile;
		profile = cal_profile_new(NULL, inputs->console);
		CAL_TRY(fold(detailed, kept_keys, profile));
	}

	CAL_AUTO(cal_writer) writer = cal_writer_new(profile->tables, cal_write_to_output, output);
	CAL_TRY(each_batch(profile, write_batch, writer));
	CAL_TRY(cal_writer_finish(writer));
	return cal_output_finish_saved(output, inputs->console);
}
