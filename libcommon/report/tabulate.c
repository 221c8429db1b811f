// Turns a tally into a table: its metric columns, the order of its rows, and the cutoffs.
#include "tally.h"

#include <strings.h>

// One of the columns that a metric has.
enum aspect {
	NOW,
	BASE,
	DELTA,
	ASPECT_COUNT
};

static const char *const aspect_prefixes[] = { "", "base_", "delta_" };

struct figure {
	size_t metric;
	enum aspect aspect;
	bool is_total;
};

struct tabulating {
	const struct cal_analysis *analysis;
	const struct cal_tally *tally;
	const struct cal_tabulation *how;
	struct cal_view_table *table;
	size_t key_count;
	size_t aspect_count;
	struct figure sort;
};

static bool skip_prefix(const char **text, const char *prefix)
{
	bool has_prefix = !strncasecmp(*text, prefix, strlen(prefix));
	*text += has_prefix ? strlen(prefix) : 0;
	return has_prefix;
}

static struct cal_error *find_figure(const struct cal_analysis *analysis, const struct cal_metrics *metrics,
				     bool has_totals, const struct cal_cut *cut, struct figure *out)
{
	*out = (struct figure){ .metric = metrics->main, .aspect = cut->by_size_of_change ? DELTA : NOW };
	if (!cut->sort_column || !metrics->count)
		return NULL;
	const char *name = cut->sort_column;
	struct figure figure = { .metric = metrics->main };
	for (enum aspect aspect = BASE; aspect < ASPECT_COUNT && !figure.aspect; aspect++)
		figure.aspect = skip_prefix(&name, aspect_prefixes[aspect]) ? aspect : NOW;
	figure.is_total = skip_prefix(&name, "total_") || (!strcasecmp(name, "total") && skip_prefix(&name, "total"));

	bool is_known = (figure.is_total && !*name) || !strcasecmp(name, "percent") ||
			cal_metrics_find(metrics, analysis->tables, name, &figure.metric);
	if (figure.aspect && !cal_is_comparison(analysis))
		return cal_fail_usage("--sort-by: %s needs --baseline", cut->sort_column);
	if (figure.is_total && !has_totals && !cut->is_lenient)
		return cal_fail_usage("--sort-by: there is no %s here: totals need call stacks, and a view of code",
				      cut->sort_column);
	figure.is_total &= has_totals;
	if (is_known)
		*out = figure;
	if (is_known ||
	    (cut->is_lenient && cal_metrics_find(&analysis->code_metrics, analysis->tables, name, &figure.metric)))
		return NULL;
	CAL_AUTO_FREE char *names = cal_metrics_names(metrics);
	return cal_fail_usage("--sort-by: there is no metric '%s'; there are: %s%s", name, names,
			      has_totals ? ", each also with total_" : "");
}

struct cal_error *cal_cut_metric(const struct cal_analysis *analysis, const struct cal_metrics *metrics,
				 const struct cal_cut *cut, size_t *metric)
{
	struct figure figure;
	struct cal_error *error = find_figure(analysis, metrics, true, cut, &figure);
	*metric = figure.metric;
	return error;
}

// A comparison is per run, since its sides may have different numbers of them.
static double scaled(const struct tabulating *state, size_t metric, enum cal_side side, uint64_t value)
{
	if (value == UINT64_MAX || state->tally->metrics->items[metric].coverages[side] == 0)
		return NAN;
	if (!cal_is_comparison(state->analysis) || (state->how->is_each_run && side == CAL_CURRENT))
		return (double)value;
	double runs = state->tally->metrics->items[metric].run_counts[side];
	return runs > 0 ? (double)value / runs : NAN;
}

static double value_of(const struct tabulating *state, uint64_t row, struct figure figure)
{
	const struct cal_tally *tally = state->tally;
	const uint64_t *slots = figure.is_total ? cal_tally_total(tally, row) : cal_tally_own(tally, row);
	slots += cal_slot(tally->metrics, figure.metric, CAL_CURRENT);
	double now = scaled(state, figure.metric, CAL_CURRENT, slots[CAL_CURRENT]);
	if (figure.aspect == NOW)
		return now;
	double base = scaled(state, figure.metric, CAL_BASELINE, slots[CAL_BASELINE]);
	return figure.aspect == BASE ? base : now - base;
}

static double percent_of(const struct tabulating *state, double value, enum cal_side side)
{
	size_t metric = state->sort.metric;
	double whole = scaled(state, metric, side, state->tally->metrics->items[metric].totals[side]);
	return whole > 0 ? 100 * value / whole : value * 0;
}

