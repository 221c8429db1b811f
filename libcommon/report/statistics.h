// The spread of values, and whether the mean of one set of runs exceeds another's by more than a limit.
#pragma once

#include "cal/view_table.h"

struct cal_spread {
	double count;
	double mean;
	double variance; // between runs
};

struct cal_spread cal_spread_of(const double *values, size_t count);

// The cells of those columns; they are empty for fewer than two values.
extern const struct cal_column cal_spread_columns[];
void cal_put_spread(const double *values, size_t count, struct cal_view_table *table);

enum cal_verdict {
	CAL_PASSED,
	CAL_EXCEEDED,
	CAL_TOO_NOISY,
	CAL_TOO_FEW_RUNS
};

// Ratios are of the new mean to the old. The interval's ends are NAN where there is none, and may be infinite.
struct cal_judgement {
	enum cal_verdict verdict;
	double lowest_ratio;
	double highest_ratio;
};

#define CAL_CONFIDENCE_PERCENT 95

// Welch's test of `now` against `limit_ratio` times `base`, with Fieller's interval for their ratio.
struct cal_judgement cal_judge_rise(struct cal_spread base, struct cal_spread now, double limit_ratio);

// The t beyond which, on either side, lies what the confidence leaves.
double cal_critical_t(double degrees_of_freedom);
