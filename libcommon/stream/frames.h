// The outer layer of the reader: splits an input into markers and checked, decompressed frames.
#pragma once

#include <zstd.h>

#include "cal/array.h"
#include "cal/error.h"

struct cal_frames {
	int descriptor;
	struct cal_buffer input;
	size_t consumed; // of `input`
	uint64_t position;
	uint64_t frame_number;
	bool at_end;
	bool has_paused;
	bool seeks_marker; // set it after damage

	ZSTD_DCtx *decompressor;
	struct cal_buffer contents; // of the latest frame
};

enum cal_frames_item {
	CAL_INPUT_END,
	CAL_INPUT_PAUSE,
	CAL_INPUT_MARKER,
	CAL_INPUT_FRAME
};

CAL_CHECKED struct cal_error *cal_frames_open(struct cal_frames *frames, const char *path);
void cal_frames_release(struct cal_frames *frames);
CAL_CHECKED struct cal_error *cal_frames_next(struct cal_frames *frames, enum cal_frames_item *out);
