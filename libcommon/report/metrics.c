#include "metrics.h"

#include <math.h>
#include <strings.h>

#include "cal/events.h"

static const struct cal_metric *row_of(const struct cal_tables *tables, const struct cal_report_metric *metric)
{
	return cal_metric_at(tables, metric->id);
}

// Whether `measured` is the whole of which `sampled` is an estimate.
static bool supersedes(const struct cal_metric *measured, const struct cal_metric *sampled)
{
	return cal_is_total(measured) && sampled->nature == CAL_SAMPLED && measured->name == sampled->name &&
	       measured->unit == sampled->unit;
}

static size_t rank_of(const char *name)
{
	static const char *const order[] = { CAL_SAMPLE_COUNT, CAL_CPU_TIME,   CAL_WALL_TIME,
					     CAL_BLOCKED_TIME, CAL_CALL_COUNT, "instructions" };
	size_t rank = 0;
	while (rank < CAL_COUNT(order) && strcmp(name, order[rank]) != 0)
		rank++;
	return rank;
}

static int compare_metrics(const void *left_item, const void *right_item, void *tables)
{
	const struct cal_report_metric *left = left_item;
	const struct cal_report_metric *right = right_item;
	size_t left_rank = rank_of(cal_string(tables, row_of(tables, left)->name));
	size_t right_rank = rank_of(cal_string(tables, row_of(tables, right)->name));
	return CAL_COMPARE(left_rank, right_rank) ?: strcmp(left->name, right->name);
}

static char *distinct_name(const struct cal_tables *tables, const struct cal_metrics *metrics,
			   const struct cal_metric *row)
{
	struct cal_metric differences = { 0 };
	cal_array_each(other, metrics) {
		const struct cal_metric *namesake = row_of(tables, other);
		if (namesake->name != row->name)
			continue;
		differences.variant |= namesake->variant != row->variant;
		differences.nature |= namesake->nature != row->nature;
		differences.privilege |= namesake->privilege != row->privilege;
		differences.unit |= namesake->unit != row->unit;
	}
	const char *parts[] = {
		differences.variant ? cal_string(tables, row->variant) : "",
		differences.nature ? cal_nature_names[row->nature] : "",
		differences.privilege ? cal_privilege_names[row->privilege] : "",
		differences.unit ? cal_string(tables, row->unit) : "",
	};
	struct cal_buffer name = { 0 };
	cal_text_append_printable(&name, cal_string(tables, row->name));
	for (size_t i = 0; i < CAL_COUNT(parts); i++) {
		cal_buffer_append(&name, ":", *parts[i] != 0);
		cal_text_append_printable(&name, parts[i]);
	}
	return cal_buffer_text(&name);
}

static bool is_named(const struct cal_tables *tables, const struct cal_metric *row, const char *name)
{
	return !strcmp(cal_string(tables, row->name), name);
}

// Whether some run has samples of an event, but no total of it. The two then stand side by side. CPU time is measured
// wherever it can be, so its samples always stand in.
static bool is_only_sampled_somewhere(const struct cal_tables *tables, const struct cal_metric *metric)
{
	CAL_SCOPED(cal_map) totalled = { 0 };
	if (is_named(tables, metric, CAL_CPU_TIME))
		return false;
	cal_each_row(measure, measure, tables, CAL_MEASURES)
		if (cal_metric_at(tables, measure->metric)->name == metric->name &&
		    cal_is_total(cal_metric_at(tables, measure->metric)))
			cal_map_set(&totalled, measure->run, true);
	cal_each_row(measure, measure, tables, CAL_MEASURES)
		if (cal_metric_at(tables, measure->metric)->name == metric->name &&
		    !cal_map_get(&totalled, measure->run))
			return true;
	return false;
}

struct purpose {
	bool is_for_tasks;
	const char *variant; // of metrics that stand apart; or NULL
};

static bool is_wanted(const struct cal_profile *profile, const struct cal_metric *row, struct purpose purpose)
{
	const struct cal_tables *tables = profile->tables;
	const char *variant = cal_string(tables, row->variant);
	if (purpose.variant)
		return !strcmp(variant, purpose.variant);
	if (cal_stands_apart(tables, row) && (!purpose.is_for_tasks || strcmp(variant, CAL_INTERVAL_VARIANT) != 0))
		return false;
	if (row->combine != CAL_SUM || is_named(tables, row, CAL_INTERVAL_TIME) ||
	    (row->nature == CAL_SCALED && row->variant))
		return false;
	if (!purpose.is_for_tasks)
		return !cal_is_total(row);
	cal_array_each(other, &profile->series)
		if (supersedes(cal_metric_at(profile->tables, other->metric), row))
			return is_only_sampled_somewhere(tables, row);
	return true;
}

