#include "analysis.h"

#include <math.h>

#include "cal/text.h"

static void gather_runs(struct cal_analysis *analysis, enum cal_side side)
{
	const struct cal_tables *tables = analysis->tables;
	const struct cal_numbers *rows = analysis->profile->sides[side].ids;
	CAL_AUTO_FREE struct cal_run_facts *facts = cal_allocate(cal_count(tables, CAL_RUNS) + 1, sizeof(*facts));
	cal_array_each(id, &rows[CAL_ENDINGS])
		facts[cal_ending_at(tables, *id)->run].ending = cal_ending_at(tables, *id);
	cal_array_each(id, &rows[CAL_NOTES])
		facts[cal_note_at(tables, *id)->run].is_damaged |= cal_note_at(tables, *id)->kind == CAL_DAMAGE;
	cal_array_each(slice, &analysis->profile->sides[side].slices)
		facts[slice->run].slice_count++;
	cal_array_each(sum, &analysis->profile->sums) {
		struct cal_run_facts *run = &facts[cal_run_of_thread(tables, sum->thread)];
		run->has_samples |= sum->stack && sum->sides >> side & 1;
		run->has_callers |= cal_stack_at(tables, sum->stack)->caller != 0;
	}
	cal_array_each(run, &rows[CAL_RUNS]) {
		facts[*run].run = *run;
		cal_array_push(&analysis->runs[side], facts[*run]);
	}
}

static bool has_series(const struct cal_profile *profile, uint64_t metric, enum cal_side side)
{
	cal_array_each(series, &profile->series)
		if (series->metric == metric && series->side == side)
			return true;
	return false;
}

// The runs' own totals of it become those of `total_metric`.
static void relabel(struct cal_profile *profile, struct cal_series *series, uint64_t metric, uint64_t total_metric)
{
	struct cal_tables *tables = profile->tables;
	cal_array_each(id, &profile->sides[series->side].ids[CAL_MEASURES]) {
		struct cal_measure *measure = (void *)cal_rows_at(&tables->rows[CAL_MEASURES], *id);
		measure->metric = measure->metric == series->metric ? metric : measure->metric;
	}
	cal_array_each(id, &profile->sides[series->side].ids[CAL_TOTALS]) {
		struct cal_amount *total = (void *)cal_rows_at(&tables->rows[CAL_TOTALS], *id);
		total->metric = total->metric == series->metric ? total_metric : total->metric;
	}
	series->metric = metric;
}

// An event that had to share its counter in some runs, or in part of one, is scaled as a whole.
static void join_with_scaled(struct cal_profile *profile, struct cal_series *series)
{
	struct cal_metric twin = *cal_metric_at(profile->tables, series->metric);
	if (twin.nature != CAL_MEASURED)
		return;
	twin.nature = CAL_SCALED;
	uint64_t scaled = cal_metric_id(profile->tables, twin);
	if (!has_series(profile, scaled, CAL_CURRENT) && !has_series(profile, scaled, CAL_BASELINE))
		return;
	relabel(profile, series, scaled, scaled);
	cal_array_each(other, &profile->series) {
		if (other == series || other->metric != scaled || other->side != series->side)
			continue;
		cal_array_extend(&series->values, other->values.count);
		cal_slots_add(series->values.items, other->values.items, other->values.count);
		free(other->values.items);
		*other = profile->series.items[--profile->series.count];
		return;
	}
}

// Where one side sampled the kernel and the other could not, what both sampled can still be compared.
static void narrow_to_user_code(struct cal_analysis *analysis, struct cal_series *series)
{
	struct cal_profile *profile = analysis->profile;
	struct cal_tables *tables = profile->tables;
	struct cal_metric narrow = *cal_metric_at(tables, series->metric);
	if (narrow.nature != CAL_SAMPLED || narrow.privilege != CAL_ALL_LEVELS ||
	    analysis->dropped_keys & CAL_KEY_MODULE)
		return;
	narrow.privilege = CAL_USER_LEVEL;
	uint64_t metric = cal_metric_id(tables, narrow);
	if (has_series(profile, series->metric, !series->side) || !has_series(profile, metric, !series->side) ||
	    has_series(profile, metric, series->side))
		return;
	for (size_t i = 0; i < series->values.count; i++) {
		uint64_t location = cal_stack_at(tables, profile->sums.items[i].stack)->location;
		if (cal_module_at(tables, cal_location_at(tables, location)->module)->kind == CAL_KERNEL_MODULE)
			series->values.items[i] = 0;
	}
	relabel(profile, series, metric, 0);
	analysis->omits_kernel = true;
}

