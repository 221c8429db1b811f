// Renders, compares and gates profiles.
#pragma once

#include "cal/profile.h"

enum cal_detail {
	CAL_DETAIL_UNSET,
	CAL_STATEMENTS = 1 << 0,
	CAL_INSTRUCTIONS = 1 << 1
};

struct cal_views {
	CAL_ARRAY_FIELDS(const struct cal_view *);
};

struct cal_report_settings {
	struct cal_inputs inputs;
	struct cal_filter filter;
	struct cal_symbol_settings symbols;

	const struct cal_format *format; // NULL to follow the output's suffix
	struct cal_views views;
	const char *sort_column;
	uint64_t top;	    // 0 if it is not set
	double min_percent; // negative if it is not set
	bool has_inlines;
	bool is_per_thread;
	bool is_per_process;
	bool explains_columns;

	unsigned detail; // of cal_detail
	uint64_t context_lines;
	struct cal_words source_maps; // each OLD=NEW

	struct cal_words baselines;
	CAL_ARRAY(struct cal_gate *) gates;
	bool is_strict;
};

// Its fields are a struct cal_report_settings.
extern const struct cal_option cal_report_options[];

void cal_report_settings_init(struct cal_report_settings *settings);
void cal_report_settings_release(struct cal_report_settings *settings);

// Sets the invocation's status to say whether the input was damaged, or a gate was exceeded.
CAL_CHECKED struct cal_error *cal_report_write(struct cal_report_settings *settings, struct cal_invocation *invocation);
