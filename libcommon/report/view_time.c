// The views of things in their order: each sample, and the counters by interval.
#include "views.h"

#include "code_view.h"
#include "statistics.h"

#define TIME_COLUMN(text)                                                      \
	{                                                                      \
		"time_ns", CAL_TIME_COLUMN, .title = "time", .meaning = (text) \
	}

struct moment {
	uint64_t run;
	uint64_t time_ns;
	uint64_t sum;
};

struct sequence {
	struct cal_analysis *analysis;
	CAL_ARRAY(struct moment) moments;
	struct cal_metrics metrics; // of intervals
	struct cal_numbers rows;
};

static void sequence_release(struct sequence *sequence)
{
	free(sequence->moments.items);
	free(sequence->rows.items);
	cal_metrics_release(&sequence->metrics);
}

static int compare_moments(const void *left_item, const void *right_item)
{
	const struct moment *left = left_item;
	const struct moment *right = right_item;
	return CAL_COMPARE(left->run, right->run) ?: CAL_COMPARE(left->time_ns, right->time_ns) ?: CAL_COMPARE(left->sum, right->sum);
}

// The timed sums that have a stack; or with `series`, those that have some of it.
static struct cal_error *list_moments(struct sequence *sequence, const struct cal_series *series,
				      const struct cal_view_table *table)
{
	const struct cal_profile *profile = sequence->analysis->profile;
	if (cal_is_comparison(sequence->analysis))
		return table->is_brief ? NULL : cal_fail_usage("the view '%s' takes no baseline", table->name);
	for (size_t sum = 0; sum < profile->sums.count; sum++) {
		struct moment moment = { cal_run_of_thread(profile->tables, profile->sums.items[sum].thread),
					 cal_sum_time(profile, sum), sum };
		if (moment.time_ns != CAL_NO_TIME &&
		    (series ? cal_series_value(series, sum) : profile->sums.items[sum].stack))
			cal_array_push(&sequence->moments, moment);
	}
	cal_array_sort(&sequence->moments, compare_moments);
	return NULL;
}

// Each row joins up to `stride` moments of one run, and its key is the last.
static struct cal_error *tabulate(struct sequence *sequence, const struct cal_metrics *metrics, size_t stride,
				  struct cal_tabulation how, struct cal_view_table *table)
{
	CAL_SCOPED(cal_tally) tally;
	cal_tally_init(&tally, metrics, false);
	const struct moment *moments = sequence->moments.items;
	size_t first = 0;
	while (first < sequence->moments.count && (!how.cut.top || sequence->rows.count < how.cut.top)) {
		size_t end = first + 1;
		while (end < CAL_MIN(first + stride, sequence->moments.count) && moments[end].run == moments[first].run)
			end++;
		uint64_t row = cal_tally_row(&tally, (struct cal_tally_key){ .item = end - 1 });
		cal_array_push(&sequence->rows, row);
		for (; first < end; first++)
			cal_metrics_add_sum(metrics, moments[first].sum, cal_tally_own(&tally, row));
	}
	if (first < sequence->moments.count)
		table->footnote =
			cal_table_keep(table, "%s later rows; --view %s shows all",
				       cal_text_count((int64_t)(sequence->moments.count - first)).text, table->name);
	how.rows = &sequence->rows;
	how.has_no_shares = true;
	how.context = sequence;
	return cal_tally_tabulate(sequence->analysis, &tally, &how, table);
}

static const struct cal_column run_column = { "run", CAL_UUID_COLUMN, CAL_USEFUL,
					      .meaning = "the run's UUID, if there are several" };

static void put_run(const struct cal_analysis *analysis, uint64_t run, struct cal_view_table *table)
{
	struct cal_bytes uuid = cal_string_bytes(analysis->tables, cal_run_at(analysis->tables, run)->uuid);
	cal_table_put_text(table, analysis->runs[CAL_CURRENT].count > 1 ? cal_text_uuid(uuid).text : "");
}

static void put_sample(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct sequence *sequence = context;
	const struct cal_analysis *analysis = sequence->analysis;
	const struct cal_tables *tables = analysis->tables;
	struct moment moment = sequence->moments.items[key.item];
	struct cal_sum sum = analysis->profile->sums.items[moment.sum];
	uint64_t origin = 0;
	cal_sum_label(analysis->profile, moment.sum, cal_find_label(tables, CAL_ORIGIN_LABEL, CAL_NUMBER_LABEL),
		      &origin);
	uint64_t location = cal_stack_at(tables, sum.stack)->location;
	const struct cal_frame *place = cal_frame_at(tables, cal_naming_frame(&analysis->naming, location));
	const struct cal_function *function =
		cal_function_at(tables, cal_frame_at(tables, cal_charged_frame(analysis, location))->function);
	cal_table_put_number(table, (double)moment.time_ns);
	cal_table_put_id(table, cal_thread_at(tables, sum.thread)->tid);
	cal_table_put_id(table, origin);
	cal_table_put_text(table, cal_string(tables, function->name));
	cal_table_put_text(table, cal_module_name(tables, function->module));
	cal_table_put_text(table, cal_string(tables, place->file));
	cal_table_put_id(table, place->line);
	put_run(analysis, moment.run, table);
}

