#include "statistics.h"

#include <math.h>

struct cal_spread cal_spread_of(const double *values, size_t count)
{
	struct cal_spread spread = { .count = (double)count };
	for (size_t i = 0; i < count; i++)
		spread.mean += values[i];
	spread.mean /= spread.count;
	for (size_t i = 0; i < count && count > 1; i++)
		spread.variance += (values[i] - spread.mean) * (values[i] - spread.mean) / (spread.count - 1);
	return spread;
}

const struct cal_column cal_spread_columns[] = {
	{ "mean", CAL_NUMBER_COLUMN, .meaning = "the mean" },
	{ "stddev", CAL_NUMBER_COLUMN, .meaning = "the standard deviation" },
	{ "min", CAL_NUMBER_COLUMN, CAL_USEFUL, .meaning = "the least" },
	{ "max", CAL_NUMBER_COLUMN, CAL_USEFUL, .meaning = "the most" },
	{ 0 },
};

void cal_put_spread(const double *values, size_t count, struct cal_view_table *table)
{
	struct cal_spread spread = cal_spread_of(values, count);
	double cells[] = { spread.mean, sqrt(spread.variance), NAN, NAN };
	for (size_t i = 0; i < count; i++) {
		cells[2] = fmin(cells[2], values[i]);
		cells[3] = fmax(cells[3], values[i]);
	}
	for (size_t i = 0; i < CAL_COUNT(cells); i++)
		cal_table_put_number(table, count > 1 ? cells[i] : NAN);
}

// With t = sqrt(df) tan(angle), Student's density is cos(angle)^(df - 1), which is easy to integrate.
double cal_critical_t(double degrees_of_freedom)
{
	enum {
		STEPS = 4096,
		AS_GOOD_AS_NORMAL = 1000
	};
	double df = fmax(1, fmin(degrees_of_freedom, AS_GOOD_AS_NORMAL));
	double step = M_PI_2 / STEPS;
	double whole = sqrt(M_PI) / 2 * exp(lgamma(df / 2) - lgamma((df + 1) / 2));
	double left = whole * CAL_CONFIDENCE_PERCENT / 100;
	for (int i = 0;; i++) {
		double density = pow(cos((i + 0.5) * step), df - 1);
		if (density * step >= left || i == STEPS - 1)
			return sqrt(df) * tan(i * step + left / density);
		left -= density * step;
	}
}

struct cal_judgement cal_judge_rise(struct cal_spread base, struct cal_spread now, double limit_ratio)
{
	struct cal_judgement judgement = { CAL_TOO_FEW_RUNS, NAN, NAN };
	if (base.count < 2 || now.count < 2)
		return judgement;
	double base_error = base.variance / base.count; // of the means, squared
	double now_error = now.variance / now.count;
	double limit_error = limit_ratio * limit_ratio * base_error;
	double error = now_error + limit_error;
	double t = cal_critical_t(
		error * error /
		(now_error * now_error / (now.count - 1) + limit_error * limit_error / (base.count - 1)));

	double excess = now.mean - limit_ratio * base.mean;
	double margin = t * sqrt(error);
	judgement.verdict = excess > margin ? CAL_EXCEEDED : excess <= -margin ? CAL_PASSED : CAL_TOO_NOISY;

	// The ratios r that the test would not reject: (now - r base)^2 <= t^2 (now_error + r^2 base_error).
	double a = base.mean * base.mean - t * t * base_error;
	double b = base.mean * now.mean;
	double c = now.mean * now.mean - t * t * now_error;
	double root = sqrt(fmax(b * b - a * c, 0));
	judgement.lowest_ratio = c > 0 ? c / (b + root) : 0;
	judgement.highest_ratio = a > 0 ? (b + root) / a : INFINITY;
	return judgement;
}
