#include "unit.h"

#include <signal.h>

#include "cal/cursor.h"
#include "cal/intern.h"
#include "cal/options.h"
#include "cal/queue.h"
#include "cal/text.h"
#include "cal/workers.h"

TEST(map_agrees_with_an_array)
{
	enum {
		KEYS = 500
	};
	CAL_SCOPED(cal_map) map = { 0 };
	uint64_t model[KEYS] = { 0 };
	for (uint64_t seed = 0; seed < 200000;) {
		uint64_t key = next_random(&seed) % KEYS;
		model[key] = next_random(&seed) % 3;
		if (model[key])
			cal_map_set(&map, key << 20, model[key]);
		else
			cal_map_remove(&map, key << 20);
		key = next_random(&seed) % KEYS;
		assert_int_equal(cal_map_get(&map, key << 20), model[key]);
	}
}

TEST(interners_give_dense_ids)
{
	CAL_SCOPED(cal_strings) strings = { 0 };
	assert_int_equal(cal_strings_append(&strings, "a\0b", 3), 1);
	assert_int_equal(cal_strings_intern(&strings, "a\0c", 3), 2);
	assert_int_equal(cal_strings_intern(&strings, "a\0b", 3), 1);
	assert_int_equal(cal_strings_intern_text(&strings, ""), 0);
	assert_int_equal(cal_strings_find(&strings, "a", 1), 0);

	CAL_SCOPED(cal_rows) rows;
	cal_rows_init(&rows, 2);
	for (uint64_t i = 0; i < 20000; i++)
		assert_int_equal(cal_rows_intern(&rows, (uint64_t[]){ 7, i % 10000 }), i % 10000 + 1);
}

TEST(cursor_fails_for_good_at_the_end)
{
	struct cal_cursor cursor =
		cal_cursor_over((struct cal_bytes){ (const uint8_t *)"\xe5\x8e\x26\xc0\xbb\x78hi", 8 });
	assert_int_equal(cal_cursor_varint(&cursor), 624485);
	assert_int_equal(cal_cursor_signed_varint(&cursor), -123456);
	assert_false(cursor.failed);
	assert_string_equal(cal_cursor_text(&cursor), "");
	assert_true(cursor.failed);
	assert_int_equal(cal_cursor_number(&cursor, 1), 0);
}

#define ASSERT_APPENDS(expected, function, ...)                       \
	do {                                                          \
		CAL_AUTO_ARRAY struct cal_buffer out = { 0 };         \
		function(&out, __VA_ARGS__);                          \
		assert_string_equal(cal_buffer_text(&out), expected); \
	} while (0)

TEST(text_is_printable_and_fits)
{
	cal_text_init();
	ASSERT_APPENDS("é\\x1b\\n\\xc3 \\xc2\\x9b", cal_text_append_printable, "é\x1b\n\xc3 \xc2\x9b");
	ASSERT_APPENDS("ab...hij", cal_text_append_fitted, "abcdefghij", 8, 2);
	ASSERT_APPENDS("...五六", cal_text_append_fitted, "一二三四五六", 8, 0);
	ASSERT_APPENDS("sh '' 'it'\\''s'", cal_text_append_command,
		       (struct cal_bytes){ (const uint8_t *)"sh\0\0it's", 9 });
	ASSERT_APPENDS("0.0012", cal_buffer_append_number, 12, 4);
	assert_string_equal(cal_text_count(-123456).text, "-123,456");
	assert_string_equal(cal_text_duration(999600).text, "1.00 ms");
	assert_string_equal(cal_text_duration(-45600000000).text, "-45.6 s");
}

TEST(values_as_people_type_them)
{
	uint64_t number = 0;
	assert_done(cal_parse_time("1.5 MS", &number));
	assert_int_equal(number, 1500000);
	assert_done(cal_parse_time("2m", &number));
	assert_int_equal(number, 120 * CAL_NS_PER_S);
	static const char *const wrong[] = { "", "-1s", "nan", "1e30", "1 day" };
	for (size_t i = 0; i < CAL_COUNT(wrong); i++)
		assert_refused(cal_parse_time(wrong[i], &number));
	assert_refused(cal_parse_count("99999999999999999999", &number));
}

TEST(names_match_whatever_their_case_and_separators)
{
	assert_true(cal_name_matches("cpucycles", "CPU_CYCLES", false));
	assert_true(cal_name_matches("CPU_CY", "cpu-cycles", true));
	assert_false(cal_name_matches("CPU_CY", "cpu-cycles", false));
	assert_int_equal(cal_name_distance("Page_Faults", "page-faults"), 0);
	assert_int_equal(cal_name_distance("kitten", "sitting"), 3);
}

static void append_item(void *seen, void *item)
{
	cal_buffer_append(seen, item, 1);
}

TEST(queue_keeps_order_under_back_pressure)
{
	static char letters[] = "abcdefghijklmnopqrstuvwxyz";
	CAL_AUTO_ARRAY struct cal_buffer seen = { 0 };
	struct cal_queue *queue = NULL;
	assert_done(cal_queue_start(append_item, &seen, 1, &queue));
	for (char *letter = letters; *letter; letter++)
		cal_queue_post(queue, letter, 1);
	cal_queue_free(queue);
	assert_string_equal(cal_buffer_text(&seen), letters);
}

static struct cal_error *run_job(void *context, size_t job, struct cal_buffer *result)
{
	(void)context;
	if (job % 5 == 1)
		raise(SIGKILL);
	cal_array_extend(result, job * 50000);
	return job % 5 == 2 ? cal_fail("refused") : NULL;
}

static void collect_job(void *counts, size_t job, struct cal_bytes result, const char *failure)
{
	((int *)counts)[job]++;
	assert_string_equal(failure ?: "", job % 5 == 1	  ? "the process that read it died"
					   : job % 5 == 2 ? "refused"
							  : "");
	assert_int_equal(result.size, failure ? 0 : job * 50000);
}

TEST(a_dead_worker_costs_one_job)
{
	int counts[20] = { 0 };
	cal_jobs_run(&(struct cal_jobs){ CAL_COUNT(counts), counts, run_job, collect_job });
	for (size_t job = 0; job < CAL_COUNT(counts); job++)
		assert_int_equal(counts[job], 1);
}

RUN_TESTS(cmocka_unit_test(map_agrees_with_an_array), cmocka_unit_test(interners_give_dense_ids),
	  cmocka_unit_test(cursor_fails_for_good_at_the_end), cmocka_unit_test(text_is_printable_and_fits),
	  cmocka_unit_test(values_as_people_type_them),
	  cmocka_unit_test(names_match_whatever_their_case_and_separators),
	  cmocka_unit_test(queue_keeps_order_under_back_pressure), cmocka_unit_test(a_dead_worker_costs_one_job))
