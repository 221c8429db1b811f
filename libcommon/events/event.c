// Finds events by name, through libpfm4.
#include "cal/events.h"

#include <ctype.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <strings.h>

// libpfm4's own header for this clashes with the kernel's.
struct encoding_request {
	struct perf_event_attr *attributes;
	char **full_name;
	size_t size;
	int index;
	int cpu;
	int flags;
	int padding;
};

static struct cal_error *encode(const char *name, struct perf_event_attr *attributes)
{
	int result = pfm_initialize();
	struct encoding_request request = { .attributes = attributes, .size = sizeof(request) };
	if (result == PFM_SUCCESS)
		result = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
	pfm_terminate();
	return result == PFM_SUCCESS ? NULL : cal_fail_usage("event '%s': %s", name, pfm_strerror(result));
}

struct cal_error *cal_event_resolve(const char *name, struct cal_event *out)
{
	*out = (struct cal_event){ .attributes.size = sizeof(out->attributes) };
	for (size_t i = 0; name[i] && i + 1 < sizeof(out->name); i++)
		out->name[i] = (char)tolower((unsigned char)name[i]);

	// The default needs no tables, and loading them takes 2 ms.
	struct perf_event_attr *attributes = &out->attributes;
	if (!strcasecmp(name, "cpu-clock")) {
		attributes->type = PERF_TYPE_SOFTWARE;
		attributes->config = PERF_COUNT_SW_CPU_CLOCK;
	} else {
		CAL_TRY(encode(name, attributes));
	}
	out->is_clock = attributes->type == PERF_TYPE_SOFTWARE && (attributes->config == PERF_COUNT_SW_CPU_CLOCK ||
								   attributes->config == PERF_COUNT_SW_TASK_CLOCK);
	return NULL;
}
