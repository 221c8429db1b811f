// The view of totals: a row for each event, and for each ratio of them.
#include "views.h"

#include "groups.h"
#include "statistics.h"

// A row's subject: a metric, or a formula whose numerator that is.
struct item {
	size_t metric;
	const struct cal_report_formula *formula; // or NULL
};

static double slot_value(const struct cal_metrics *metrics, const uint64_t *slots, size_t metric, enum cal_side side)
{
	uint64_t value = slots[cal_slot(metrics, metric, side)];
	return value == UINT64_MAX || metrics->items[metric].coverages[side] == 0 ? NAN : (double)value;
}

// In a comparison, a total is per run.
static double value_of(const struct cal_metrics *metrics, const uint64_t *slots, struct item item, enum cal_side side,
		       bool is_per_run)
{
	double value = slot_value(metrics, slots, item.metric, side);
	value /= is_per_run ? metrics->items[item.metric].run_counts[side] : 1;
	if (!item.formula)
		return value;
	return cal_formula_value(
		item.formula, value,
		value_of(metrics, slots, (struct item){ item.formula->denominator, NULL }, side, is_per_run));
}

static void put_spread(const struct cal_analysis *analysis, struct item item, bool is_of_runs,
		       struct cal_view_table *table)
{
	const struct cal_metrics *metrics = &analysis->task_metrics;
	CAL_SCOPED(cal_map) seen = { 0 };
	CAL_AUTO_ARRAY CAL_ARRAY(double) values = { 0 };
	const struct cal_numbers *measures = &analysis->profile->sides[CAL_CURRENT].ids[CAL_MEASURES];
	for (size_t i = 0; i < measures->count && is_of_runs; i++) {
		const struct cal_measure *measure = cal_measure_at(analysis->tables, measures->items[i]);
		if (measure->metric != metrics->items[item.metric].id || cal_map_get(&seen, measure->run))
			continue;
		cal_map_set(&seen, measure->run, true);
		double value = value_of(metrics, cal_run_slots(analysis, measure->run), item, CAL_CURRENT, false);
		if (!isnan(value))
			cal_array_push(&values, value);
	}
	cal_table_put_id(table, values.count);
	cal_put_spread(values.items, values.count, table);
}

static void put_item(const struct cal_analysis *analysis, const uint64_t *slots, struct item item, bool is_of_runs,
		     struct cal_view_table *table)
{
	const struct cal_metrics *metrics = &analysis->task_metrics;
	const struct cal_report_metric *metric = &metrics->items[item.metric];
	const struct cal_metric *row = cal_metric_at(analysis->tables, metric->id);
	const struct cal_report_metric *other = item.formula ? &metrics->items[item.formula->denominator] : metric;
	bool is_scaled = row->nature == CAL_SCALED || cal_metric_at(analysis->tables, other->id)->nature == CAL_SCALED;
	double coverage = fmin(metric->coverages[CAL_CURRENT], other->coverages[CAL_CURRENT]);
	cal_array_push(&table->marks, (struct cal_row_marks){ .is_of_time = metric->is_time && !item.formula });

	double value = value_of(metrics, slots, item, CAL_CURRENT, cal_is_comparison(analysis));
	cal_table_put_text(table, item.formula ? item.formula->name : metric->name);
	cal_table_put_number(table, value);
	if (cal_is_comparison(analysis)) {
		double base = value_of(metrics, slots, item, CAL_BASELINE, true);
		cal_table_put_number(table, base);
		cal_table_put_number(table, value - base);
		cal_table_put_number(table, 100 * (value - base) / base);
	}
	cal_table_put_text(table, item.formula ? "ratio" : cal_string(analysis->tables, row->unit));
	cal_table_put_text(table, cal_privilege_names[row->privilege]);
	cal_table_put_text(table, is_scaled && coverage == 0 ? "never ran"
							     : cal_nature_names[is_scaled ? CAL_SCALED : row->nature]);
	cal_table_put_number(table, is_scaled ? 100 * coverage : NAN);
	put_spread(analysis, item, is_of_runs, table);
}

