// The events that drivers describe under /sys/bus/event_source, the tracepoints, and the lists of CPUs.
#include "sources.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/options.h"

#define UNITS "%s/bus/event_source/devices"

enum {
	MAX_FILE_SIZE = 1 << 16
};

// A list such as "0-3,8".
static void add_ranges(char *at, struct cal_numbers *numbers)
{
	for (; isdigit((unsigned char)*at); at += *at == ',') {
		uint64_t first = strtoull(at, &at, 10);
		uint64_t last = *at == '-' ? strtoull(at + 1, &at, 10) : first;
		for (uint64_t number = first; number <= last; number++)
			cal_array_push(numbers, number);
	}
}

static bool read_cpu_list(const char *path, struct cal_numbers *cpus)
{
	CAL_AUTO_ARRAY struct cal_buffer list = { 0 };
	if (!cal_read_file(path, MAX_FILE_SIZE, &list))
		return false;
	add_ranges(cal_buffer_text(&list), cpus);
	return true;
}

// Without sysfs, the CPUs are taken to be numbered without gaps.
void cal_online_cpus(struct cal_numbers *cpus)
{
	if (!read_cpu_list("/sys/devices/system/cpu/online", cpus))
		for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
			cal_array_push(cpus, (uint64_t)cpu);
}

struct matches {
	glob_t paths;
};

static void matches_release(struct matches *matches)
{
	globfree(&matches->paths);
}

static void find(struct matches *matches, const char *format, ...) CAL_PRINTF(2);

static void find(struct matches *matches, const char *format, ...)
{
	CAL_AUTO_FREE char *pattern = CAL_FORMAT_ARGUMENTS(format);
	*matches = (struct matches){ 0 };
	glob(pattern, 0, NULL, &matches->paths);
}

// Cuts the last part off a path, and returns it.
static const char *cut_last(char *path)
{
	char *slash = strrchr(path, '/');
	*slash = 0;
	return slash + 1;
}

// One line; NULL if there is no such file.
static char *read_unit_file(const char *unit, const char *folder, const char *name)
{
	CAL_AUTO_FREE char *path = cal_format(UNITS "/%s/%s/%s", cal_sysfs_path(), unit, folder, name);
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	if (!cal_read_file(path, MAX_FILE_SIZE, &text))
		return NULL;
	return cal_allocated(strndup(cal_buffer_text(&text), strcspn(cal_buffer_text(&text), "\n")));
}

void cal_sysfs_list(struct cal_catalog *catalog)
{
	CAL_SCOPED(matches) files;
	find(&files, UNITS "/*/events/*", cal_sysfs_path());
	for (size_t i = 0; i < files.paths.gl_pathc; i++) {
		char *path = files.paths.gl_pathv[i];
		const char *name = cut_last(path);
		cut_last(path);
		const char *unit = cut_last(path);
		bool is_new = !strchr(name, '.'); // the others give an event's scale and unit
		cal_array_each(entry, &catalog->entries)
			is_new &= strcmp(name, entry->name) != 0 && strcmp(name, entry->other_name ?: "") != 0;
		CAL_AUTO_FREE char *terms = is_new ? read_unit_file(unit, "events", name) : NULL;
		CAL_AUTO_FREE char *meaning = terms ? cal_format("%s/%s/", unit, terms) : NULL;
		if (meaning)
			cal_array_push(&catalog->entries, (struct cal_event_entry){
								  .source = CAL_SYSFS_EVENT,
								  .name = cal_catalog_keep(catalog, name),
								  .unit = cal_catalog_keep(catalog, unit),
								  .meaning = cal_catalog_keep(catalog, meaning),
							  });
	}
}