bool cal_metric_stands_for(const struct cal_tables *tables, const struct cal_report_metric *metric, uint64_t id)
{
	return id == metric->id ||
	       (metric->has_stand_ins && supersedes(row_of(tables, metric), cal_metric_at(tables, id)));
}

static void count_runs(const struct cal_profile *profile, struct cal_report_metric *metric)
{
	for (size_t side = 0; side < CAL_SIDE_COUNT; side++) {
		CAL_SCOPED(cal_map) runs = { 0 };
		cal_array_each(id, &profile->sides[side].ids[CAL_MEASURES]) {
			const struct cal_measure *measure = cal_measure_at(profile->tables, *id);
			if (cal_metric_stands_for(profile->tables, metric, measure->metric))
				cal_map_set(&runs, measure->run, true);
		}
		metric->run_counts[side] = (double)runs.count;
	}
}

// Each run's first measure is its main one. Where they differ, the earliest column wins.
static size_t find_main(const struct cal_profile *profile, const struct cal_metrics *metrics)
{
	size_t main = metrics->count;
	CAL_SCOPED(cal_map) seen = { 0 };
	cal_array_each(id, &profile->sides[CAL_CURRENT].ids[CAL_MEASURES]) {
		const struct cal_measure *measure = cal_measure_at(profile->tables, *id);
		for (size_t i = 0; i < main && !cal_map_get(&seen, measure->run); i++)
			if (cal_metric_stands_for(profile->tables, &metrics->items[i], measure->metric))
				main = i;
		cal_map_set(&seen, measure->run, true);
	}
	return main < metrics->count ? main : 0;
}

static double find_coverage(const struct cal_profile *profile, const struct cal_metric *row, enum cal_side side)
{
	double enabled_ns = 0;
	double running_ns = 0;
	cal_array_each(series, &profile->series) {
		const struct cal_metric *time = cal_metric_at(profile->tables, series->metric);
		if (row->nature != CAL_SCALED || time->nature != CAL_SCALED || series->side != side ||
		    time->variant != row->name || time->privilege != row->privilege)
			continue;
		cal_array_each(value, &series->values)
			*(is_named(profile->tables, time, CAL_RUNNING_TIME) ? &running_ns : &enabled_ns) +=
				(double)*value;
	}
	return enabled_ns > 0 ? running_ns / enabled_ns : 1;
}

// A clock's time is that of all code.
static bool go_together(const struct cal_tables *tables, const struct cal_metric *numerator,
			const struct cal_metric *denominator)
{
	return numerator->variant == denominator->variant && cal_is_total(numerator) == cal_is_total(denominator) &&
	       (numerator->privilege == denominator->privilege || is_named(tables, denominator, CAL_CPU_TIME));
}

// It gains what tells its numerator from that one's namesakes.
static void add_formula(const struct cal_tables *tables, const struct cal_formula *row, size_t numerator,
			size_t denominator, struct cal_metrics *metrics)
{
	const char *column = metrics->items[numerator].name;
	struct cal_buffer name = { 0 };
	cal_text_append_printable(&name, cal_string(tables, row->name));
	cal_buffer_append_text(&name, column + strnlen(column, strlen(cal_string(tables, row->numerator))));
	cal_array_each(other, &metrics->formulas) {
		if (!strcmp(other->name, cal_buffer_text(&name))) {
			free(name.items);
			return;
		}
	}
	cal_array_push(&metrics->formulas, (struct cal_report_formula){ cal_buffer_text(&name), numerator, denominator,
									(double)row->factor });
}

static void find_formulas(const struct cal_tables *tables, struct cal_metrics *metrics)
{
	cal_each_row(formula, row, tables, CAL_FORMULAS) {
		for (size_t above = 0; above < metrics->count; above++) {
			const struct cal_metric *numerator = row_of(tables, &metrics->items[above]);
			for (size_t below = 0; below < metrics->count && numerator->name == row->numerator; below++) {
				const struct cal_metric *denominator = row_of(tables, &metrics->items[below]);
				bool has_same_runs = metrics->items[above].run_counts[CAL_CURRENT] ==
							     metrics->items[below].run_counts[CAL_CURRENT] &&
						     metrics->items[above].run_counts[CAL_BASELINE] ==
							     metrics->items[below].run_counts[CAL_BASELINE];
				if (denominator->name == row->denominator && has_same_runs &&
				    go_together(tables, numerator, denominator))
					add_formula(tables, row, above, below, metrics);
			}
		}
	}
}