static double share_of(const struct tabulating *state, uint64_t row, bool is_total)
{
	return percent_of(state, value_of(state, row, (struct figure){ state->sort.metric, NOW, is_total }),
			  CAL_CURRENT);
}

struct ranked {
	double weight;
	double second; // breaks ties, so that a caller of much comes before a caller of little
	uint64_t row;
	size_t first_key; // in the table's cells
};

struct ranking {
	CAL_ARRAY_FIELDS(struct ranked);
};

static int compare_weights(const void *left_item, const void *right_item)
{
	const struct ranked *left = left_item;
	const struct ranked *right = right_item;
	return CAL_COMPARE(right->weight, left->weight) ?: CAL_COMPARE(right->second, left->second);
}

// Equal weights go by the keys and then the other values, so that the order does not depend on that of the inputs.
static int compare_rows(const void *left_item, const void *right_item, void *context)
{
	const struct tabulating *state = context;
	const union cal_cell *left = state->table->cells.items + ((const struct ranked *)left_item)->first_key;
	const union cal_cell *right = state->table->cells.items + ((const struct ranked *)right_item)->first_key;
	int order = compare_weights(left_item, right_item);
	for (size_t i = 0; i < state->key_count && !order; i++)
		order = cal_cell_compare(&state->table->columns.items[i], left[i], right[i]);
	return order
		       ?: memcmp(cal_tally_own(state->tally, ((const struct ranked *)left_item)->row),
				 cal_tally_own(state->tally, ((const struct ranked *)right_item)->row),
				 2 * state->tally->metrics->slot_count * sizeof(uint64_t));
}

static double finite_or_zero(double value)
{
	return isnan(value) ? 0 : value;
}

// Any change is large against a baseline of nothing.
static bool reaches_percent(const struct tabulating *state, double weight, double least)
{
	if (weight == 0)
		return false;
	double percent = fabs(percent_of(state, weight, state->sort.aspect == NOW ? CAL_CURRENT : CAL_BASELINE));
	return percent >= least || percent == 0;
}

static void weigh_rows(const struct tabulating *state, struct ranking *ranking)
{
	const struct cal_cut *cut = &state->how->cut;
	for (uint64_t row = 1; row <= state->tally->keys.count; row++) {
		struct ranked ranked = { .row = row };
		if (state->tally->metrics->count) {
			struct figure second = { state->sort.metric, NOW,
						 state->tally->has_totals && !state->sort.is_total };
			ranked.weight = finite_or_zero(value_of(state, row, state->sort));
			ranked.weight =
				cut->by_size_of_change && !cut->sort_column ? fabs(ranked.weight) : ranked.weight;
			ranked.second = finite_or_zero(value_of(state, row, second));
		}
		if (cut->min_percent <= 0 || reaches_percent(state, ranked.weight, cut->min_percent))
			cal_array_push(ranking, ranked);
	}
	cal_array_sort(ranking, compare_weights);
}

// Only the rows that can make the cut get their keys written: a call path is long.
static void rank_rows(const struct tabulating *state, struct ranking *ranking)
{
	const struct cal_tabulation *how = state->how;
	size_t top = how->cut.top && !how->rows ? how->cut.top : SIZE_MAX;
	if (how->rows)
		cal_array_each(row, how->rows)
			cal_array_push(ranking, (struct ranked){ .row = *row });
	else
		weigh_rows(state, ranking);
	size_t count = 0;
	for (; count < ranking->count &&
	       (count < top || !compare_weights(&ranking->items[count], &ranking->items[top - 1]));
	     count++) {
		ranking->items[count].first_key = state->table->cells.count;
		how->put_keys(how->context, cal_tally_key(state->tally, ranking->items[count].row), state->table);
	}
	if (!how->rows && count)
		qsort_r(ranking->items, count, sizeof(*ranking->items), compare_rows, (void *)state);
	ranking->count = CAL_MIN(count, top);
}

static enum cal_importance importance_of(const struct tabulating *state, struct figure figure)
{
	bool is_count = cal_counts_samples(state->analysis->tables, state->tally->metrics->items[figure.metric].id);
	bool is_sorted = figure.metric == state->sort.metric;
	if (is_sorted)
		return figure.is_total == state->sort.is_total ? CAL_ESSENTIAL : CAL_DETAIL;
	if (figure.is_total || (is_count && cal_is_comparison(state->analysis)))
		return CAL_FOR_PROGRAMS;
	return figure.aspect == BASE ? CAL_DETAIL : is_count ? CAL_WELCOME : CAL_USEFUL;
}

