// Reads the files and pipes of `perf record`, front to back: tools/perf/Documentation/perf.data-file-format.txt in
// Linux describes them.
#pragma once

#include "cal/array.h"
#include "cal/cursor.h"
#include "cal/error.h"

// perf's own records.
enum {
	CAL_PERF_FIRST_OWN = 64,
	CAL_PERF_ATTRIBUTES = CAL_PERF_FIRST_OWN,
	CAL_PERF_TRACING_DATA = 66,
	CAL_PERF_BUILD_ID = 67,
	CAL_PERF_ROUND = 68, // all that was written before the round before has been
	CAL_PERF_AUX_DATA = 71,
	CAL_PERF_EVENT_UPDATE = 78,
	CAL_PERF_FEATURE = 80,
	CAL_PERF_COMPRESSED = 81,
	CAL_PERF_COMPRESSED_2 = 83,
};

// What a file keeps in its header and trailer, a pipe has as records. The handler gets both in one way.
struct cal_perf_handler {
	void *context;
	struct cal_error *(*event)(void *context, struct cal_bytes attributes, struct cal_bytes ids);
	struct cal_error *(*feature)(void *context, uint64_t feature, struct cal_cursor contents);
	struct cal_error *(*record)(void *context, uint32_t type, struct cal_bytes record);
};

// Ends with CAL_ERROR_DAMAGE where the input is cut or corrupt, after all that came before.
CAL_CHECKED struct cal_error *cal_perf_file_read(int descriptor, const struct cal_perf_handler *handler);
