// Merging and symbolizing: both pass every sample on.
#include "cal/profile.h"

#include "cal/file.h"
#include "load.h"
#include "symbolizer.h"

struct copying {
	struct cal_tables *tables;
	struct cal_writer *writer;
	struct cal_symbolizer *symbolizer; // or NULL
	struct cal_numbers weights;	   // by location
};

static void copying_release(struct copying *copying)
{
	cal_symbolizer_free(copying->symbolizer);
	cal_writer_free(copying->writer);
	cal_tables_free(copying->tables);
	free(copying->weights.items);
}

// A batch weighs by its count of samples, which has the same scale whatever they measure.
static void weigh(struct copying *copying, const struct cal_batch *batch)
{
	const uint64_t *counts = batch->metrics[0].cells;
	for (size_t i = 0; i < batch->metric_count; i++)
		if (cal_counts_samples(copying->tables, batch->metrics[i].id))
			counts = batch->metrics[i].cells;
	cal_array_extend(&copying->weights, cal_count(copying->tables, CAL_LOCATIONS) + 1);
	for (size_t row = 0; row < batch->count; row++)
		copying->weights.items[cal_stack_at(copying->tables, batch->stacks[row])->location] += counts[row];
}

static struct cal_error *add(void *context, struct cal_batch *batch)
{
	struct copying *copying = context;
	if (copying->symbolizer)
		weigh(copying, batch);
	return cal_writer_add(copying->writer, batch);
}

// A frame ends here only once its names are known, or the next stage would look them up as well.
static struct cal_error *pause_copying(void *context)
{
	struct copying *copying = context;
	if (!cal_count(copying->tables, CAL_RUNS) ||
	    (copying->symbolizer && !cal_symbolizer_advance(copying->symbolizer)))
		return NULL;
	return cal_writer_flush(copying->writer);
}

struct cal_error *cal_copy(struct cal_inputs *inputs, const struct cal_symbol_settings *symbols)
{
	CAL_AUTO(cal_output) output = NULL;
	CAL_TRY(cal_output_open(inputs->output_path, CAL_OUTPUT_STREAM, &output));
	CAL_SCOPED(copying) copying = { .tables = cal_tables_new() };
	copying.writer = cal_writer_new(copying.tables, cal_write_to_output, output);
	copying.symbolizer = symbols ? cal_symbolizer_new(copying.tables, symbols, inputs->console) : NULL;

	CAL_TRY(cal_load(inputs,
			 &(struct cal_load){
				 .tables = copying.tables, .context = &copying, .add = add, .pause = pause_copying }));
	cal_filter_report_unmatched(inputs->filter, inputs->console);
	if (symbols) {
		cal_symbolizer_finish(copying.symbolizer);
		cal_symbolizer_add_hot(copying.symbolizer, &copying.weights);
	}
	CAL_TRY(cal_writer_finish(copying.writer));
	return cal_output_finish_saved(output, inputs->console);
}
