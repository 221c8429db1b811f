// The processors' own events, from libpfm4.
#include "sources.h"

#include <dlfcn.h>
#include <perfmon/pfmlib.h>
#include <strings.h>

// Relocating its tables would take a quarter of the time of a short recording, so it is loaded when a name needs it.
#define LIBRARY "libpfm.so.4"
#define PFM(function) ((typeof(&pfm_##function))dlsym(RTLD_DEFAULT, "pfm_" #function))

// libpfm4's header for this clashes with the kernel's.
struct encoding_request {
	struct perf_event_attr *attributes;
	char **full_name;
	size_t size;
	int index;
	int cpu;
	int flags;
	int padding;
};

// Only the environment makes it encode other processors' events, and a measured program must not inherit that.
static struct cal_error *start(struct cal_catalog *catalog)
{
	static const char variable[] = "LIBPFM_ENCODE_INACTIVE";
	if (catalog->has_library)
		return NULL;
	if (!dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL))
		return cal_fail("%s", dlerror());
	bool was_set = getenv(variable);
	setenv(variable, "1", false);
	int result = PFM(initialize)();
	if (!was_set)
		unsetenv(variable);
	catalog->has_library = result == PFM_SUCCESS;
	return catalog->has_library ? NULL : cal_fail("libpfm4: %s", PFM(strerror)(result));
}

void cal_library_stop(struct cal_catalog *catalog)
{
	if (catalog->has_library)
		PFM(terminate)();
}

static bool read_entry(struct cal_catalog *catalog, int index, struct cal_event_entry *entry, bool *is_present)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	pfm_pmu_info_t unit = { .size = sizeof(unit) };
	if (PFM(get_event_info)(index, PFM_OS_NONE, &event) != PFM_SUCCESS ||
	    PFM(get_pmu_info)(event.pmu, &unit) != PFM_SUCCESS)
		return false;
	*is_present = unit.is_present;
	*entry = (struct cal_event_entry){
		.source = CAL_LIBRARY_EVENT,
		.name = cal_catalog_keep(catalog, event.name),
		.unit = cal_catalog_keep(catalog, unit.name),
		.meaning = cal_catalog_keep(catalog, event.desc ?: ""),
		.index = index,
	};
	return true;
}

struct cal_error *cal_library_list(struct cal_catalog *catalog)
{
	CAL_TRY(start(catalog));
	const char *wanted = catalog->other_processor;
	CAL_AUTO_ARRAY struct cal_buffer processors = { 0 };
	bool is_found = !wanted;
	for (int id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t unit = { .size = sizeof(unit) };
		if (PFM(get_pmu_info)((pfm_pmu_t)id, &unit) != PFM_SUCCESS || unit.type == PFM_PMU_TYPE_OS_GENERIC)
			continue;
		if (wanted && unit.type == PFM_PMU_TYPE_CORE)
			cal_buffer_printf(&processors, "%s%s", processors.count ? ", " : "", unit.name);
		if (wanted ? strcasecmp(wanted, unit.name) != 0 : !unit.is_present)
			continue;
		is_found = true;
		struct cal_event_entry entry;
		bool is_present = false;
		for (int index = unit.first_event; index >= 0; index = PFM(get_event_next)(index))
			if (read_entry(catalog, index, &entry, &is_present))
				cal_array_push(&catalog->entries, entry);
	}
	return is_found ? NULL
			: cal_fail_usage("libpfm4 knows no processor '%s'; it knows: %s", wanted,
					 cal_buffer_text(&processors));
}

// libpfm4 refuses some masks together that the processor takes. `plus` stands between two of them.
static struct cal_error *encode_union(struct cal_catalog *catalog, const char *text, const char *plus,
				      struct cal_event *event, struct cal_event_entry *entry)
{
	const char *colon = memrchr(text, ':', (size_t)(plus - text));
	if (!colon)
		return cal_fail_usage("event '%s': + joins two unit masks", text);
	CAL_AUTO_FREE char *left = cal_format("%.*s%s", (int)(plus - text), text, strchrnul(plus, ':'));
	CAL_AUTO_FREE char *right = cal_format("%.*s:%s", (int)(colon - text), text, plus + 1);
	CAL_TRY(cal_library_encode(catalog, left, event, entry));
	uint64_t config = event->encodings[0].configs[0];
	CAL_TRY(cal_library_encode(catalog, right, event, entry));
	event->encodings[0].configs[0] |= config;
	return NULL;
}

struct cal_error *cal_library_encode(struct cal_catalog *catalog, const char *text, struct cal_event *event,
				     struct cal_event_entry *entry)
{
	if (strchr(text, '+'))
		return encode_union(catalog, text, strchr(text, '+'), event, entry);
	CAL_TRY(start(catalog));
	struct perf_event_attr attributes = { .size = sizeof(attributes) };
	struct encoding_request request = { .attributes = &attributes, .size = sizeof(request) };
	CAL_AUTO_FREE char *spelled = cal_format("%s", text);
	for (char *at = spelled; (at = strchr(at, '-'));)
		*at = '_';
	int result = PFM(get_os_event_encoding)(spelled, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
	bool is_present = false;
	int index = result == PFM_SUCCESS ? request.index : PFM(find_event)(spelled);
	if (index < 0 || !read_entry(catalog, index, entry, &is_present) || result != PFM_SUCCESS)
		return cal_fail_usage("event '%s': %s; cal-events --describe lists an event's masks", text,
				      PFM(strerror)(result));
	event->encodings[0] =
		(struct cal_encoding){ .type = attributes.type,
				       .configs = { attributes.config, attributes.config1, attributes.config2 } };
	event->encoding_count = 1;
	cal_sysfs_confine(event->encodings);
	event->is_foreign = !is_present;
	if (attributes.exclude_kernel != attributes.exclude_user)
		event->level |= attributes.exclude_kernel ? CAL_USER_CODE : CAL_KERNEL_CODE;
	return NULL;
}

void cal_event_each_attribute(const struct cal_event_entry *entry,
			      void (*found)(void *context, bool is_mask, const char *name, const char *meaning),
			      void *context)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	if (entry->source != CAL_LIBRARY_EVENT ||
	    PFM(get_event_info)(entry->index, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS)
		return;
	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t attribute = { .size = sizeof(attribute) };
		if (PFM(get_event_attr_info)(entry->index, i, PFM_OS_PERF_EVENT, &attribute) == PFM_SUCCESS)
			found(context, attribute.type == PFM_ATTR_UMASK, attribute.name, attribute.desc ?: "");
	}
}
