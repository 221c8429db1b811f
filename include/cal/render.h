// Writes tables in one of the formats.
#pragma once

#include "cal/file.h"
#include "cal/options.h"
#include "cal/view_table.h"

struct cal_renderer {
	const struct cal_format *format;
	struct cal_output *output;
	struct cal_buffer text; // not yet written
	struct cal_error *error;
	size_t table_count;
	size_t row_count; // of the current table, continuations included

	size_t width; // of the terminal; 0 for no limit
	bool has_color;
};

struct cal_format {
	const char *name;
	const char *suffix;
	bool is_for_people;
	bool holds_one_table;
	const char *only_view; // or NULL
	void (*table)(struct cal_renderer *renderer, const struct cal_view_table *table);
	void (*finish)(struct cal_renderer *renderer); // or NULL
};

extern const struct cal_format cal_text_format;
extern const struct cal_format cal_markdown_format;
extern const struct cal_format cal_csv_format;
extern const struct cal_format cal_json_format;
extern const struct cal_format cal_lcov_format;

cal_option_parser cal_parse_format; // const struct cal_format *

// By the suffix of `path`, which may be NULL; else text.
const struct cal_format *cal_format_of_path(const char *path);

CAL_CHECKED struct cal_error *cal_renderer_open(struct cal_renderer *renderer, const struct cal_format *format,
						const char *path);
void cal_renderer_release(struct cal_renderer *renderer);
void cal_renderer_add(struct cal_renderer *renderer, const struct cal_view_table *table);
CAL_CHECKED struct cal_error *cal_renderer_finish(struct cal_renderer *renderer);

// For the formats: ends a line, and writes the text out when there is enough of it.
void cal_renderer_end_line(struct cal_renderer *renderer);