static void add_columns(const struct cal_analysis *analysis, struct cal_view_table *table)
{
	static const struct cal_column first[] = {
		{ "event", CAL_NAME_COLUMN, .meaning = "the event, or a ratio of two" },
		{ "value", CAL_NUMBER_COLUMN, .meaning = "its total; in a comparison, per run" },
		{ 0 },
	};
	static const struct cal_column compared[] = {
		{ "base_value", CAL_NUMBER_COLUMN, .title = "base", .meaning = "the baseline's" },
		{ "delta_value", CAL_NUMBER_COLUMN, .title = "change", .is_change = true, .meaning = "the difference" },
		{ "delta_percent", CAL_PERCENT_COLUMN, .title = "change", .is_change = true,
		  .meaning = "the same, as a share of the baseline's" },
		{ 0 },
	};
	static const struct cal_column last[] = {
		{ "unit", CAL_TEXT_COLUMN, CAL_FOR_PROGRAMS, .meaning = "ns, events or ratio" },
		{ "privilege", CAL_TEXT_COLUMN, CAL_USEFUL, .title = "code", .meaning = "in which code it counts" },
		{ "nature", CAL_TEXT_COLUMN,
		  .meaning = "measured all the time, scaled up from part of it, or sampled" },
		{ "coverage_percent", CAL_PERCENT_COLUMN, .title = "coverage",
		  .meaning = "the share of the time that a scaled event had a counter" },
		{ "runs", CAL_ID_COLUMN, CAL_FOR_PROGRAMS, .meaning = "how many have it" },
		{ 0 },
	};
	cal_table_add_columns(table, first);
	if (cal_is_comparison(analysis))
		cal_table_add_columns(table, compared);
	cal_table_add_columns(table, last);
	cal_table_add_columns(table, cal_spread_columns);
}

struct cal_error *cal_build_counters(struct cal_analysis *analysis, const struct cal_cut *cut,
				     struct cal_view_table *table)
{
	const struct cal_metrics *metrics = &analysis->task_metrics;
	CAL_AUTO_ARRAY CAL_ARRAY(struct item) items = { 0 };
	for (size_t i = 0; i < metrics->count; i++) {
		const struct cal_metric *row = cal_metric_at(analysis->tables, metrics->items[i].id);
		if (cal_event_of_metric(analysis->tables, row) == row->name)
			cal_array_push(&items, (struct item){ i, NULL });
	}
	if (table->is_brief && items.count < 2)
		return NULL;
	cal_array_each(formula, &metrics->formulas)
		cal_array_push(&items, (struct item){ formula->numerator, formula });
	items.count = CAL_MIN(items.count, cut->top ?: SIZE_MAX);

	CAL_SCOPED(cal_groups) groups;
	cal_groups_init(&groups, analysis, cal_requested_grouping(analysis->settings));
	cal_groups_add_columns(&groups, table);
	add_columns(analysis, table);
	CAL_AUTO_FREE uint64_t *slots = cal_allocate(groups.threads.count * metrics->slot_count + 1, sizeof(*slots));
	for (size_t thread = 1; thread < groups.of_thread.count; thread++)
		cal_slots_add(slots + groups.of_thread.items[thread] * metrics->slot_count,
			      analysis->thread_slots.items + thread * metrics->slot_count, metrics->slot_count);
	for (size_t group = 1; group < groups.threads.count; group++) {
		cal_array_each(item, &items) {
			cal_groups_put_cells(analysis, &groups, group, table);
			put_item(analysis, slots + group * metrics->slot_count, *item,
				 groups.grouping == CAL_ALL_TOGETHER, table);
		}
	}
	if (table->is_brief && analysis->runs[CAL_CURRENT].count > 1 && !cal_is_comparison(analysis))
		table->footnote = "The value is that of all runs together; the mean and the spread are of single runs.";
	return NULL;
}