// The unit's type, and the CPUs that have it if those are not all.
static bool start_encoding(const char *unit, struct cal_encoding *encoding)
{
	CAL_AUTO_FREE char *type = read_unit_file(unit, ".", "type");
	CAL_AUTO_FREE char *path = cal_format(UNITS "/%s/cpus", cal_sysfs_path(), unit);
	CAL_AUTO_ARRAY struct cal_numbers cpus = { 0 };
	*encoding = (struct cal_encoding){ .type = (uint32_t)strtoul(type ?: "", NULL, 10),
					   .is_for_some_cpus = read_cpu_list(path, &cpus) };
	cal_array_each(cpu, &cpus)
		CPU_SET(*cpu, &encoding->cpus);
	return type;
}

// A format such as "config:0-7,32-35" says which bits take the value's.
static struct cal_error *place_term(const char *unit, const char *name, uint64_t value, uint64_t *configs)
{
	bool is_whole = !strcmp(name, "config") || !strcmp(name, "config1") || !strcmp(name, "config2");
	CAL_AUTO_FREE char *format = is_whole ? cal_format("%s:0-63", name) : read_unit_file(unit, "format", name);
	char *at = format ? strchr(format, ':') : NULL;
	size_t word = at && isdigit((unsigned char)at[-1]) ? (size_t)(at[-1] - '0') : 0;
	if (!at || word > 2)
		return cal_fail_usage("%s has no event or term '%s'", unit, name);
	CAL_AUTO_ARRAY struct cal_numbers bits = { 0 };
	add_ranges(at + 1, &bits);
	cal_array_each(bit, &bits) {
		configs[word] = (configs[word] & ~(UINT64_C(1) << *bit % 64)) | (value & 1) << *bit % 64;
		value >>= 1;
	}
	return value ? cal_fail_usage("the value of '%s' is too large", name) : NULL;
}

static struct cal_error *apply_terms(const char *unit, const char *terms, bool may_name_events,
				     struct cal_encoding *encoding)
{
	CAL_AUTO_FREE char *copy = cal_format("%s", terms);
	for (char *rest = copy; rest;) {
		char *value = cal_next_field(&rest, ',');
		const char *name = cal_next_field(&value, '=');
		CAL_AUTO_FREE char *event =
			may_name_events && !value && *name ? read_unit_file(unit, "events", name) : NULL;
		char *end = NULL;
		errno = 0;
		uint64_t number = value ? strtoull(value, &end, 0) : 1;
		if (value && (!isdigit((unsigned char)*value) || *end || errno))
			return cal_fail_usage("'%s' needs a number", name);
		if (*name)
			CAL_TRY(event ? apply_terms(unit, event, false, encoding)
				      : place_term(unit, name, number, encoding->configs));
	}
	return NULL;
}

struct cal_error *cal_sysfs_encode_terms(const char *unit, const char *terms, struct cal_event *event)
{
	struct cal_encoding encoding;
	if (!start_encoding(unit, &encoding))
		return cal_fail_usage("this machine has no unit '%s' that counts events", unit);
	CAL_TRY(apply_terms(unit, terms, true, &encoding));
	CAL_AUTO_FREE char *leader_terms =
		strstr(terms, "mem-loads") ? read_unit_file(unit, "events", "mem-loads-aux") : NULL;
	struct cal_encoding leader = { 0 };
	CAL_TRY(apply_terms(unit, leader_terms ?: "", false, &leader)); // since Sapphire Rapids
	encoding.leader_config = strstr(terms, "mem-loads-aux") ? 0 : leader.configs[0];
	bool adds_cores = encoding.is_for_some_cpus && event->encodings[0].is_for_some_cpus;
	if (!event->encoding_count || (adds_cores && event->encoding_count < CAL_MAX_CORE_TYPES))
		event->encodings[event->encoding_count++] = encoding;
	return NULL;
}

struct cal_error *cal_sysfs_encode_name(const char *name, struct cal_event *event)
{
	CAL_SCOPED(matches) files;
	find(&files, UNITS "/*/events/%s", cal_sysfs_path(), name);
	for (size_t i = 0; i < files.paths.gl_pathc; i++) {
		cut_last(files.paths.gl_pathv[i]);
		cut_last(files.paths.gl_pathv[i]);
		CAL_TRY(cal_sysfs_encode_terms(cut_last(files.paths.gl_pathv[i]), name, event));
	}
	return NULL;
}

