#include "perf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "cal/file.h"

enum {
	PIPE_HEADER_SIZE = 16,
	FEATURE_WORDS = 4,
	READ_SIZE = 256 << 10,
	MAX_SECTION_SIZE = 256 << 20,
};

struct section {
	uint64_t offset;
	uint64_t size;
};

struct file_header {
	char magic[8];
	uint64_t size;
	uint64_t event_size;
	struct section events;
	struct section data;
	struct section unused;
	uint64_t features[FEATURE_WORDS];
};

// Bytes that have arrived, the last of which may be only part of a record.
struct flow {
	struct cal_buffer bytes;
	uint64_t skipped; // still to come, of the data that follows some records
	bool is_inflated;
};

struct reading {
	int descriptor;
	int copy; // of a file that came through a pipe, or -1
	const struct cal_perf_handler *handler;
	struct flow outer;
	struct flow inner; // one zstd stream runs through all compressed records
	ZSTD_DCtx *inflater;
};

static void reading_release(struct reading *reading)
{
	cal_descriptor_close(&reading->copy);
	free(reading->outer.bytes.items);
	free(reading->inner.bytes.items);
	ZSTD_freeDCtx(reading->inflater);
}

static struct cal_error *take_records(struct reading *reading, struct flow *flow);

static struct cal_error *inflate(struct reading *reading, struct cal_bytes compressed)
{
	reading->inflater = reading->inflater ?: cal_allocated(ZSTD_createDCtx());
	struct cal_buffer *bytes = &reading->inner.bytes;
	ZSTD_inBuffer in = { compressed.data, compressed.size, 0 };
	for (bool is_full = true; in.pos < in.size || is_full;) {
		cal_array_reserve(bytes, bytes->count + READ_SIZE);
		ZSTD_outBuffer out = { bytes->items + bytes->count, READ_SIZE, 0 };
		size_t result = ZSTD_decompressStream(reading->inflater, &out, &in);
		if (ZSTD_isError(result))
			return cal_fail_damage("a compressed record is corrupt (%s)", ZSTD_getErrorName(result));
		bytes->count += out.pos;
		is_full = out.pos == out.size;
		CAL_TRY(take_records(reading, &reading->inner));
	}
	return NULL;
}

static struct cal_bytes rest_of(struct cal_cursor *cursor)
{
	return cal_cursor_bytes(cursor, cal_cursor_left(cursor));
}

static struct cal_error *take_own_record(struct reading *reading, struct flow *flow, uint32_t type,
					 struct cal_bytes record)
{
	const struct cal_perf_handler *handler = reading->handler;
	struct cal_cursor body = cal_cursor_over(record);
	cal_cursor_u64(&body);
	if (type == CAL_PERF_ATTRIBUTES) {
		struct cal_cursor ahead = body;
		struct cal_bytes attributes = cal_cursor_bytes(&body, cal_cursor_u64(&ahead) >> 32);
		return handler->event(handler->context, attributes, rest_of(&body));
	}
	if (type == CAL_PERF_FEATURE) {
		uint64_t feature = cal_cursor_u64(&body);
		return handler->feature(handler->context, feature, body);
	}
	if (type == CAL_PERF_COMPRESSED || type == CAL_PERF_COMPRESSED_2) {
		struct cal_bytes compressed =
			type == CAL_PERF_COMPRESSED ? rest_of(&body) : cal_cursor_bytes(&body, cal_cursor_u64(&body));
		return flow->is_inflated || body.failed ? cal_fail_damage("a compressed record is corrupt")
							: inflate(reading, compressed);
	}
	if (type == CAL_PERF_TRACING_DATA || type == CAL_PERF_AUX_DATA)
		flow->skipped = type == CAL_PERF_AUX_DATA ? cal_cursor_u64(&body) : cal_cursor_u32(&body);
	return handler->record(handler->context, type, record);
}

static struct cal_error *take_records(struct reading *reading, struct flow *flow)
{
	struct cal_cursor cursor = cal_cursor_over(cal_buffer_bytes(&flow->bytes));
	for (;;) {
		flow->skipped -= cal_cursor_bytes(&cursor, CAL_MIN(flow->skipped, cal_cursor_left(&cursor))).size;
		struct perf_event_header header;
		if (cal_cursor_left(&cursor) < sizeof(header))
			break;
		memcpy(&header, cursor.at, sizeof(header));
		if (header.size < sizeof(header) || !header.type || header.type > UINT8_MAX)
			return cal_fail_damage("a record is corrupt");
		if (cal_cursor_left(&cursor) < header.size)
			break;
		struct cal_bytes record = cal_cursor_bytes(&cursor, header.size);
		CAL_TRY(header.type < CAL_PERF_FIRST_OWN
				? reading->handler->record(reading->handler->context, header.type, record)
				: take_own_record(reading, flow, header.type, record));
	}
	flow->bytes.count = cal_cursor_left(&cursor);
	memmove(flow->bytes.items, cursor.at, flow->bytes.count);
	return NULL;
}