struct cal_error *cal_build_trace(struct cal_analysis *analysis, const struct cal_cut *cut,
				  struct cal_view_table *table)
{
	const struct cal_column columns[] = {
		TIME_COLUMN("when the sample was taken, from the start of its run"),
		{ "tid", CAL_ID_COLUMN, .meaning = "the thread id" },
		{ "origin", CAL_ID_COLUMN, .meaning = "1 to 8 for a trigger" },
		CAL_FUNCTION_COLUMN,
		CAL_MODULE_COLUMN(CAL_DETAIL),
		{ "file", CAL_FILE_COLUMN, CAL_USEFUL, .title = "source", .meaning = "the code's source" },
		{ "line", CAL_LINE_COLUMN, CAL_USEFUL, .meaning = "its line" },
		run_column,
		{ 0 },
	};
	CAL_SCOPED(sequence) sequence = { .analysis = analysis };
	CAL_TRY(list_moments(&sequence, NULL, table));
	cal_table_add_columns(table, columns);
	return tabulate(&sequence, &analysis->code_metrics, 1,
			(struct cal_tabulation){ .cut = *cut, .put_keys = put_sample }, table);
}

// Sets *length to the place of the intervals' own length among the metrics.
static struct cal_error *list_intervals(struct sequence *sequence, size_t *length, struct cal_view_table *table)
{
	const struct cal_analysis *analysis = sequence->analysis;
	cal_metrics_apart(analysis->profile, analysis->side_count, CAL_INTERVAL_VARIANT, &sequence->metrics);
	if (cal_metrics_find(&sequence->metrics, analysis->tables, CAL_INTERVAL_TIME, length) &&
	    sequence->metrics.items[*length].series[CAL_CURRENT])
		CAL_TRY(list_moments(sequence, sequence->metrics.items[*length].series[CAL_CURRENT], table));
	if (!sequence->moments.count)
		table->footnote = "There are no intervals; the measurement cpu and --interval read them, for all "
				  "threads together.";
	return NULL;
}

static void put_interval(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct sequence *sequence = context;
	cal_table_put_number(table, (double)sequence->moments.items[key.item].time_ns);
	put_run(sequence->analysis, sequence->moments.items[key.item].run, table);
}

// An overview covers the whole time, in longer steps.
struct cal_error *cal_build_timeline(struct cal_analysis *analysis, const struct cal_cut *cut,
				     struct cal_view_table *table)
{
	const struct cal_column columns[] = { TIME_COLUMN("when the interval ended, from the start of its run"),
					      run_column,
					      { 0 } };
	CAL_SCOPED(sequence) sequence = { .analysis = analysis };
	size_t length = 0;
	CAL_TRY(list_intervals(&sequence, &length, table));
	cal_table_add_columns(table, columns);
	size_t stride = table->is_brief && cut->top ? (sequence.moments.count + cut->top - 1) / cut->top : 1;
	return tabulate(&sequence, &sequence.metrics, stride,
			(struct cal_tabulation){ .cut = *cut, .put_keys = put_interval }, table);
}

// A run's last interval is cut short, and too noisy to count if it is under half of the one before.
static void put_rate(const struct sequence *sequence, const struct cal_report_formula *ratio, size_t length,
		     struct cal_view_table *table)
{
	const struct cal_report_metric *metrics = sequence->metrics.items;
	CAL_AUTO_ARRAY CAL_ARRAY(double) values = { 0 };
	uint64_t last_ns = 0;
	cal_array_each(moment, &sequence->moments) {
		uint64_t length_ns = cal_series_value(metrics[length].series[CAL_CURRENT], moment->sum);
		double value = cal_formula_value(
			ratio, (double)cal_series_value(metrics[ratio->numerator].series[CAL_CURRENT], moment->sum),
			(double)cal_series_value(metrics[ratio->denominator].series[CAL_CURRENT], moment->sum));
		if (!isnan(value) && 2 * length_ns >= last_ns)
			cal_array_push(&values, value);
		last_ns = length_ns;
	}
	cal_array_push(&table->marks, (struct cal_row_marks){ .is_of_time = ratio->denominator == length &&
									    metrics[ratio->numerator].is_time });
	cal_table_put_text(table, ratio->name);
	cal_table_put_id(table, values.count);
	cal_put_spread(values.items, values.count, table);
}

struct cal_error *cal_build_rates(struct cal_analysis *analysis, const struct cal_cut *cut,
				  struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "event", CAL_NAME_COLUMN, .meaning = "the event, per second; or a ratio of two" },
		{ "intervals", CAL_ID_COLUMN, CAL_DETAIL, .meaning = "how many have it" },
		{ 0 },
	};
	(void)cut;
	CAL_SCOPED(sequence) sequence = { .analysis = analysis };
	size_t length = 0;
	CAL_TRY(list_intervals(&sequence, &length, table));
	cal_table_add_columns(table, columns);
	cal_table_add_columns(table, cal_spread_columns);
	if (sequence.moments.count < (table->is_brief ? 3 : 1))
		return NULL;
	for (size_t i = 0; i < sequence.metrics.count; i++)
		if (i != length)
			put_rate(&sequence,
				 &(struct cal_report_formula){ sequence.metrics.items[i].name, i, length, 1e9 }, length,
				 table);
	cal_array_each(formula, &sequence.metrics.formulas)
		put_rate(&sequence, formula, length, table);
	return NULL;
}
