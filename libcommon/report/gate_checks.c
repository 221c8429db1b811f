#include "gate_checks.h"

#include "code_view.h"

// Of the main metric.
#define NOTABLE_SHARE 0.05

const char *cal_side_name(enum cal_side side)
{
	return side == CAL_BASELINE ? "the baseline" : "the new runs";
}

static struct cal_error *check_runs(const struct cal_analysis *analysis, enum cal_side side)
{
	cal_array_each(facts, &analysis->runs[side]) {
		const struct cal_ending *ending = facts->ending;
		double status = ending ? cal_exit_status(ending->outcome, ending->code) : NAN;
		const struct cal_run *run = cal_run_at(analysis->tables, facts->run);
		if (status > 0)
			return cal_fail("the program failed with status %.0f in run %s of %s", status,
					cal_text_uuid(cal_string_bytes(analysis->tables, run->uuid)).text,
					cal_side_name(side));
	}
	return NULL;
}

// Whether each filter that made one side's slices made some of the other's too.
static bool has_filters_of(const struct cal_analysis *analysis, enum cal_side side, enum cal_side other)
{
	CAL_SCOPED(cal_map) filters = { 0 };
	cal_array_each(slice, &analysis->profile->sides[side].slices)
		cal_map_set(&filters, slice->filters, true);
	cal_array_each(slice, &analysis->profile->sides[other].slices)
		if (!cal_map_get(&filters, slice->filters))
			return false;
	return true;
}

static double share_left_out(const struct cal_analysis *analysis, enum cal_side side)
{
	const struct cal_report_metric *main = &analysis->code_metrics.items[analysis->code_metrics.main];
	double left_out = (double)cal_left_out(analysis, side, main->id);
	return left_out / fmax(left_out + (double)main->totals[side], 1);
}

// A count of samples means nothing without their period.
static bool has_one_period(const struct cal_analysis *analysis, const struct cal_metric *count)
{
	uint64_t period = 0;
	cal_each_row(measure, measure, analysis->tables, CAL_MEASURES) {
		const struct cal_metric *metric = cal_metric_at(analysis->tables, measure->metric);
		if (metric->name != count->variant || metric->nature != CAL_SAMPLED)
			continue;
		if (period && measure->period != period)
			return false;
		period = measure->period;
	}
	return true;
}

static bool mixes_regions(const struct cal_analysis *analysis)
{
	bool has_kind[2] = { false };
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
		cal_array_each(facts, &analysis->runs[side])
			has_kind[strstr(cal_string(analysis->tables,
						   cal_run_at(analysis->tables, facts->run)->measurement),
					CAL_REGIONS_SUFFIX) != NULL] = true;
	return has_kind[0] && has_kind[1];
}

struct cal_error *cal_gate_check_sides(const struct cal_analysis *analysis, const struct cal_report_metric *metric)
{
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
		CAL_TRY(check_runs(analysis, side));
	if (!metric)
		return NULL;
	if (mixes_regions(analysis))
		return cal_fail("only some of the runs were recorded with --user-regions");
	if (!has_filters_of(analysis, CAL_CURRENT, CAL_BASELINE) ||
	    !has_filters_of(analysis, CAL_BASELINE, CAL_CURRENT))
		return cal_fail(
			"the two sides were filtered differently; apply the same filters to both, in the same way");
	if (analysis->filter_matched_unevenly && analysis->code_metrics.count &&
	    fabs(share_left_out(analysis, CAL_CURRENT) - share_left_out(analysis, CAL_BASELINE)) > NOTABLE_SHARE)
		return cal_fail("a filter matches on one side only; if something was renamed, give both names");
	if (cal_counts_samples(analysis->tables, metric->id) &&
	    !has_one_period(analysis, cal_metric_at(analysis->tables, metric->id)))
		return cal_fail("the runs were sampled at different rates; gate on what the samples stand for, such "
				"as " CAL_CPU_TIME);
	return NULL;
}

struct cal_error *cal_gate_check_stacks(const struct cal_analysis *analysis)
{
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
		cal_array_each(facts, &analysis->runs[side])
			if (facts->has_samples && !facts->has_callers)
				return cal_fail("totals need call stacks, and a run of %s has none",
						cal_side_name(side));
	return NULL;
}

const char *cal_gate_doubt(const struct cal_gate *gate, const struct cal_analysis *analysis,
			   const struct cal_report_metric *metric)
{
	bool is_sampled = metric && cal_metric_at(analysis->tables, metric->id)->nature == CAL_SAMPLED;
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++) {
		double missed = 0;
		cal_array_each(facts, &analysis->runs[side]) {
			if (facts->ending && facts->ending->outcome == CAL_STILL_RUNNING)
				return "A recording ended before its program did";
			missed += facts->ending ? (double)(facts->ending->lost_samples + facts->ending->throttles) : 0;
		}
		cal_array_each(id, &analysis->profile->sides[side].ids[CAL_NOTES])
			if (cal_note_at(analysis->tables, *id)->kind == CAL_UNCOUNTED)
				return "Some code was not counted";
		// A tenth of the limit could tip the verdict.
		if (is_sampled && 1000 * missed > gate->limit_percent * (double)cal_count_samples(analysis, side))
			return "Samples were lost";
	}
	return NULL;
}

bool cal_side_lacks_names(const struct cal_analysis *analysis, enum cal_side side)
{
	const struct cal_report_metric *main = &analysis->code_metrics.items[analysis->code_metrics.main];
	const struct cal_series *series = main->series[side];
	double nameless = 0;
	for (size_t i = 0; series && i < series->values.count; i++) {
		uint64_t location = cal_stack_at(analysis->tables, analysis->profile->sums.items[i].stack)->location;
		const struct cal_frame *frame = cal_frame_at(analysis->tables, cal_charged_frame(analysis, location));
		nameless += cal_function_is_named(cal_function_at(analysis->tables, frame->function))
				    ? 0
				    : (double)series->values.items[i];
	}
	return nameless > NOTABLE_SHARE * (double)main->totals[side];
}
