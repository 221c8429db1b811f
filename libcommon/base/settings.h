// The inside of a tool's settings.
#pragma once

#include "cal/arena.h"
#include "cal/options.h"

struct cal_bound_option {
	const struct cal_option *option;
	void *field;
};

struct cal_setting {
	const struct cal_bound_option *bound;
	const char *text;
	size_t source; // 0 for the command line
	const char *origin;
	int line;
};

struct cal_settings {
	CAL_ARRAY(struct cal_bound_option) options;
	CAL_ARRAY(struct cal_setting) values; // by source
	size_t file_count;
	bool has_chosen_file;
	struct cal_arena arena;
};

void cal_settings_bind(struct cal_settings *settings, const struct cal_option *options, void *fields);
void cal_settings_release(struct cal_settings *settings);
