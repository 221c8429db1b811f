// The keys that summing keeps or drops.
#include "cal/profile.h"

#define CODE_KEYS (CAL_KEY_FUNCTION | CAL_KEY_MODULE)
#define RUN_KEYS (CAL_KEY_RUN | CAL_KEY_HOST | CAL_KEY_RANK)

// A key brings along the coarser ones that follow from it. The finer come first.
static const struct {
	const char *name;
	uint64_t key;
	uint64_t implied;
} keys[] = {
	{ "process", CAL_KEY_PROCESS, RUN_KEYS | CAL_KEY_EXECUTABLE },
	{ "run", CAL_KEY_RUN, RUN_KEYS },
	{ "host", CAL_KEY_HOST, 0 },
	{ "rank", CAL_KEY_RANK, 0 },
	{ "executable", CAL_KEY_EXECUTABLE, 0 },
	{ "thread", CAL_KEY_THREAD, 0 },
	{ "stack", CAL_KEY_STACK, CODE_KEYS | CAL_KEY_LOCATION },
	{ "location", CAL_KEY_LOCATION, CODE_KEYS },
	{ "function", CAL_KEY_FUNCTION, CODE_KEYS },
	{ "module", CAL_KEY_MODULE, 0 },
};

struct cal_error *cal_parse_keys(const char *text, void *field)
{
	CAL_AUTO_FREE char *copy = cal_format("%s", text);
	for (char *rest = copy; rest;) {
		size_t index = 0;
		CAL_TRY(CAL_PARSE_CHOICE(cal_next_field(&rest, ','), keys, &index));
		*(uint64_t *)field |= keys[index].key | keys[index].implied;
	}
	return NULL;
}

struct cal_error *cal_keys_check(uint64_t dropped_keys, uint64_t needed_keys, const char *needed_by)
{
	uint64_t missing = dropped_keys & needed_keys;
	for (size_t i = 0; i < CAL_COUNT(keys); i++)
		if (missing & keys[i].key)
			return cal_fail("%s needs the key '%s', which cal-aggregate has dropped; keep it with --by",
					needed_by, keys[i].name);
	return missing ? cal_fail("%s needs the key 'time', which cal-aggregate always drops", needed_by) : NULL;
}
