// Says what the gates found.
#include "gate.h"

#include "code_view.h"

enum {
	MAX_CULPRITS = 3
};

// Of the largest function's rise, the least that another's must be to be named.
#define CULPRIT_SHARE 0.1

static const char *const verdict_names[] = { "passed", "exceeded", "undecided", "undecided" };

static double change_percent(const struct cal_gate *gate)
{
	double base = gate->spreads[CAL_BASELINE].mean;
	double now = gate->spreads[CAL_CURRENT].mean;
	return now == base ? 0 : 100 * (now - base) / base;
}

struct rise {
	double amount;
	const char *name;
};

static int compare_rises(const void *left_item, const void *right_item)
{
	const struct rise *left = left_item;
	const struct rise *right = right_item;
	return CAL_COMPARE(right->amount, left->amount) ?: strcmp(left->name, right->name);
}

static void append_culprits(struct cal_buffer *text, const struct cal_gate *gate, struct cal_analysis *analysis)
{
	const struct cal_metrics *metrics = &analysis->code_metrics;
	if (!metrics->count || analysis->dropped_keys & CAL_KEY_FUNCTION)
		return;
	size_t index = 0;
	if (!cal_metrics_find(metrics, analysis->tables, gate->own_metric, &index))
		index = metrics->main;
	const struct cal_report_metric *metric = &metrics->items[index];
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, CAL_ALL_TOGETHER, false, cal_expand_to_functions);
	cal_code_view_tally_items(&view);

	CAL_AUTO_ARRAY CAL_ARRAY(struct rise) rises = { 0 };
	double all_rises = 0;
	for (uint64_t row = 1; row <= view.tally.keys.count; row++) {
		const uint64_t *slots = cal_tally_own(&view.tally, row) + cal_slot(metrics, index, CAL_CURRENT);
		const struct cal_function *function =
			cal_naming_function(&analysis->naming, cal_tally_key(&view.tally, row).item);
		struct rise rise = { (double)slots[CAL_CURRENT] / metric->run_counts[CAL_CURRENT] -
					     (double)slots[CAL_BASELINE] / metric->run_counts[CAL_BASELINE],
				     cal_string(analysis->tables, function->name) };
		bool is_gated =
			!gate->functions || gate->own_metric != gate->metric || cal_gate_matches(gate, rise.name);
		all_rises += rise.amount;
		if (rise.amount > 0 && is_gated)
			cal_array_push(&rises, rise);
	}
	cal_array_sort(&rises, compare_rises);
	size_t count = 0;
	double explained = 0;
	for (; count < CAL_MIN(rises.count, MAX_CULPRITS) &&
	       rises.items[count].amount >= CULPRIT_SHARE * rises.items[0].amount;
	     count++)
		explained += rises.items[count].amount;
	double half = (gate->spreads[CAL_CURRENT].mean - gate->spreads[CAL_BASELINE].mean) / 2;
	if (gate->is_of_wall_time && metric->is_time && all_rises < half) {
		cal_buffer_append_text(text, ". Most of the rise is time off the CPU, or not sampled");
		return;
	}
	for (size_t i = 0; i < count; i++)
		cal_buffer_printf(text, "%s%s (+%s)",
				  i		      ? ", "
				  : explained >= half ? ". Most of the rise is in "
						      : ". The largest rises are in ",
				  rises.items[i].name, cal_amount_text(metric->is_time, rises.items[i].amount).text);
}

static char *describe(const struct cal_gate *gate, struct cal_analysis *analysis)
{
	const struct cal_judgement *judgement = &gate->judgement;
	const struct cal_spread *spreads = gate->spreads;
	struct cal_buffer text = { 0 };
	cal_buffer_printf(&text, "%s: from %s to %s per run", gate->text,
			  cal_amount_text(gate->is_time, spreads[CAL_BASELINE].mean).text,
			  cal_amount_text(gate->is_time, spreads[CAL_CURRENT].mean).text);
	if (isfinite(change_percent(gate)))
		cal_buffer_printf(&text, ", %+.*f%%", gate->limit_percent < 1 ? 2 : 1, change_percent(gate));
	if (isfinite(judgement->highest_ratio))
		cal_buffer_printf(&text, " (%d%% confidence interval %+.1f%% to %+.1f%%; %.0f and %.0f runs)",
				  CAL_CONFIDENCE_PERCENT, 100 * (judgement->lowest_ratio - 1),
				  100 * (judgement->highest_ratio - 1), spreads[CAL_BASELINE].count,
				  spreads[CAL_CURRENT].count);

	if (gate->doubt)
		cal_buffer_printf(&text, ". %s, so these figures cannot tell", gate->doubt);
	else if (judgement->verdict == CAL_TOO_FEW_RUNS)
		cal_buffer_append_text(&text, ". There are too few runs to tell: each side needs at least 2, and 10 is "
					      "better (cal-record --repeat 10)");
	else if (judgement->verdict == CAL_TOO_NOISY)
		cal_buffer_append_text(&text, ". The runs are too noisy to tell; record more of them, or longer ones");
	else if (judgement->verdict == CAL_EXCEEDED)
		append_culprits(&text, gate, analysis);
	return cal_buffer_text(&text);
}

void cal_build_gates(struct cal_analysis *analysis, bool is_for_people, struct cal_view_table *table)
{
	static const struct cal_column sentence_columns[] = {
		{ "verdict", CAL_TAG_COLUMN, .meaning = "passed, exceeded or undecided" },
		{ "text", CAL_TEXT_COLUMN, .meaning = "a sentence for people" },
		{ 0 },
	};
	static const struct cal_column figure_columns[] = {
		{ "gate", CAL_TEXT_COLUMN, .meaning = "as it was given" },
		{ "base", CAL_COUNT_COLUMN, .meaning = "the baseline's mean per run" },
		{ "value", CAL_COUNT_COLUMN, .meaning = "the new mean per run" },
		{ "delta_percent", CAL_PERCENT_COLUMN, .meaning = "the change" },
		{ "low_percent", CAL_PERCENT_COLUMN, .meaning = "the low end of its confidence interval" },
		{ "high_percent", CAL_PERCENT_COLUMN, .meaning = "the high end" },
		{ 0 },
	};
	*table = (struct cal_view_table){ .name = "gates", .title = "Gates", .layout = CAL_LIST };
	cal_table_add_columns(table, sentence_columns);
	if (!is_for_people)
		cal_table_add_columns(table, figure_columns);
	cal_array_each(item, &analysis->settings->gates) {
		const struct cal_gate *gate = *item;
		CAL_AUTO_FREE char *text = describe(gate, analysis);
		cal_table_put_text(table, verdict_names[gate->judgement.verdict]);
		cal_table_put_text(table, text);
		if (is_for_people)
			continue;
		cal_table_put_text(table, gate->text);
		cal_table_put_number(table, gate->spreads[CAL_BASELINE].mean);
		cal_table_put_number(table, gate->spreads[CAL_CURRENT].mean);
		cal_table_put_number(table, change_percent(gate));
		cal_table_put_number(table, 100 * (gate->judgement.lowest_ratio - 1));
		cal_table_put_number(table, 100 * (gate->judgement.highest_ratio - 1));
	}
}
