// The layouts are those of linux/perf_event.h.
#include "kernel_record.h"

#include "cal/cursor.h"

enum {
	WORD_SIZE = sizeof(uint64_t),
	BUILD_ID_ROOM = 20,
	BRANCH_WORDS = 3,
	BRANCH_COUNTERS = 1 << 19, // PERF_SAMPLE_BRANCH_COUNTERS, since Linux 6.8
};

// The fields that every record but a sample ends with, if they are selected.
#define TRAILER_FIELDS                                                                                   \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | \
	 PERF_SAMPLE_IDENTIFIER)

static uint64_t optional_word(struct cal_cursor *cursor, const struct perf_event_attr *attributes, uint64_t field)
{
	return attributes->sample_type & field ? cal_cursor_u64(cursor) : 0;
}

static struct cal_bytes words(struct cal_cursor *cursor, uint64_t count)
{
	return cal_cursor_bytes(cursor, CAL_MIN(count, UINT32_MAX) * WORD_SIZE);
}

static void read_task(struct cal_cursor *cursor, struct cal_kernel_record *record)
{
	record->pid = cal_cursor_u32(cursor);
	record->tid = cal_cursor_u32(cursor);
}

static uint64_t count_words(uint64_t fields)
{
	return (uint64_t)__builtin_popcountll(fields);
}

#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define MEMBER_FIELDS (PERF_FORMAT_ID | CAL_FORMAT_LOST)

static struct cal_bytes read_values(struct cal_cursor *cursor, uint64_t format)
{
	struct cal_cursor ahead = *cursor;
	bool is_group = format & PERF_FORMAT_GROUP;
	uint64_t count = is_group ? (uint32_t)cal_cursor_u64(&ahead) : 1;
	return words(cursor,
		     is_group + count_words(format & TIMES) + count * (1 + count_words(format & MEMBER_FIELDS)));
}

bool cal_counter_value_at(uint64_t read_format, struct cal_bytes bytes, size_t index, struct cal_counter_value *out)
{
	struct cal_cursor cursor = cal_cursor_over(bytes);
	uint64_t first = cal_cursor_u64(&cursor);
	out->reading.enabled_ns = read_format & PERF_FORMAT_TOTAL_TIME_ENABLED ? cal_cursor_u64(&cursor) : 0;
	out->reading.running_ns = read_format & PERF_FORMAT_TOTAL_TIME_RUNNING ? cal_cursor_u64(&cursor) : 0;
	words(&cursor, index * (1 + count_words(read_format & MEMBER_FIELDS)));
	out->reading.value = read_format & PERF_FORMAT_GROUP ? cal_cursor_u64(&cursor) : first;
	out->id = read_format & PERF_FORMAT_ID ? cal_cursor_u64(&cursor) : 0;
	out->lost = read_format & CAL_FORMAT_LOST ? cal_cursor_u64(&cursor) : 0;
	return !cursor.failed;
}

static struct cal_bytes read_branches(struct cal_cursor *cursor, const struct perf_event_attr *attributes)
{
	uint64_t count = (uint32_t)cal_cursor_u64(cursor);
	words(cursor, !!(attributes->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX));
	struct cal_bytes branches = words(cursor, count * BRANCH_WORDS);
	words(cursor, attributes->branch_sample_type & BRANCH_COUNTERS ? count : 0);
	return branches;
}

static void read_user_state(struct cal_cursor *cursor, const struct perf_event_attr *attributes,
			    struct cal_kernel_record *record)
{
	record->sample.register_abi = (uint8_t)optional_word(cursor, attributes, PERF_SAMPLE_REGS_USER);
	record->sample.register_mask = record->sample.register_abi ? attributes->sample_regs_user : 0;
	record->pieces[CAL_PIECE_REGISTERS] = words(cursor, count_words(record->sample.register_mask));
	struct cal_bytes stack = cal_cursor_bytes(cursor, optional_word(cursor, attributes, PERF_SAMPLE_STACK_USER));
	uint64_t used = stack.size ? cal_cursor_u64(cursor) : 0;
	record->pieces[CAL_PIECE_STACK] = (struct cal_bytes){ stack.data, CAL_MIN(used, stack.size) };
}

static void read_sample(struct cal_cursor *cursor, const struct perf_event_attr *attributes,
			struct cal_kernel_record *record)
{
	uint64_t fields = attributes->sample_type;
	optional_word(cursor, attributes, PERF_SAMPLE_IDENTIFIER);
	record->sample.ip = optional_word(cursor, attributes, PERF_SAMPLE_IP);
	if (fields & PERF_SAMPLE_TID)
		read_task(cursor, record);
	record->time_ns = optional_word(cursor, attributes, PERF_SAMPLE_TIME);
	record->sample.data_address = optional_word(cursor, attributes, PERF_SAMPLE_ADDR);
	optional_word(cursor, attributes, PERF_SAMPLE_ID);
	optional_word(cursor, attributes, PERF_SAMPLE_STREAM_ID);
	record->cpu = (uint32_t)optional_word(cursor, attributes, PERF_SAMPLE_CPU);
	record->sample.period = fields & PERF_SAMPLE_PERIOD ? cal_cursor_u64(cursor)
				: attributes->freq	    ? 1
							    : attributes->sample_period;
	if (fields & PERF_SAMPLE_READ)
		record->pieces[CAL_PIECE_VALUES] = read_values(cursor, attributes->read_format);
	if (fields & PERF_SAMPLE_CALLCHAIN)
		record->pieces[CAL_PIECE_CALL_CHAIN] = words(cursor, cal_cursor_u64(cursor));
	if (fields & PERF_SAMPLE_RAW)
		record->pieces[CAL_PIECE_RAW] = cal_cursor_bytes(cursor, cal_cursor_u32(cursor));
	if (fields & PERF_SAMPLE_BRANCH_STACK)
		record->pieces[CAL_PIECE_BRANCHES] = read_branches(cursor, attributes);
	if (fields & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER))
		read_user_state(cursor, attributes, record);
	record->sample.latency = (uint32_t)optional_word(cursor, attributes, PERF_SAMPLE_WEIGHT_TYPE);
	record->sample.data_source = optional_word(cursor, attributes, PERF_SAMPLE_DATA_SRC);
}

