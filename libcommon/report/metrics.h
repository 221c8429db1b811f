// A profile's metrics as the columns of a report.
#pragma once

#include <math.h>

#include "cal/profile.h"
#include "cal/text.h"

struct cal_report_metric {
	uint64_t id;
	char *name; // with what tells it from its namesakes
	bool is_time;
	bool has_stand_ins;				 // its samples, for threads whose total is missing
	const struct cal_series *series[CAL_SIDE_COUNT]; // NULL where a side lacks it
	double run_counts[CAL_SIDE_COUNT];		 // of the runs that collected it
	uint64_t totals[CAL_SIDE_COUNT];
	double coverages[CAL_SIDE_COUNT]; // the share of the time that it had a counter; with none, its value is not
					  // known
};

// factor * numerator / denominator, which are places among the metrics.
struct cal_report_formula {
	char *name;
	size_t numerator;
	size_t denominator;
	double factor;
};

// Values come in slots: for each metric, one for each side.
struct cal_metrics {
	CAL_ARRAY_FIELDS(struct cal_report_metric);
	size_t side_count;
	size_t slot_count;
	size_t main; // its index; 0 if there are no metrics
	CAL_ARRAY(struct cal_report_formula) formulas;
};

static inline size_t cal_slot(const struct cal_metrics *metrics, size_t metric, enum cal_side side)
{
	return metric * metrics->side_count + side;
}

// The metrics that have stacks.
void cal_metrics_of_code(const struct cal_profile *profile, size_t side_count, struct cal_metrics *out);

// The metrics of runs, processes and threads, where a measured total takes the place of its samples.
// `by_thread` gets the slots of each thread, and `by_run` those of each run, which are UINT64_MAX where summing has
// made them unknown.
void cal_metrics_of_tasks(const struct cal_profile *profile, size_t side_count, struct cal_metrics *out,
			  struct cal_numbers *by_thread, struct cal_numbers *by_run);

// The metrics that stand apart by this variant.
void cal_metrics_apart(const struct cal_profile *profile, size_t side_count, const char *variant,
		       struct cal_metrics *out);
// Those of `all` that some of these sums have, with their totals there.
void cal_metrics_of_sums(const struct cal_profile *profile, const struct cal_metrics *all,
			 const struct cal_numbers *sums, struct cal_metrics *out);
void cal_metrics_release(struct cal_metrics *metrics);

// By its column's name, to which its nature or privilege may be added. False if there is none.
bool cal_metrics_find(const struct cal_metrics *metrics, const struct cal_tables *tables, const char *name,
		      size_t *index);

// Whether the metric with this id is the column's, or the samples that stand in for it.
bool cal_metric_stands_for(const struct cal_tables *tables, const struct cal_report_metric *metric, uint64_t id);

struct cal_short_text cal_amount_text(bool is_time, double amount);

// Their names, separated by commas. The caller frees them.
char *cal_metrics_names(const struct cal_metrics *metrics);

static inline double cal_formula_value(const struct cal_report_formula *formula, double numerator, double denominator)
{
	return denominator > 0 ? formula->factor * numerator / denominator : NAN;
}

// Adds one of the profile's sums to the slots.
static inline void cal_metrics_add_sum(const struct cal_metrics *metrics, size_t sum, uint64_t *slots)
{
	for (size_t i = 0; i < metrics->count; i++)
		for (size_t side = 0; side < metrics->side_count; side++, slots++)
			if (metrics->items[i].series[side])
				*slots += cal_series_value(metrics->items[i].series[side], sum);
}

static inline void cal_slots_add(uint64_t *to, const uint64_t *from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] += from[i];
}
