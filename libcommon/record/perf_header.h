// What perf says of a recording, apart from the kernel's records: its events, its machine and its build ids.
#pragma once

#include "cal/map.h"
#include "collector.h"
#include "perf_file.h"

struct cal_perf_event {
	struct cal_record_shape shape; // its `event` is set once it is known to have a metric
	char name[256];		       // perf's, or empty
};

struct cal_perf_header {
	CAL_ARRAY(struct cal_perf_event) events;
	// By the kernel's id: the event's place plus 1, paired with that of the id among the event's.
	struct cal_map ids;
	struct cal_run_origin origin;
	bool has_foreign_registers; // of another architecture
	struct cal_buffer command;
	struct cal_strings paths;
	struct cal_strings build_ids; // by the id of the path
};

void cal_perf_header_release(struct cal_perf_header *header);

CAL_CHECKED struct cal_error *cal_perf_header_add_event(struct cal_perf_header *header, struct cal_bytes attributes,
							struct cal_bytes ids);
CAL_CHECKED struct cal_error *cal_perf_header_add_feature(struct cal_perf_header *header, uint64_t feature,
							  struct cal_cursor contents);
// Takes one of perf's own records.
void cal_perf_header_update(struct cal_perf_header *header, uint32_t type, struct cal_bytes record);

// Empty if it is not known.
struct cal_bytes cal_perf_header_build_id(struct cal_perf_header *header, const char *path);