static void read_name(struct cal_cursor *cursor, struct cal_kernel_record *record)
{
	const char *name = cal_cursor_text(cursor);
	record->pieces[CAL_PIECE_NAME] = (struct cal_bytes){ (const uint8_t *)name, strlen(name) };
}

static void read_mapping(struct cal_cursor *cursor, struct cal_kernel_record *record)
{
	read_task(cursor, record);
	record->mapping.start = cal_cursor_u64(cursor);
	record->mapping.size = cal_cursor_u64(cursor);
	record->mapping.file_offset = cal_cursor_u64(cursor);
	if (record->type == PERF_RECORD_MMAP) {
		read_name(cursor, record);
		return;
	}
	if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t size = (uint8_t)cal_cursor_u32(cursor);
		struct cal_bytes room = cal_cursor_bytes(cursor, BUILD_ID_ROOM);
		record->pieces[CAL_PIECE_BUILD_ID] = (struct cal_bytes){ room.data, CAL_MIN(size, room.size) };
	} else {
		cal_cursor_u64(cursor); // the device
		record->mapping.inode = cal_cursor_u64(cursor);
		cal_cursor_u64(cursor); // the inode's generation
	}
	cal_cursor_u64(cursor); // the protection and the flags
	read_name(cursor, record);
}

static void read_trailer(struct cal_cursor *cursor, const struct perf_event_attr *attributes,
			 struct cal_kernel_record *record)
{
	size_t size = WORD_SIZE * count_words(attributes->sample_type & TRAILER_FIELDS);
	if (!attributes->sample_id_all)
		return;
	if (size > cal_cursor_left(cursor)) {
		cal_cursor_fail(cursor);
		return;
	}
	cursor->end -= size;
	struct cal_cursor trailer = cal_cursor_over((struct cal_bytes){ cursor->end, size });
	optional_word(&trailer, attributes, PERF_SAMPLE_TID);
	record->time_ns = optional_word(&trailer, attributes, PERF_SAMPLE_TIME);
}

bool cal_kernel_record_decode(const struct cal_record_shape *shape, struct cal_bytes bytes,
			      struct cal_kernel_record *out)
{
	const struct perf_event_attr *attributes = &shape->attributes;
	struct cal_cursor cursor = cal_cursor_over(bytes);
	struct cal_counter_value value;
	*out = (struct cal_kernel_record){ .type = cal_cursor_u32(&cursor),
					   .event = shape->event,
					   .stream = shape->stream };
	out->misc = (uint16_t)cal_cursor_u32(&cursor); // the size follows it
	if (out->type != PERF_RECORD_SAMPLE)
		read_trailer(&cursor, attributes, out);

	switch (out->type) {
	case PERF_RECORD_SAMPLE:
		read_sample(&cursor, attributes, out);
		out->type = shape->own_type ?: out->type;
		break;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		read_mapping(&cursor, out);
		break;
	case PERF_RECORD_COMM:
		read_task(&cursor, out);
		read_name(&cursor, out);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		out->pid = cal_cursor_u32(&cursor);
		out->parent.pid = cal_cursor_u32(&cursor);
		out->tid = cal_cursor_u32(&cursor);
		out->parent.tid = cal_cursor_u32(&cursor);
		break;
	case PERF_RECORD_READ:
		read_task(&cursor, out);
		cal_counter_value_at(attributes->read_format, read_values(&cursor, attributes->read_format), 0, &value);
		out->reading = value.reading;
		break;
	case PERF_RECORD_LOST:
		cal_cursor_u64(&cursor); // the event
		out->count = cal_cursor_u64(&cursor);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		out->count = cal_cursor_u64(&cursor);
		break;
	default:
		break;
	}
	return !cursor.failed;
}

uint64_t cal_kernel_record_id(const struct perf_event_attr *attributes, struct cal_bytes bytes)
{
	struct cal_cursor cursor = cal_cursor_over(bytes);
	bool is_sample = (uint32_t)cal_cursor_u64(&cursor) == PERF_RECORD_SAMPLE;
	uint64_t fields = attributes->sample_type;
	if (!(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) || (!is_sample && !attributes->sample_id_all))
		return 0;
	uint64_t around = is_sample ? PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR
				    : PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	uint64_t distance = fields & PERF_SAMPLE_IDENTIFIER ? 0 : count_words(fields & around);
	words(&cursor, is_sample ? distance : cal_cursor_left(&cursor) / WORD_SIZE - 1 - distance);
	return cal_cursor_u64(&cursor);
}