static void collect(const struct cal_profile *profile, size_t side_count, struct purpose purpose,
		    struct cal_metrics *metrics)
{
	struct cal_tables *tables = profile->tables;
	cal_array_each(series, &profile->series) {
		const struct cal_metric *row = cal_metric_at(tables, series->metric);
		if (!is_wanted(profile, row, purpose))
			continue;
		size_t index = 0;
		while (index < metrics->count && metrics->items[index].id != series->metric)
			index++;
		struct cal_report_metric *metric = &cal_array_at(metrics, index);
		metric->id = series->metric;
		metric->is_time = !strcmp(cal_string(tables, row->unit), CAL_NANOSECONDS);
		metric->series[series->side] = series;

		cal_array_each(value, &series->values)
			metric->totals[series->side] += *value;
	}
	cal_array_each(metric, metrics) {
		metric->has_stand_ins = cal_is_total(row_of(tables, metric)) &&
					!is_only_sampled_somewhere(tables, row_of(tables, metric));
		metric->name = distinct_name(tables, metrics, row_of(tables, metric));
		count_runs(profile, metric);
		for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
			metric->coverages[side] = find_coverage(profile, row_of(tables, metric), side);
	}
	if (metrics->count)
		qsort_r(metrics->items, metrics->count, sizeof(*metrics->items), compare_metrics, tables);
	metrics->side_count = side_count;
	metrics->slot_count = metrics->count * side_count;
	metrics->main = find_main(profile, metrics);
	find_formulas(tables, metrics);
}

void cal_metrics_of_code(const struct cal_profile *profile, size_t side_count, struct cal_metrics *out)
{
	collect(profile, side_count, (struct purpose){ 0 }, out);
}

void cal_metrics_apart(const struct cal_profile *profile, size_t side_count, const char *variant,
		       struct cal_metrics *out)
{
	collect(profile, side_count, (struct purpose){ .variant = variant }, out);
}

void cal_metrics_of_sums(const struct cal_profile *profile, const struct cal_metrics *all,
			 const struct cal_numbers *sums, struct cal_metrics *out)
{
	*out = (struct cal_metrics){ .side_count = all->side_count };
	bool has_main = false;
	for (size_t i = 0; i < all->count; i++) {
		struct cal_report_metric metric = all->items[i];
		for (size_t side = 0; side < CAL_SIDE_COUNT; side++) {
			metric.totals[side] = 0;
			cal_array_each(sum, sums)
				metric.totals[side] +=
					metric.series[side] ? cal_series_value(metric.series[side], *sum) : 0;
		}
		if (!metric.totals[CAL_CURRENT] && !metric.totals[CAL_BASELINE])
			continue;
		if (i == all->main || (!has_main && !row_of(profile->tables, &metric)->variant)) {
			out->main = out->count;
			has_main = true;
		}
		metric.name = cal_format("%s", metric.name);
		cal_array_push(out, metric);
	}
	out->slot_count = out->count * out->side_count;
	find_formulas(profile->tables, out);
}

// What one slot has of one thread or run: the metric itself if that is there, else the samples that stand in for it.
struct reading {
	uint64_t own;
	uint64_t stand_in;
	bool has_own;
};

static uint64_t value_of(struct reading reading)
{
	return reading.has_own ? reading.own : reading.stand_in;
}

static void note(struct reading *reading, bool is_own, uint64_t value)
{
	*(is_own ? &reading->own : &reading->stand_in) += value;
	reading->has_own |= is_own;
}

static void read_threads(const struct cal_profile *profile, const struct cal_report_metric *metric, enum cal_side side,
			 struct reading *threads)
{
	cal_array_each(series, &profile->series) {
		if (series->side != side || !cal_metric_stands_for(profile->tables, metric, series->metric))
			continue;
		bool is_measured = cal_is_total(cal_metric_at(profile->tables, series->metric));
		for (size_t i = 0; i < series->values.count; i++) {
			struct cal_sum sum = profile->sums.items[i];
			if (!is_measured || (!sum.stack && sum.sides >> side & 1))
				note(&threads[sum.thread], series->metric == metric->id, series->values.items[i]);
		}
	}
}

// Returns what the totals of summed runs add up to.
static struct reading read_totals(const struct cal_profile *profile, const struct cal_report_metric *metric,
				  enum cal_side side, struct reading *runs)
{
	struct reading all = { 0 };
	cal_array_each(id, &profile->sides[side].ids[CAL_TOTALS]) {
		const struct cal_amount *total = (const void *)cal_rows_at(&profile->tables->rows[CAL_TOTALS], *id);
		if (cal_metric_stands_for(profile->tables, metric, total->metric)) {
			note(&runs[total->run], total->metric == metric->id, total->value);
			note(&all, total->metric == metric->id, total->value);
		}
	}
	return all;
}

