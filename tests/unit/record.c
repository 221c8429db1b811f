#include "unit.h"

#include "../../libcommon/record/periods.h"
#include "../../libcommon/record/ring.h"
#include "cal/target.h"

// The share of 1,000 ideal samples that falls in the first 30% of each of a workload's periods.
static double early_share(const struct cal_planned_event *plan, uint64_t workload_ns)
{
	double early = 0;
	for (size_t stream = 0; stream < plan->stream_count; stream++)
		for (uint64_t time_ns = 12345; time_ns < 1000 * plan->period; time_ns += plan->stream_periods[stream])
			early += time_ns % workload_ns < workload_ns * 3 / 10;
	return early / 1000;
}

TEST(varied_periods_keep_the_rate_and_lock_to_no_round_workload)
{
	struct cal_measurement measurement = { .sampling = { CAL_NS_PER_MS, true, 10, false, false, "cpu-clock",
							     false } };
	struct cal_planned_event plan = { .event.is_clock = true };
	assert_done(cal_periods_choose(&measurement, &plan));
	for (uint64_t seed = 0; seed < 200; seed++) {
		cal_periods_interleave(&plan, seed);
		assert_near(1e6 / (double)plan.stream_periods[0] + 1e6 / (double)plan.stream_periods[1], 1, 1e-5);
		static const uint64_t workloads_us[] = { 250, 500, 1000, 2000, 4000, 10000 };
		for (size_t i = 0; i < CAL_COUNT(workloads_us); i++)
			assert_near(early_share(&plan, workloads_us[i] * CAL_NS_PER_US), 0.3, 0.03);
	}
	measurement.sampling.variation = 0;
	assert_done(cal_periods_choose(&measurement, &plan));
	assert_near(early_share(&plan, CAL_NS_PER_MS), 1, 1e-9);
}

TEST(a_mapping_replaces_what_it_overlaps)
{
	enum {
		PAGES = 64
	};
	struct cal_mapped_files *files = NULL;
	assert_done(cal_mapped_files_new(false, &files));
	struct cal_space space = { 0 };
	uint64_t offsets[2 * PAGES] = { 0 };
	for (uint64_t seed = 0; seed < 6000;) {
		struct cal_mapping_notice notice = { .path = "/no/such/file", .file_offset = 1000 * (seed + 1) };
		notice.start = next_random(&seed) % PAGES;
		notice.size = next_random(&seed) % 12 + 1;
		cal_space_map(&space, files, &notice);
		for (uint64_t i = 0; i < notice.size; i++)
			offsets[notice.start + i] = notice.file_offset + i;
		for (uint64_t address = 0; address < CAL_COUNT(offsets); address++) {
			const struct cal_mapping *mapping = cal_space_find(&space, address);
			assert_int_equal(mapping ? mapping->file_offset + address - mapping->start : 0,
					 offsets[address]);
		}
		assert_int_equal(space.items[0].file->users, space.count);
	}
	cal_space_release(&space);
	cal_mapped_files_free(files);
}

struct fake_ring {
	struct perf_event_mmap_page control;
	uint64_t words[16];
};

static void put_record(struct fake_ring *fake, uint32_t type, const uint64_t *words, size_t count)
{
	uint64_t *head = (uint64_t *)&fake->control.data_head;
	for (size_t i = 0; i <= count; i++, *head += sizeof(*words))
		fake->words[*head / sizeof(*words) % CAL_COUNT(fake->words)] =
			i ? words[i - 1] : type | (count + 1) * sizeof(*words) << 48;
}

TEST(a_ring_wraps_trims_stacks_and_keeps_what_is_too_new)
{
	struct fake_ring fake = {
		.control = { .data_head = 104, .data_tail = 104, .data_offset = offsetof(struct fake_ring, words) }
	};
	struct cal_ring ring = { .control = &fake.control, .size = sizeof(fake.words) };
	ring.shape = &(struct cal_record_shape){ .attributes.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_STACK_USER };
	put_record(&fake, PERF_RECORD_SAMPLE, (uint64_t[]){ 10, 24, 0xaa, 0xbb, 0xcc, 16 }, 6);
	put_record(&fake, PERF_RECORD_LOST, (uint64_t[]){ 0, 7 }, 2);
	put_record(&fake, PERF_RECORD_SAMPLE, (uint64_t[]){ 30, 0 }, 2);

	CAL_AUTO(cal_chunk) chunk = CAL_NEW(struct cal_chunk);
	CAL_AUTO_ARRAY struct cal_buffer scratch = { 0 };
	chunk->horizon_ns = 20;
	cal_ring_drain(&ring, chunk, &scratch);
	assert_int_equal(ring.lost, 7);
	assert_int_equal(chunk->records.count, 1);
	struct cal_bytes stack = chunk->records.items[0].pieces[CAL_PIECE_STACK];
	assert_int_equal(stack.size, 16);
	assert_memory_equal(stack.data, ((uint64_t[]){ 0xaa, 0xbb }), 16);
	chunk->horizon_ns = 40;
	cal_ring_drain(&ring, chunk, &scratch);
	assert_int_equal(chunk->records.count, 2);
	assert_int_equal(fake.control.data_tail, fake.control.data_head);
}

RUN_TESTS(cmocka_unit_test(varied_periods_keep_the_rate_and_lock_to_no_round_workload),
	  cmocka_unit_test(a_mapping_replaces_what_it_overlaps),
	  cmocka_unit_test(a_ring_wraps_trims_stacks_and_keeps_what_is_too_new))
