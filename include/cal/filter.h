// The filters that every tool shares: by module, thread, process, event and time.
#pragma once

#include "cal/options.h"
#include "cal/stream.h"

// A zeroed filter keeps everything. It remembers which of its patterns have matched.
struct cal_filter {
	CAL_ARRAY(struct cal_pattern *) patterns;
	bool has_times;
	uint64_t from_ns;
	uint64_t to_ns;
	struct cal_buffer text;		  // as options
	struct cal_strings names_seen[4]; // for each kind of pattern
};

// Their fields are a struct cal_filter. Only tools that read a stream take the second.
extern const struct cal_option cal_filter_options[];
extern const struct cal_option cal_reader_filter_options[];

void cal_filter_release(struct cal_filter *filter);

static inline bool cal_filter_is_active(const struct cal_filter *filter)
{
	return filter->text.count;
}

// Whether it has -p; and the first pid that that names, or NULL.
bool cal_filter_picks_processes(const struct cal_filter *filter);
const char *cal_filter_pid(const struct cal_filter *filter);

// Whether a struct cal_filter keeps the module. It changes nothing, so any thread may ask.
bool cal_filter_admits_module(const void *filter, const char *path);

// How many patterns have matched since the count last started.
size_t cal_filter_count_matched(struct cal_filter *filter, bool starts_again);

// Tells of each pattern that has matched nothing, and of what there was. Returns whether one of them picks what to
// keep. The filter may be NULL.
bool cal_filter_report_unmatched(const struct cal_filter *filter, struct cal_console *console);

// The filter as a stage of a recorder; NULL if it is not active. It tells the console of patterns that matched nothing.
struct cal_stage *cal_filter_stage_new(struct cal_filter *filter, struct cal_console *console);
void cal_stage_free(struct cal_stage *stage);
CAL_DEFINE_AUTO(cal_stage)
