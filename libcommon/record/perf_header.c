#include "perf_header.h"

#include <stdio.h>

#include "cal/cursor.h"

enum feature {
	BUILD_IDS = 2,
	HOST = 3,
	KERNEL = 4,
	ARCHITECTURE = 6,
	CPU_COUNTS = 7,
	PROCESSOR = 8,
	COMMAND = 11,
	EVENT_NAMES = 12,
	DIRECTORY_FORMAT = 24,
};

enum {
	MAX_EVENTS = 4096,
	BUILD_ID_ROOM = 20,
	HAS_BUILD_ID_SIZE = 1 << 15, // in a record's `misc`
	NAME_UPDATE = 2,
};

void cal_perf_header_release(struct cal_perf_header *header)
{
	free(header->events.items);
	free(header->command.items);
	cal_map_release(&header->ids);
	cal_strings_release(&header->paths);
	cal_strings_release(&header->build_ids);
}

// Attributes grow from one Linux to the next.
struct cal_error *cal_perf_header_add_event(struct cal_perf_header *header, struct cal_bytes attributes,
					    struct cal_bytes ids)
{
	if (attributes.size < PERF_ATTR_SIZE_VER0 || header->events.count == MAX_EVENTS)
		return cal_fail_damage("its list of events is corrupt");
	struct cal_perf_event event = { 0 };
	memcpy(&event.shape.attributes, attributes.data, CAL_MIN(attributes.size, sizeof(event.shape.attributes)));
	cal_array_push(&header->events, event);
	struct cal_cursor cursor = cal_cursor_over(ids);
	for (uint64_t place = 0; cal_cursor_left(&cursor); place++)
		cal_map_set(&header->ids, cal_cursor_u64(&cursor), cal_pair(header->events.count, place));
	return NULL;
}

// A length, then a string that is padded to it.
static const char *read_string(struct cal_cursor *cursor)
{
	struct cal_cursor string = cal_cursor_over(cal_cursor_bytes(cursor, cal_cursor_u32(cursor)));
	return cal_cursor_text(&string);
}

static void add_build_id(struct cal_perf_header *header, struct cal_cursor *cursor)
{
	cal_cursor_u32(cursor); // the type
	uint64_t misc = cal_cursor_number(cursor, 2);
	uint64_t size = cal_cursor_number(cursor, 2);
	struct cal_cursor body = cal_cursor_over(cal_cursor_bytes(cursor, size - sizeof(struct perf_event_header)));
	cal_cursor_u32(&body); // the pid
	struct cal_bytes id = cal_cursor_bytes(&body, BUILD_ID_ROOM);
	uint8_t id_size = (uint8_t)cal_cursor_u32(&body);
	const char *path = cal_cursor_text(&body);
	if (cal_strings_intern_text(&header->paths, path) > header->build_ids.entries.count)
		cal_strings_append(&header->build_ids, id.data,
				   misc & HAS_BUILD_ID_SIZE ? CAL_MIN(id_size, id.size) : id.size);
}

// A mapping of the kernel has the name of a symbol after its path.
struct cal_bytes cal_perf_header_build_id(struct cal_perf_header *header, const char *path)
{
	size_t length = path[0] == '[' ? CAL_MIN(strcspn(path, "]") + 1, strlen(path)) : strlen(path);
	return cal_strings_bytes(&header->build_ids, cal_strings_find(&header->paths, path, length));
}

static void name_events(struct cal_perf_header *header, struct cal_cursor *cursor)
{
	uint32_t count = cal_cursor_u32(cursor);
	uint32_t attributes_size = cal_cursor_u32(cursor);
	for (size_t i = 0; i < CAL_MIN(count, header->events.count); i++) {
		cal_cursor_bytes(cursor, attributes_size);
		uint64_t id_count = cal_cursor_u32(cursor);
		snprintf(header->events.items[i].name, sizeof(header->events.items[i].name), "%s", read_string(cursor));
		cal_cursor_bytes(cursor, id_count * sizeof(uint64_t));
	}
}

static void read_command(struct cal_perf_header *header, struct cal_cursor *cursor)
{
	for (uint32_t count = cal_cursor_u32(cursor); count && !cursor->failed; count--) {
		const char *argument = read_string(cursor);
		cal_buffer_append(&header->command, argument, strlen(argument) + 1);
	}
}

struct cal_error *cal_perf_header_add_feature(struct cal_perf_header *header, uint64_t feature,
					      struct cal_cursor contents)
{
	struct cal_run_origin *origin = &header->origin;
	if (feature == DIRECTORY_FORMAT)
		return cal_fail("its samples are in other files, as 'perf record --threads' leaves them; join them "
				"with 'perf inject'");
	if (feature == HOST || feature == KERNEL || feature == PROCESSOR)
		snprintf(feature == HOST     ? origin->host
			 : feature == KERNEL ? origin->kernel
					     : origin->processor,
			 sizeof(origin->host), "%s", read_string(&contents));
	else if (feature == ARCHITECTURE)
		header->has_foreign_registers = strcmp(read_string(&contents), "x86_64") != 0;
	else if (feature == CPU_COUNTS)
		origin->cpu_count = cal_cursor_u64(&contents) >> 32; // those that are online
	else if (feature == COMMAND)
		read_command(header, &contents);
	else if (feature == EVENT_NAMES)
		name_events(header, &contents);
	while (feature == BUILD_IDS && cal_cursor_left(&contents))
		add_build_id(header, &contents);
	return NULL;
}

void cal_perf_header_update(struct cal_perf_header *header, uint32_t type, struct cal_bytes record)
{
	struct cal_cursor cursor = cal_cursor_over(record);
	if (type == CAL_PERF_BUILD_ID)
		add_build_id(header, &cursor);
	cal_cursor_u64(&cursor);
	if (type != CAL_PERF_EVENT_UPDATE || cal_cursor_u64(&cursor) != NAME_UPDATE)
		return;
	uint64_t place = cal_map_get(&header->ids, cal_cursor_u64(&cursor)) >> 32;
	if (place)
		snprintf(header->events.items[place - 1].name, sizeof(header->events.items->name), "%s",
			 cal_cursor_text(&cursor));
}
