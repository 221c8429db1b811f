// The patterns of a filter, and what they make of a stream's rows.
#pragma once

#include <regex.h>

#include "cal/filter.h"

enum cal_pattern_kind {
	CAL_MODULE_PATTERN,
	CAL_THREAD_PATTERN,
	CAL_PROCESS_PATTERN,
	CAL_EVENT_PATTERN
};

enum cal_process_name {
	CAL_BY_FILE,
	CAL_BY_ARGUMENT_0,
	CAL_BY_ARGUMENT_1
};

struct cal_pattern {
	enum cal_pattern_kind kind;
	const char *option;
	char *text;
	const char *event;	     // the generic one that the text stands for, or NULL
	enum cal_treatment handling; // a module is excluded by anything but CAL_MEASURE
	bool has_matched;
	bool matched_before; // the count started again

	enum cal_process_name process_name;
	unsigned origins; // a bit for each cal_origin; 0 for any
	bool is_regular;
	regex_t expression;
};

bool cal_filter_has(const struct cal_filter *filter, enum cal_pattern_kind kind);

// The keys that samples must have for the filter to tell.
uint64_t cal_filter_needed_keys(const struct cal_filter *filter);

bool cal_filter_keeps_module(struct cal_filter *filter, const char *path);
bool cal_filter_keeps_thread(struct cal_filter *filter, const char *name, uint64_t tid);
bool cal_filter_keeps_metric(struct cal_filter *filter, const struct cal_tables *tables, uint64_t metric);

// For the process alone: the caller sees to the children of an ignored one.
enum cal_treatment cal_filter_handling(struct cal_filter *filter, const struct cal_tables *tables, uint64_t process);
