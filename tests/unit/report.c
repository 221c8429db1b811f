#include "unit.h"

#include <math.h>

#include "../../libcommon/report/statistics.h"

TEST(critical_values_are_those_of_the_tables)
{
	static const double table[][2] = { { 1, 12.706 }, { 2, 4.303 }, { 5, 2.571 }, { 18, 2.101 }, { 120, 1.980 } };
	for (size_t i = 0; i < CAL_COUNT(table); i++)
		assert_near(cal_critical_t(table[i][0]), table[i][1], 0.002);
}

static struct cal_spread draw_runs(uint64_t *seed, size_t count, double mean, double deviation)
{
	double values[10];
	for (size_t i = 0; i < count; i++) {
		double radius = sqrt(-2 * log(ldexp((double)next_random(seed), -64)));
		values[i] = mean + deviation * radius * cos(2 * M_PI * ldexp((double)next_random(seed), -64));
	}
	return cal_spread_of(values, count);
}

// Of 1,000 comparisons whose true rise is exactly the limit, 25 should fail and 25 pass.
TEST(verdicts_at_the_limit_are_wrong_as_often_as_promised)
{
	size_t counts[CAL_TOO_FEW_RUNS + 1] = { 0 };
	uint64_t seed = 0;
	for (int trial = 0; trial < 1000; trial++) {
		struct cal_spread base = draw_runs(&seed, 10, 100, 3);
		struct cal_judgement judgement = cal_judge_rise(base, draw_runs(&seed, 6, 105, 8), 1.05);
		counts[judgement.verdict]++;
		assert_int_equal(judgement.verdict == CAL_EXCEEDED, judgement.lowest_ratio > 1.05);
		assert_int_equal(judgement.verdict == CAL_PASSED, judgement.highest_ratio <= 1.05);
	}
	assert_in_range(counts[CAL_EXCEEDED], 12, 40);
	assert_in_range(counts[CAL_PASSED], 12, 40);
}

TEST(a_rise_from_nothing_exceeds_any_limit)
{
	struct cal_judgement judgement =
		cal_judge_rise((struct cal_spread){ 5, 0, 0 }, (struct cal_spread){ 5, 10, 1 }, 2);
	assert_int_equal(judgement.verdict, CAL_EXCEEDED);
	assert_true(isinf(judgement.highest_ratio));
}

RUN_TESTS(cmocka_unit_test(critical_values_are_those_of_the_tables),
	  cmocka_unit_test(verdicts_at_the_limit_are_wrong_as_often_as_promised),
	  cmocka_unit_test(a_rise_from_nothing_exceeds_any_limit))