static void fill_slot(const struct cal_profile *profile, struct cal_metrics *metrics, size_t index, enum cal_side side,
		      uint64_t *by_thread, uint64_t *by_run)
{
	const struct cal_tables *tables = profile->tables;
	struct cal_report_metric *metric = &metrics->items[index];
	size_t slot = cal_slot(metrics, index, side);
	CAL_AUTO_FREE struct reading *threads = cal_allocate(cal_count(tables, CAL_THREADS) + 1, sizeof(*threads));
	CAL_AUTO_FREE struct reading *runs = cal_allocate(cal_count(tables, CAL_RUNS) + 1, sizeof(*runs));
	read_threads(profile, metric, side, threads);
	struct reading totalled = read_totals(profile, metric, side, runs);

	struct reading summed = { 0 };
	bool stands_in = false;
	bool is_damaged = false;
	cal_array_each(id, &profile->sides[side].ids[CAL_NOTES])
		is_damaged |= cal_note_at(tables, *id)->kind == CAL_DAMAGE;
	metric->totals[side] = 0;
	for (uint64_t thread = 1; thread <= cal_count(tables, CAL_THREADS); thread++) {
		// A summed thread may include those of a cut run, which have only their samples.
		bool is_short = is_damaged && cal_thread_at(tables, thread)->dropped_keys & CAL_KEY_PROCESS;
		uint64_t value =
			is_short ? CAL_MAX(threads[thread].own, threads[thread].stand_in) : value_of(threads[thread]);
		by_thread[thread * metrics->slot_count + slot] = value;
		metric->totals[side] += value;
		if (cal_thread_at(tables, thread)->dropped_keys & CAL_KEY_RUN) {
			summed.own += threads[thread].own;
			summed.stand_in += threads[thread].stand_in;
			stands_in |= !threads[thread].has_own && threads[thread].stand_in;
		} else {
			by_run[cal_run_of_thread(tables, thread) * metrics->slot_count + slot] += value;
		}
	}
	bool are_known = summed.own == totalled.own && (summed.stand_in == totalled.stand_in || !stands_in);
	for (uint64_t run = 1; run <= cal_count(tables, CAL_RUNS); run++) {
		uint64_t *value = &by_run[run * metrics->slot_count + slot];
		*value = are_known ? *value + value_of(runs[run]) : UINT64_MAX;
	}
}

void cal_metrics_of_tasks(const struct cal_profile *profile, size_t side_count, struct cal_metrics *out,
			  struct cal_numbers *by_thread, struct cal_numbers *by_run)
{
	collect(profile, side_count, (struct purpose){ .is_for_tasks = true }, out);
	cal_array_extend(by_thread, (cal_count(profile->tables, CAL_THREADS) + 1) * out->slot_count);
	cal_array_extend(by_run, (cal_count(profile->tables, CAL_RUNS) + 1) * out->slot_count);
	for (size_t index = 0; index < out->count; index++)
		for (enum cal_side side = 0; side < side_count; side++)
			fill_slot(profile, out, index, side, by_thread->items, by_run->items);
}

void cal_metrics_release(struct cal_metrics *metrics)
{
	cal_array_each(metric, metrics)
		free(metric->name);
	free(metrics->items);
	cal_array_each(formula, &metrics->formulas)
		free(formula->name);
	free(metrics->formulas.items);
}

bool cal_metrics_find(const struct cal_metrics *metrics, const struct cal_tables *tables, const char *name,
		      size_t *index)
{
	for (*index = 0; *index < metrics->count; ++*index)
		if (cal_name_matches(name, metrics->items[*index].name, false))
			return true;
	for (*index = 0; *index < metrics->count; ++*index) {
		const struct cal_report_metric *metric = &metrics->items[*index];
		const struct cal_metric *row = row_of(tables, metric);
		CAL_AUTO_FREE char *by_nature = cal_format("%s:%s", metric->name, cal_nature_names[row->nature]);
		CAL_AUTO_FREE char *by_privilege =
			cal_format("%s:%s", metric->name, cal_privilege_names[row->privilege]);
		CAL_AUTO_FREE char *with_unit = cal_format("%s_ns", name); // as people are shown it
		if (!strcasecmp(metric->name, with_unit) || !strcasecmp(by_nature, name) ||
		    !strcasecmp(by_privilege, name))
			return true;
	}
	const char *event = cal_event_full_name(name);
	return event && strcmp(event, name) != 0 && cal_metrics_find(metrics, tables, event, index);
}

char *cal_metrics_names(const struct cal_metrics *metrics)
{
	struct cal_buffer names = { 0 };
	cal_array_each(metric, metrics)
		cal_buffer_printf(&names, "%s%s", names.count ? ", " : "", metric->name);
	cal_buffer_append_text(&names, names.count ? "" : "none");
	return cal_buffer_text(&names);
}

struct cal_short_text cal_amount_text(bool is_time, double amount)
{
	return is_time ? cal_text_duration(llround(amount)) : cal_text_count(llround(amount));
}
