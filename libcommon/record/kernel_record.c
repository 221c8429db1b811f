// The layouts are those of linux/perf_event.h.
#include "kernel_record.h"

#include "cal/cursor.h"

enum {
	WORD_SIZE = sizeof(uint64_t),
	BUILD_ID_ROOM = 20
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

static void read_sample(struct cal_cursor *cursor, const struct perf_event_attr *attributes,
			struct cal_kernel_record *record)
{
	record->event_id = optional_word(cursor, attributes, PERF_SAMPLE_IDENTIFIER);
	record->sample.ip = optional_word(cursor, attributes, PERF_SAMPLE_IP);
	if (attributes->sample_type & PERF_SAMPLE_TID)
		read_task(cursor, record);
	record->time_ns = optional_word(cursor, attributes, PERF_SAMPLE_TIME);
	record->sample.period = optional_word(cursor, attributes, PERF_SAMPLE_PERIOD);
	record->pieces[CAL_PIECE_CALL_CHAIN] = words(cursor, optional_word(cursor, attributes, PERF_SAMPLE_CALLCHAIN));

	record->sample.register_abi = optional_word(cursor, attributes, PERF_SAMPLE_REGS_USER);
	record->sample.register_mask = record->sample.register_abi ? attributes->sample_regs_user : 0;
	record->pieces[CAL_PIECE_REGISTERS] =
		words(cursor, (uint64_t)__builtin_popcountll(record->sample.register_mask));

	struct cal_bytes stack = cal_cursor_bytes(cursor, optional_word(cursor, attributes, PERF_SAMPLE_STACK_USER));
	uint64_t used = stack.size ? cal_cursor_u64(cursor) : 0;
	record->pieces[CAL_PIECE_STACK] = (struct cal_bytes){ stack.data, CAL_MIN(used, stack.size) };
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
	size_t size = WORD_SIZE * (size_t)__builtin_popcountll(attributes->sample_type & TRAILER_FIELDS);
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

bool cal_kernel_record_decode(const struct perf_event_attr *attributes, struct cal_bytes bytes,
			      struct cal_kernel_record *out)
{
	struct cal_cursor cursor = cal_cursor_over(bytes);
	*out = (struct cal_kernel_record){ .type = cal_cursor_u32(&cursor) };
	out->misc = (uint16_t)cal_cursor_u32(&cursor); // the size follows it
	if (out->type != PERF_RECORD_SAMPLE)
		read_trailer(&cursor, attributes, out);

	switch (out->type) {
	case PERF_RECORD_SAMPLE:
		read_sample(&cursor, attributes, out);
		break;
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
		out->count = cal_cursor_u64(&cursor);
		break;
	case PERF_RECORD_LOST:
		out->event_id = cal_cursor_u64(&cursor);
		out->count = cal_cursor_u64(&cursor);
		break;
	default:
		break;
	}
	return !cursor.failed;
}

void cal_chunk_add(struct cal_chunk *chunk, struct cal_kernel_record record)
{
	for (struct cal_bytes *piece = record.pieces; piece < record.pieces + CAL_COUNT(record.pieces); piece++) {
		piece->data = piece->size ? cal_arena_copy(&chunk->arena, piece->data, piece->size) : (const void *)"";
		chunk->size += piece->size;
	}
	record.order = chunk->records.count;
	chunk->size += sizeof(record);
	chunk->births += (record.type == PERF_RECORD_FORK) - (record.type == PERF_RECORD_EXIT);
	cal_array_push(&chunk->records, record);
}

static int compare_records(const void *left_item, const void *right_item)
{
	const struct cal_kernel_record *left = left_item;
	const struct cal_kernel_record *right = right_item;
	return CAL_COMPARE(left->time_ns, right->time_ns) ?: CAL_COMPARE(left->order, right->order);
}

void cal_chunk_sort(struct cal_chunk *chunk)
{
	cal_array_sort(&chunk->records, compare_records);
}

void cal_chunk_free(struct cal_chunk *chunk)
{
	if (!chunk)
		return;
	free(chunk->records.items);
	cal_arena_release(&chunk->arena);
	free(chunk);
}