void cal_sysfs_spread_over_cores(struct cal_event *event)
{
	CAL_SCOPED(matches) units;
	find(&units, UNITS "/cpu_*", cal_sysfs_path());
	struct cal_encoding common = event->encodings[0];
	for (size_t i = 0; i < CAL_MIN(units.paths.gl_pathc, CAL_MAX_CORE_TYPES); i++) {
		struct cal_encoding *encoding = &event->encodings[i];
		start_encoding(cut_last(units.paths.gl_pathv[i]), encoding);
		memcpy(encoding->configs, common.configs, sizeof(common.configs));
		if (common.type != PERF_TYPE_RAW) {
			encoding->configs[0] |= (uint64_t)encoding->type << 32;
			encoding->type = common.type;
		}
		event->encoding_count = i + 1;
	}
}

void cal_sysfs_confine(struct cal_encoding *encoding)
{
	CAL_SCOPED(matches) units;
	find(&units, UNITS "/cpu_*", cal_sysfs_path());
	for (size_t i = 0; i < units.paths.gl_pathc; i++) {
		struct cal_encoding cores;
		if (start_encoding(cut_last(units.paths.gl_pathv[i]), &cores) && cores.type == encoding->type) {
			encoding->is_for_some_cpus = cores.is_for_some_cpus;
			encoding->cpus = cores.cpus;
		}
	}
}

// NULL where tracefs is not mounted, or is closed to this user.
static char *tracepoint_directory(void)
{
	static const char *const places[] = { "kernel/tracing", "kernel/debug/tracing" };
	for (size_t i = 0; i < CAL_COUNT(places); i++) {
		CAL_AUTO_FREE char *path = cal_format("%s/%s/events", cal_sysfs_path(), places[i]);
		if (!access(path, R_OK | X_OK))
			return CAL_TAKE(path);
	}
	return NULL;
}

bool cal_tracepoints_are_visible(void)
{
	CAL_AUTO_FREE char *directory = tracepoint_directory();
	return directory;
}

void cal_tracepoints_list(struct cal_catalog *catalog)
{
	CAL_AUTO_FREE char *directory = tracepoint_directory();
	CAL_SCOPED(matches) files = { 0 };
	if (directory)
		find(&files, "%s/*/*/id", directory);
	for (size_t i = 0; i < files.paths.gl_pathc; i++) {
		char *path = files.paths.gl_pathv[i];
		cut_last(path);
		const char *point = cut_last(path);
		CAL_AUTO_FREE char *name = cal_format("%s:%s", cut_last(path), point);
		cal_array_push(&catalog->entries, (struct cal_event_entry){
							  .source = CAL_TRACEPOINT,
							  .name = cal_catalog_keep(catalog, name),
							  .unit = "tracepoint",
							  .meaning = "A tracepoint in the kernel",
						  });
	}
}

bool cal_tracepoint_encode(const char *name, struct cal_event *event)
{
	const char *colon = strchr(name, ':');
	CAL_AUTO_FREE char *directory = colon && !strchr(name, '/') ? tracepoint_directory() : NULL;
	CAL_AUTO_FREE char *path =
		directory ? cal_format("%s/%.*s/%s/id", directory, (int)(colon - name), name, colon + 1) : NULL;
	int64_t id = path ? cal_read_number(path, -1) : -1;
	if (id < 0)
		return false;
	event->encodings[0] = (struct cal_encoding){ .type = PERF_TYPE_TRACEPOINT, .configs = { (uint64_t)id } };
	event->encoding_count = 1;
	static const char *const in_user_code[] = { "syscalls:", "uprobes:", "probe_", "sdt_" };
	event->is_only_in_kernel = true;
	for (size_t i = 0; i < CAL_COUNT(in_user_code); i++)
		event->is_only_in_kernel &= strncmp(name, in_user_code[i], strlen(in_user_code[i])) != 0;
	return true;
}