void cal_analysis_init(struct cal_analysis *analysis, const struct cal_report_settings *settings,
		       struct cal_profile *profile)
{
	*analysis = (struct cal_analysis){
		.settings = settings,
		.profile = profile,
		.tables = profile->tables,
		.side_count = settings->baselines.count ? CAL_SIDE_COUNT : 1,
	};
	uint64_t failure = cal_find_label(profile->tables, CAL_SIGNAL_LABEL, CAL_NUMBER_LABEL);
	cal_array_each(sum, &profile->sums) {
		analysis->dropped_keys |= cal_thread_at(profile->tables, sum->thread)->dropped_keys;
		if (!failure || !cal_sum_label(profile, (size_t)(sum - profile->sums.items), failure, &(uint64_t){ 0 }))
			analysis->has_callers |= cal_stack_at(profile->tables, sum->stack)->caller != 0;
	}
	analysis->has_callers &= !(analysis->dropped_keys & CAL_KEY_STACK);
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
		gather_runs(analysis, side);
	for (size_t i = profile->series.count; i--;)
		if (i < profile->series.count)
			join_with_scaled(profile, &profile->series.items[i]);
	cal_array_each(series, &profile->series)
		narrow_to_user_code(analysis, series);
	cal_naming_init(&analysis->naming, profile);
	cal_metrics_of_code(profile, analysis->side_count, &analysis->code_metrics);
	cal_metrics_of_tasks(profile, analysis->side_count, &analysis->task_metrics, &analysis->thread_slots,
			     &analysis->run_slots);
}

void cal_analysis_release(struct cal_analysis *analysis)
{
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
		free(analysis->runs[side].items);
	cal_naming_release(&analysis->naming);
	cal_metrics_release(&analysis->code_metrics);
	cal_metrics_release(&analysis->task_metrics);
	free(analysis->thread_slots.items);
	free(analysis->run_slots.items);
}

bool cal_all_runs_have_ranks(const struct cal_analysis *analysis)
{
	cal_array_each(facts, &analysis->runs[CAL_CURRENT])
		if (!cal_run_at(analysis->tables, facts->run)->rank)
			return false;
	return analysis->runs[CAL_CURRENT].count;
}

uint64_t cal_count_samples(const struct cal_analysis *analysis, enum cal_side side)
{
	uint64_t count = 0;
	cal_array_each(metric, &analysis->code_metrics)
		count += cal_counts_samples(analysis->tables, metric->id) ? metric->totals[side] : 0;
	return count;
}

uint64_t cal_left_out(const struct cal_analysis *analysis, enum cal_side side, uint64_t metric)
{
	uint64_t left_out = 0;
	cal_array_each(id, &analysis->profile->sides[side].ids[CAL_OMISSIONS]) {
		const struct cal_amount *omission =
			(const void *)cal_rows_at(&analysis->tables->rows[CAL_OMISSIONS], *id);
		left_out += omission->metric == metric ? omission->value : 0;
	}
	return left_out;
}

double cal_exit_status(uint64_t outcome, uint64_t code)
{
	if (outcome == CAL_KILLED)
		return 128 + (double)code;
	return outcome == CAL_EXITED ? (double)code : NAN;
}

char *cal_command_text(const struct cal_tables *tables, uint64_t command)
{
	struct cal_buffer text = { 0 };
	cal_text_append_command(&text, cal_string_bytes(tables, command));
	return cal_buffer_text(&text);
}

char *cal_mapped_source_path(const struct cal_report_settings *settings, const char *path)
{
	cal_array_each(map, &settings->source_maps) {
		const char *new = strchr(*map, '=') + 1;
		size_t length = (size_t)(new - 1 - *map);
		while (length && (*map)[length - 1] == '/')
			length--;
		if (!strncmp(path, *map, length) && (path[length] == '/' || !path[length]))
			return cal_format("%s%s", new, path + length);
	}
	return cal_format("%s", path);
}
