// A stand-in at the seam: a hybrid processor, whose small cores have no event "slots".
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cal/events.h"

enum {
	BIG_CORES = 4,
	SMALL_CORES = 10
};

static char sysfs[] = "/tmp/cal-sysfs-XXXXXX";
static bool is_privileged;

const char *cal_sysfs_path(void)
{
	return sysfs;
}

int cal_perf_open(struct perf_event_attr *attributes, struct cal_perf_target target, int leader)
{
	(void)target;
	(void)leader;
	bool is_missing = attributes->config == ((uint64_t)SMALL_CORES << 32 | PERF_COUNT_HW_BUS_CYCLES);
	errno = is_missing ? ENOENT : EACCES;
	return is_missing || (!attributes->exclude_kernel && !is_privileged) ? -1
									     : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void put(const char *name, const char *text)
{
	CAL_AUTO_FREE char *path = cal_format("%s/bus/event_source/devices/%s", sysfs, name);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = 0;
		mkdir(path, 0700);
	}
	FILE *file = fopen(path, "we");
	assert_true(file && fprintf(file, "%s\n", text) > 0 && !fclose(file));
}

static int make_sysfs(void **state)
{
	(void)state;
	memset(strrchr(sysfs, '-') + 1, 'X', strlen("XXXXXX"));
	assert_non_null(mkdtemp(sysfs));
	put("cpu_atom/type", "10");
	put("cpu_atom/cpus", "4-5,7");
	put("cpu_core/type", "4");
	put("cpu_core/cpus", "0-3");
	put("cpu_core/format/event", "config:0-7,32-35");
	put("cpu_core/format/umask", "config:8-15");
	put("cpu_core/format/ldlat", "config1:0-15");
	put("cpu_core/events/slots", "event=0x00,umask=0x4");
	return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

static int remove_sysfs(void **state)
{
	(void)state;
	return nftw(sysfs, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static struct cal_event resolved(const char *name)
{
	CAL_SCOPED(cal_catalog) catalog = { 0 };
	struct cal_event event;
	assert_done(cal_event_resolve(&catalog, name, &event));
	return event;
}

TEST(each_kind_of_core_gets_its_own_encoding)
{
	struct cal_event event = resolved("instructions");
	assert_int_equal(event.encodings[cal_event_encoding_for(&event, 3)].configs[0],
			 (uint64_t)BIG_CORES << 32 | PERF_COUNT_HW_INSTRUCTIONS);
	assert_int_equal(event.encodings[cal_event_encoding_for(&event, 7)].configs[0],
			 (uint64_t)SMALL_CORES << 32 | PERF_COUNT_HW_INSTRUCTIONS);
	event = resolved("r1c4");
	assert_int_equal(event.encodings[cal_event_encoding_for(&event, 4)].type, SMALL_CORES);
	assert_int_equal(event.encodings[cal_event_encoding_for(&event, 4)].configs[0], 0x1c4);
	event = resolved("icl::INST_RETIRED:ANY_P");
	assert_int_equal(cal_event_encoding_for(&event, 4), event.encoding_count);
	event = resolved("SLOTS");
	assert_int_equal(event.encodings[cal_event_encoding_for(&event, 0)].configs[0], 0x400);
	assert_int_equal(cal_event_encoding_for(&event, 4), event.encoding_count);
}

TEST(terms_go_where_the_format_says)
{
	struct cal_event event = resolved("cpu_core/event=0x1cd,umask=1,ldlat=30/");
	assert_int_equal(event.encodings[0].configs[0], 0x1000001cd);
	assert_int_equal(event.encodings[0].configs[1], 30);
	CAL_SCOPED(cal_catalog) catalog = { 0 };
	assert_refused(cal_event_resolve(&catalog, "cpu_core/umask=0x100/", &event));
	assert_refused(cal_event_resolve(&catalog, "cpu_core/mask=1/", &event));
}

TEST(only_a_level_that_was_not_named_gives_way)
{
	for (int privileged = 0; privileged < 2; privileged++) {
		is_privileged = privileged;
		struct cal_event event = resolved("cycles");
		assert_done(cal_event_try(&event, (struct perf_event_attr){ 0 }));
		assert_int_equal(event.level, privileged ? CAL_ALL_CODE : CAL_USER_CODE);
	}
	is_privileged = false;
	struct cal_event event = resolved("cycles:all");
	assert_refused(cal_event_try(&event, (struct perf_event_attr){ 0 }));
	event = resolved("context-switches");
	assert_refused(cal_event_try(&event, (struct perf_event_attr){ 0 }));
}

TEST(an_event_that_one_kind_of_core_refuses_is_refused)
{
	struct cal_event event = resolved("bus-cycles:user");
	assert_refused(cal_event_try(&event, (struct perf_event_attr){ 0 }));
}

#define WITH_SYSFS(test) cmocka_unit_test_setup_teardown(test, make_sysfs, remove_sysfs)

RUN_TESTS(WITH_SYSFS(each_kind_of_core_gets_its_own_encoding), WITH_SYSFS(terms_go_where_the_format_says),
	  WITH_SYSFS(only_a_level_that_was_not_named_gives_way),
	  WITH_SYSFS(an_event_that_one_kind_of_core_refuses_is_refused))
