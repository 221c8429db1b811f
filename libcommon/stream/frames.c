#include "frames.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>
#include <zstd_errors.h>

#include "format.h"

enum {
	READ_SIZE = 64 * 1024,
	MAX_LEADING_SIZE = 4 << 20,
	MAGIC_NUMBER_SIZE = 4,
	CHECKSUM_FLAG = 1 << 2, // in the byte after the magic number
};

struct cal_error *cal_frames_open(struct cal_frames *frames, const char *path)
{
	frames->descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY)
					       : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	if (frames->descriptor < 0)
		return cal_fail("%s", strerror(errno));
	frames->decompressor = cal_allocated(ZSTD_createDCtx());
	cal_array_reserve(&frames->input, READ_SIZE);
	return NULL;
}

void cal_frames_release(struct cal_frames *frames)
{
	cal_descriptor_close(&frames->descriptor);
	ZSTD_freeDCtx(frames->decompressor);
	free(frames->input.items);
	free(frames->contents.items);
}

static struct cal_bytes unread(const struct cal_frames *frames)
{
	return (struct cal_bytes){ frames->input.items + frames->consumed, frames->input.count - frames->consumed };
}

static void consume(struct cal_frames *frames, size_t size)
{
	frames->consumed += size;
	frames->position += size;
}

static bool is_readable(const struct cal_frames *frames, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = frames->descriptor, .events = POLLIN }, 1, timeout_ms) > 0;
}

static struct cal_error *read_more(struct cal_frames *frames)
{
	struct cal_buffer *input = &frames->input;
	if (frames->consumed) {
		input->count -= frames->consumed;
		memmove(input->items, input->items + frames->consumed, input->count);
		frames->consumed = 0;
	}
	cal_array_reserve(input, input->count + READ_SIZE);
	ssize_t got = read(frames->descriptor, input->items + input->count, input->capacity - input->count);
	if (got < 0 && errno != EINTR && errno != EAGAIN)
		return cal_fail("%s", strerror(errno));
	if (got < 0)
		is_readable(frames, -1);
	else
		input->count += (size_t)got;
	frames->at_end = got == 0;
	return NULL;
}

// Whether the bytes and the text agree as far as both go.
static bool agrees(struct cal_bytes bytes, const char *text, size_t size)
{
	return !memcmp(bytes.data, text, CAL_MIN(bytes.size, size));
}

// Input that does not start with a marker is a damaged stream if one follows soon enough, and otherwise none at all.
// *is_decided is false while more must be read to tell.
static struct cal_error *check_start(const struct cal_frames *frames, bool *is_decided)
{
	struct cal_bytes bytes = unread(frames);
	*is_decided = bytes.size && (agrees(bytes, CAL_MARKER, MAGIC_NUMBER_SIZE) ||
				     memmem(bytes.data, bytes.size, CAL_MARKER, CAL_MARKER_SIZE));
	if (*is_decided)
		return NULL;
	if (bytes.size >= MAGIC_NUMBER_SIZE && agrees(bytes, "PERFILE2", 8))
		return cal_error_new(CAL_ERROR_FOREIGN, "not a cal database but one of perf's");
	if (!frames->at_end && bytes.size < MAX_LEADING_SIZE)
		return NULL;
	return cal_error_new(CAL_ERROR_FOREIGN, bytes.size ? "not a cal database" : "the input is empty");
}

static struct cal_error *decompress(struct cal_frames *frames, struct cal_bytes frame)
{
	unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.size);
	if (size > CAL_MAX_FRAME_SIZE)
		return cal_fail_damage("the frame's size is not stated, or is over %d MiB", CAL_MAX_FRAME_SIZE >> 20);
	if (!(frame.data[MAGIC_NUMBER_SIZE] & CHECKSUM_FLAG))
		return cal_fail_damage("the frame has no checksum");
	cal_array_reserve(&frames->contents, size);
	size_t result = ZSTD_decompressDCtx(frames->decompressor, frames->contents.items, size, frame.data, frame.size);
	if (ZSTD_getErrorCode(result) == ZSTD_error_checksum_wrong)
		return cal_fail_damage("checksum mismatch");
	if (ZSTD_isError(result))
		return cal_fail_damage("corrupt data (%s)", ZSTD_getErrorName(result));
	frames->contents.count = result;
	consume(frames, frame.size);
	return NULL;
}

// Takes the frame at the front. *out is left alone if more of it must be read first.
static struct cal_error *take_frame(struct cal_frames *frames, enum cal_frames_item *out)
{
	struct cal_bytes bytes = unread(frames);
	size_t size = ZSTD_findFrameCompressedSize(bytes.data, bytes.size);
	bool is_short =
		bytes.size < CAL_MARKER_SIZE ? ZSTD_isError(size) : ZSTD_getErrorCode(size) == ZSTD_error_srcSize_wrong;
	if (is_short && !frames->at_end && bytes.size < CAL_MAX_FRAME_SIZE)
		return NULL;
	frames->frame_number++;
	if (is_short)
		return cal_fail_damage(frames->at_end ? "cut short" : "corrupt data (the frame does not end)");
	if (ZSTD_isError(size) || !agrees(bytes, "\x28\xb5\x2f\xfd", MAGIC_NUMBER_SIZE))
		return cal_fail_damage("corrupt data (not the start of a frame)");
	*out = CAL_INPUT_FRAME;
	return decompress(frames, (struct cal_bytes){ bytes.data, size });
}

static void skip_to_marker(struct cal_frames *frames)
{
	struct cal_bytes bytes = unread(frames);
	const uint8_t *marker = memmem(bytes.data, bytes.size, CAL_MARKER, CAL_MARKER_SIZE);
	size_t kept = frames->at_end ? 0 : CAL_MIN(bytes.size, CAL_MARKER_SIZE - 1);
	consume(frames, marker ? (size_t)(marker - bytes.data) : bytes.size - kept);
	frames->seeks_marker = !marker;
}

// Takes what has been read, as far as it goes: CAL_INPUT_PAUSE asks for more.
static struct cal_error *take_item(struct cal_frames *frames, enum cal_frames_item *out)
{
	*out = CAL_INPUT_PAUSE;
	if (frames->seeks_marker)
		skip_to_marker(frames);
	struct cal_bytes bytes = unread(frames);
	bool is_stream = frames->position || frames->frame_number;
	if (!is_stream)
		CAL_TRY(check_start(frames, &is_stream));
	if (!is_stream)
		return NULL;

	if (!bytes.size || frames->seeks_marker) {
		*out = frames->at_end ? CAL_INPUT_END : CAL_INPUT_PAUSE;
	} else if (bytes.size >= CAL_MARKER_SIZE && agrees(bytes, CAL_MARKER, CAL_MARKER_SIZE)) {
		consume(frames, CAL_MARKER_SIZE);
		*out = CAL_INPUT_MARKER;
	} else {
		return take_frame(frames, out);
	}
	return NULL;
}

struct cal_error *cal_frames_next(struct cal_frames *frames, enum cal_frames_item *out)
{
	for (;;) {
		CAL_TRY(take_item(frames, out));
		if (*out != CAL_INPUT_PAUSE) {
			frames->has_paused = false;
			return NULL;
		}
		if (!frames->has_paused && !is_readable(frames, 0)) {
			frames->has_paused = true;
			return NULL;
		}
		CAL_TRY(read_more(frames));
	}
}