static void add_figure_column(const struct tabulating *state, struct figure figure)
{
	static const char *const titles[] = { "", "base ", "change " };
	static const char *const meanings[] = { "", " in the baseline", ", less the baseline's" };
	const struct cal_report_metric *metric = &state->tally->metrics->items[figure.metric];
	struct cal_view_table *table = state->table;
	const char *nature = cal_nature_names[cal_metric_at(state->analysis->tables, metric->id)->nature];
	const char *unit = metric->is_time ? strstr(metric->name, "_ns") : NULL; // people see the unit in each cell
	const char *stem = unit ? cal_table_keep(table, "%.*s%s", (int)(unit - metric->name), metric->name, unit + 3)
				: metric->name;
	struct cal_column column = {
		.name = cal_table_keep(table, "%s%s%s", aspect_prefixes[figure.aspect], figure.is_total ? "total_" : "",
				       metric->name),
		.type = metric->is_time ? CAL_TIME_COLUMN : CAL_COUNT_COLUMN,
		.importance = importance_of(state, figure),
		.meaning =
			cal_table_keep(table, "%s%s (%s), %s%s%s", stem, metric->is_time ? " time" : "", nature,
				       figure.is_total ? "with all that it called" : "the row's own",
				       cal_is_comparison(state->analysis) ? ", per run" : "", meanings[figure.aspect]),
		.title = cal_table_keep(table, "%s%s%s", titles[figure.aspect], figure.is_total ? "total " : "", stem),
		.is_change = figure.aspect == DELTA,
	};
	for (size_t i = 0; i < state->key_count; i++) { // a process has a wall time of its own
		if (!strcmp(table->columns.items[i].name, metric->name)) {
			column.name = cal_table_keep(table, "%s:%s", column.name, nature);
			column.title = cal_table_keep(table, "%s of threads", column.title);
		}
	}
	cal_array_push(&table->columns, column);
}

// Each of these adds its columns if `row` is 0, and otherwise that row's cells.
static void put_figures(const struct tabulating *state, uint64_t row, bool is_total)
{
	for (size_t metric = 0; metric < state->tally->metrics->count; metric++) {
		for (enum aspect aspect = NOW; aspect < state->aspect_count; aspect++) {
			struct figure figure = { metric, aspect, is_total };
			if (row)
				cal_table_put_number(state->table, value_of(state, row, figure));
			else
				add_figure_column(state, figure);
		}
	}
}

static void put_percent(const struct tabulating *state, uint64_t row, struct cal_column column, double percent)
{
	column.type = CAL_PERCENT_COLUMN;
	if (row)
		cal_table_put_number(state->table, percent);
	else
		cal_array_push(&state->table->columns, column);
}

static bool is_on_side(const struct tabulating *state, uint64_t row, enum cal_side side)
{
	const struct cal_tally *tally = state->tally;
	for (size_t slot = side; slot < 2 * tally->metrics->slot_count; slot += CAL_SIDE_COUNT)
		if (cal_tally_own(tally, row)[slot])
			return true;
	return false;
}

static void put_change(const struct tabulating *state, uint64_t row)
{
	struct figure base = { state->sort.metric, BASE, state->sort.is_total };
	struct figure delta = { state->sort.metric, DELTA, state->sort.is_total };
	put_percent(state, row,
		    (struct cal_column){ "delta_percent", .title = "change", .is_change = true,
					 .meaning = "the change, as a share of the row's own baseline" },
		    100 * value_of(state, row, delta) / value_of(state, row, base));
	bool is_now = is_on_side(state, row, CAL_CURRENT);
	if (row)
		cal_table_put_text(state->table, is_now == is_on_side(state, row, CAL_BASELINE) ? ""
						 : is_now					? "new"
												: "vanished");
	else
		cal_array_push(&state->table->columns,
			       (struct cal_column){ "status", CAL_TAG_COLUMN,
						    .meaning = "new or vanished, if only one side has the row" });
}

static void put_formulas(const struct tabulating *state, uint64_t row)
{
	const struct cal_metrics *metrics = state->tally->metrics;
	cal_array_each(formula, &metrics->formulas) {
		for (enum aspect aspect = NOW; aspect < CAL_MIN(state->aspect_count, DELTA); aspect++) {
			double numerator = value_of(state, row, (struct figure){ formula->numerator, aspect, false });
			double denominator =
				value_of(state, row, (struct figure){ formula->denominator, aspect, false });
			if (row) {
				cal_table_put_number(state->table, cal_formula_value(formula, numerator, denominator));
				continue;
			}
			struct cal_column column = { .type = CAL_NUMBER_COLUMN,
						     .importance = aspect ? CAL_DETAIL : CAL_USEFUL };
			column.name = cal_table_keep(state->table, "%s%s", aspect_prefixes[aspect], formula->name);
			column.meaning = cal_table_keep(state->table, "%g x %s / %s", formula->factor,
							metrics->items[formula->numerator].name,
							metrics->items[formula->denominator].name);
			cal_array_push(&state->table->columns, column);
		}
	}
}

