#include "unit.h"

#include <sys/mman.h>

#include "../../libcommon/stream/format.h"
#include "cal/file.h"
#include "cal/stream.h"

// Returns the encoded size.
static size_t round_trip(const uint64_t *cells, size_t count)
{
	CAL_AUTO_ARRAY struct cal_buffer encoded = { 0 };
	CAL_AUTO_FREE uint64_t *decoded = cal_allocate(count, sizeof(*decoded));
	cal_column_encode(&encoded, cells, count, 1);
	struct cal_cursor cursor = cal_cursor_over(cal_buffer_bytes(&encoded));
	cal_column_decode(&cursor, decoded, count, 1);
	assert_false(cursor.failed || cal_cursor_left(&cursor));
	assert_memory_equal(decoded, cells, count * sizeof(*cells));
	return encoded.count;
}

TEST(columns_of_any_numbers_come_back)
{
	uint64_t cells[50];
	for (uint64_t seed = 0; seed < 100000;) {
		uint64_t step = next_random(&seed) >> next_random(&seed) % 64;
		uint64_t noise_shift = next_random(&seed) % 64;
		for (size_t i = 0; i < CAL_COUNT(cells); i++)
			cells[i] = i * step + (next_random(&seed) >> noise_shift);
		round_trip(cells, next_random(&seed) % CAL_COUNT(cells) + 1);
	}
}

TEST(steady_columns_take_a_few_bytes)
{
	uint64_t cells[1000] = { 0 };
	assert_int_equal(round_trip(cells, CAL_COUNT(cells)), 1);
	for (size_t i = 0; i < CAL_COUNT(cells); i++)
		cells[i] = 5000 + 997 * i;
	assert_int_equal(round_trip(cells, CAL_COUNT(cells)), 5);
}

static struct cal_error *write_frame(void *descriptor, struct cal_bytes frame)
{
	return cal_write_all(*(int *)descriptor, frame.data, frame.size) ? NULL : cal_fail_errno("write");
}

// More than fits one record or one frame, in every way.
TEST(the_writer_keeps_within_the_readers_limits)
{
	CAL_AUTO(cal_tables) tables = cal_tables_new();
	CAL_AUTO_FREE uint64_t *large = cal_allocate(CAL_MAX_STRING_SIZE, 2);
	for (*large = 0; *large < 20; ++*large)
		cal_bytes_id(tables, large, 2 * (size_t)CAL_MAX_STRING_SIZE);
	cal_rows_extend(&tables->rows[CAL_RUNS], 500000);
	CAL_AUTO_CLOSE int file = memfd_create("stream", 0);
	CAL_AUTO(cal_writer) writer = cal_writer_new(tables, write_frame, &file);
	assert_done(cal_writer_finish(writer));

	CAL_AUTO_FREE char *path = cal_format("/proc/self/fd/%d", file);
	CAL_AUTO(cal_reader) reader = NULL;
	assert_done(cal_reader_open(path, &reader));
	struct cal_record *record = NULL;
	do
		assert_done(cal_reader_next(reader, &record));
	while (record);
	const struct cal_tables *read = cal_reader_tables(reader);
	assert_int_equal(cal_count(read, CAL_RUNS), 500000);
	assert_int_equal(cal_string_bytes(read, 20).size, CAL_MAX_STRING_SIZE);
	assert_int_equal(cal_string(read, 20)[0], 19);
}

RUN_TESTS(cmocka_unit_test(columns_of_any_numbers_come_back), cmocka_unit_test(steady_columns_take_a_few_bytes),
	  cmocka_unit_test(the_writer_keeps_within_the_readers_limits))