// `size` is UINT64_MAX for all there is.
static struct cal_error *read_records(struct reading *reading, uint64_t size)
{
	struct cal_buffer *bytes = &reading->outer.bytes;
	uint64_t left = size;
	while (left) {
		cal_array_reserve(bytes, bytes->count + READ_SIZE);
		ssize_t count = read(reading->descriptor, bytes->items + bytes->count, CAL_MIN(left, READ_SIZE));
		if (count < 0 && errno != EINTR)
			return cal_fail_damage("%s", strerror(errno));
		if (!count)
			break;
		bytes->count += (size_t)CAL_MAX(count, 0);
		left -= (size_t)CAL_MAX(count, 0);
		CAL_TRY(take_records(reading, &reading->outer));
	}
	bool is_cut =
		bytes->count || reading->inner.bytes.count || reading->outer.skipped || (left && size != UINT64_MAX);
	return is_cut ? cal_fail_damage("it is cut short") : NULL;
}

static bool read_section(const struct reading *reading, struct section section, struct cal_buffer *contents)
{
	if (section.size > MAX_SECTION_SIZE)
		return false;
	cal_array_reserve(contents, section.size);
	contents->count = section.size;
	return cal_read_at(reading->descriptor, contents->items, section.size, section.offset);
}

static struct cal_error *read_events(const struct reading *reading, const struct file_header *header)
{
	CAL_AUTO_ARRAY struct cal_buffer events = { 0 };
	CAL_AUTO_ARRAY struct cal_buffer ids = { 0 };
	if (header->event_size <= sizeof(struct section) || !read_section(reading, header->events, &events))
		return cal_fail_damage("its list of events is corrupt");
	for (struct cal_cursor cursor = cal_cursor_over(cal_buffer_bytes(&events)); cal_cursor_left(&cursor);) {
		struct cal_bytes attributes = cal_cursor_bytes(&cursor, header->event_size - sizeof(struct section));
		struct section section = { .offset = cal_cursor_u64(&cursor) };
		section.size = cal_cursor_u64(&cursor);
		if (cursor.failed || !read_section(reading, section, &ids))
			return cal_fail_damage("its list of events is corrupt");
		CAL_TRY(reading->handler->event(reading->handler->context, attributes, cal_buffer_bytes(&ids)));
	}
	return NULL;
}

static struct cal_error *read_features(const struct reading *reading, const struct file_header *header)
{
	CAL_AUTO_ARRAY struct cal_buffer contents = { 0 };
	uint64_t offset = header->data.offset + header->data.size;
	for (uint64_t feature = 0; feature < 64 * (uint64_t)FEATURE_WORDS; feature++) {
		struct section section;
		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		if (!cal_read_at(reading->descriptor, &section, sizeof(section), offset) ||
		    !read_section(reading, section, &contents))
			return cal_fail_damage("it is cut short");
		offset += sizeof(section);
		CAL_TRY(reading->handler->feature(reading->handler->context, feature,
						  cal_cursor_over(cal_buffer_bytes(&contents))));
	}
	return NULL;
}

// A file's end says what its records mean, so one that cannot be sought is kept in memory first.
static struct cal_error *make_seekable(struct reading *reading, const struct file_header *header)
{
	if (lseek(reading->descriptor, 0, SEEK_CUR) >= 0)
		return NULL;
	reading->copy = memfd_create("perf.data", MFD_CLOEXEC);
	bool is_kept = reading->copy >= 0 && cal_write_all(reading->copy, header, sizeof(*header));
	for (ssize_t count = 1; is_kept && count > 0; is_kept = count >= 0)
		count = splice(reading->descriptor, NULL, reading->copy, NULL, READ_SIZE, 0);
	reading->descriptor = reading->copy;
	return is_kept ? NULL : cal_fail_errno("cannot keep it in memory");
}

// perf writes the size of the data when it has finished.
static struct cal_error *read_file(struct reading *reading, struct file_header *header)
{
	if (!cal_read_all(reading->descriptor, &header->event_size, sizeof(*header) - PIPE_HEADER_SIZE))
		return cal_fail_damage("it is cut short");
	CAL_TRY(make_seekable(reading, header));
	CAL_TRY(read_events(reading, header));
	CAL_AUTO(cal_error) damage =
		header->data.size ? read_features(reading, header) : cal_fail_damage("perf did not finish it");
	if (damage && damage->kind != CAL_ERROR_DAMAGE)
		return CAL_TAKE(damage);
	if (lseek(reading->descriptor, (off_t)header->data.offset, SEEK_SET) < 0)
		return cal_fail_damage("its header is corrupt");
	return read_records(reading, header->data.size ?: UINT64_MAX) ?: CAL_TAKE(damage);
}

struct cal_error *cal_perf_file_read(int descriptor, const struct cal_perf_handler *handler)
{
	CAL_SCOPED(reading) reading = {
		.descriptor = descriptor, .copy = -1, .handler = handler, .inner.is_inflated = true
	};
	struct file_header header = { 0 };
	if (!cal_read_all(descriptor, &header, PIPE_HEADER_SIZE) && errno != ENODATA)
		return cal_fail("%s", strerror(errno));
	if (!memcmp(header.magic, "2ELIFREP", sizeof(header.magic)))
		return cal_fail("it is from a big-endian machine");
	if (memcmp(header.magic, "PERFILE2", sizeof(header.magic)) != 0)
		return cal_fail("it is %s", *header.magic ? "not what perf record writes" : "empty");
	return header.size == PIPE_HEADER_SIZE ? read_records(&reading, UINT64_MAX) : read_file(&reading, &header);
}