static void put_shares(const struct tabulating *state, uint64_t row, double *cumulative)
{
	bool compares = cal_is_comparison(state->analysis);
	bool accumulates = !state->how->rows && !state->sort.is_total && !compares;
	double share = share_of(state, row, false);
	*cumulative += row ? share : 0;
	put_percent(state, row,
		    (struct cal_column){ "percent", .importance = compares ? CAL_DETAIL : CAL_ESSENTIAL,
					 .meaning = "the row's own share of the sort metric" },
		    share);
	put_percent(state, row,
		    (struct cal_column){ "cumulative_percent",
					 .importance = !accumulates		  ? CAL_FOR_PROGRAMS
						       : state->tally->has_totals ? CAL_ESSENTIAL
										  : CAL_WELCOME,
					 .title = "cumul.", .meaning = "the share of this row and those above it" },
		    *cumulative);
	if (state->tally->has_totals) {
		put_figures(state, row, true);
		put_percent(
			state, row,
			(struct cal_column){ "total_percent", .importance = compares ? CAL_FOR_PROGRAMS : CAL_ESSENTIAL,
					     .title = "total",
					     .meaning = "its share with all that it called; recursion counts once" },
			share_of(state, row, true));
	}
	if (compares)
		put_change(state, row);
}

static void put_metrics(const struct tabulating *state, uint64_t row, double *cumulative)
{
	if (!state->tally->metrics->count)
		return;
	put_figures(state, row, false);
	if (!state->how->has_no_shares)
		put_shares(state, row, cumulative);
	put_formulas(state, row);
}

static void note_cut_rows(const struct tabulating *state, size_t shown_count, double shown_percent)
{
	size_t count = state->tally->keys.count - shown_count;
	if (!count || state->how->rows)
		return;
	double all_percent = 0;
	for (uint64_t row = 1; state->tally->metrics->count && row <= state->tally->keys.count; row++)
		all_percent += finite_or_zero(share_of(state, row, false));
	if (!state->table->is_brief || all_percent - shown_percent >= 0.05)
		state->table->footnote = cal_table_keep(state->table, "%s more row%s, with %.1f%% of the total",
							cal_text_count((int64_t)count).text, cal_text_plural(count),
							fmax(all_percent - shown_percent, 0));
}

static struct cal_error *begin(struct tabulating *state, struct ranking *ranking)
{
	state->key_count = state->table->columns.count;
	state->aspect_count = cal_is_comparison(state->analysis) ? ASPECT_COUNT : 1;
	CAL_TRY(find_figure(state->analysis, state->tally->metrics, state->tally->has_totals, &state->how->cut,
			    &state->sort));
	rank_rows(state, ranking);
	return NULL;
}

struct cal_error *cal_tally_tabulate(const struct cal_analysis *analysis, const struct cal_tally *tally,
				     const struct cal_tabulation *how, struct cal_view_table *table)
{
	struct tabulating state = { .analysis = analysis, .tally = tally, .how = how, .table = table };
	CAL_AUTO_ARRAY struct ranking ranking = { 0 };
	CAL_TRY(begin(&state, &ranking));

	CAL_AUTO_FREE union cal_cell *keys = CAL_TAKE(table->cells.items);
	table->cells.count = table->cells.capacity = 0;
	double cumulative = 0;
	put_metrics(&state, 0, &cumulative);
	cal_array_reserve(&table->cells, ranking.count * table->columns.count);
	cal_array_each(ranked, &ranking) {
		for (size_t i = 0; i < state.key_count; i++)
			cal_array_push(&table->cells, keys[ranked->first_key + i]);
		put_metrics(&state, ranked->row, &cumulative);
	}
	note_cut_rows(&state, ranking.count, cumulative);
	return NULL;
}

struct cal_error *cal_tally_rank(const struct cal_analysis *analysis, const struct cal_tally *tally,
				 const struct cal_tabulation *how, const struct cal_column *key_columns,
				 struct cal_numbers *rows)
{
	CAL_SCOPED(cal_view_table) keys = { 0 };
	cal_table_add_columns(&keys, key_columns);
	struct tabulating state = { .analysis = analysis, .tally = tally, .how = how, .table = &keys };
	CAL_AUTO_ARRAY struct ranking ranking = { 0 };
	CAL_TRY(begin(&state, &ranking));
	cal_array_each(ranked, &ranking)
		if (ranked->weight != 0)
			cal_array_push(rows, ranked->row);
	return NULL;
}
