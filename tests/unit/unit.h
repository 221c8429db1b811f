// cmocka, with what it needs before it.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cal/error.h"
#include "cal/map.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...)                                             \
	int main(void)                                             \
	{                                                          \
		const struct CMUnitTest tests[] = { __VA_ARGS__ }; \
		return cmocka_run_group_tests(tests, NULL, NULL);  \
	}

static inline uint64_t next_random(uint64_t *seed)
{
	return cal_mix(cal_mix(++*seed));
}

static inline void assert_near(double value, double expected, double tolerance)
{
	if (!(value >= expected - tolerance && value <= expected + tolerance))
		fail_msg("%g is not within %g of %g", value, tolerance, expected);
}

static inline void assert_done(struct cal_error *error)
{
	assert_string_equal(error ? error->message : "", "");
}

static inline void assert_refused(struct cal_error *error)
{
	assert_non_null(error);
	cal_error_free(error);
}
