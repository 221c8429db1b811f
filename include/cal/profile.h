// Reads any number of databases as one, and copies or sums them.
#pragma once

#include "cal/filter.h"
#include "cal/map.h"

struct cal_inputs {
	struct cal_words paths; // files, directories of them, or "-"; with none, standard input or the latest recording
	struct cal_words lists; // files that name more
	struct cal_filter *filter; // or NULL
	struct cal_console *console;
	const char *output_path; // it must not be an input that turns out damaged; or NULL

	uint64_t needed_keys; // samples that lack one of these are an error
	const char *needed_by;
	uint64_t dropped_keys; // of runs, processes and threads: these are summed away while reading
	bool lists_unmeasured; // the processes that the filter leaves out keep their rows

	bool is_batch;	 // some paths come from a list or a directory
	bool is_damaged; // set by reading: the output covers what could be read
	struct cal_arena arena;
};

// Its fields are a struct cal_inputs.
extern const struct cal_option cal_input_options[];

// Takes the tool's operands and console, expands directories and lists, and lets a pipe outlast one Ctrl-C.
CAL_CHECKED struct cal_error *cal_inputs_prepare(struct cal_inputs *inputs, const char *const *operands,
						 struct cal_console *console);
void cal_inputs_release(struct cal_inputs *inputs);

// Gives each record of each input as it stands. Damage is told to the console, and then comes with no tables or record.
typedef struct cal_error *cal_record_handler(void *context, const struct cal_tables *tables, struct cal_record *record,
					     const char *damage);
CAL_CHECKED struct cal_error *cal_inputs_scan(struct cal_inputs *inputs, cal_record_handler *handler, void *context);

// Parses the keys of --by, as a uint64_t of those that are kept.
cal_option_parser cal_parse_keys;

// NULL if none of the needed keys has been dropped; otherwise it names one.
CAL_CHECKED struct cal_error *cal_keys_check(uint64_t dropped_keys, uint64_t needed_keys, const char *needed_by);

struct cal_symbol_settings {
	const char *search_path;
};

// Its fields are a struct cal_symbol_settings.
extern const struct cal_option cal_symbol_options[];

// Writes the inputs as one database. With `symbols`, it is symbolized on the way.
CAL_CHECKED struct cal_error *cal_copy(struct cal_inputs *inputs, const struct cal_symbol_settings *symbols);

// Writes the inputs summed by the kept keys; 0 stands for the usual ones.
CAL_CHECKED struct cal_error *cal_aggregate(struct cal_inputs *inputs, uint64_t kept_keys,
					    const struct cal_symbol_settings *symbols);

enum cal_side {
	CAL_CURRENT,
	CAL_BASELINE,
	CAL_SIDE_COUNT
};

// One metric's values on one side of a comparison, for each sum. It may be shorter than the sums.
struct cal_series {
	uint64_t metric;
	enum cal_side side;
	struct cal_numbers values;
};

struct cal_sum {
	uint32_t thread;
	uint32_t stack;
	uint32_t sides; // a bit for each that has samples here
	uint32_t tag;	// 0 if it has no time and no labels
};

struct cal_slice {
	uint64_t run;
	uint64_t filters;
};

// One side's own rows of the tables about runs: the two sides may hold different slices of one run.
struct cal_side_rows {
	bool joins_slices; // set by the caller: the slices of a run become one row, and are listed below
	struct cal_numbers ids[CAL_TABLE_COUNT];
	CAL_ARRAY(struct cal_slice) slices;
};

enum cal_kept_times {
	CAL_TIMES_OF_SERIES, // those of traces, and of samples with no stack
	CAL_ALL_TIMES,
	CAL_NO_TIMES
};

// Samples summed by thread, stack, labels and the times that are kept.
struct cal_profile {
	struct cal_tables *tables;
	CAL_ARRAY(struct cal_sum) sums;
	enum cal_kept_times kept_times; // set by the caller
	struct cal_map sum_places;	// by thread and stack, plus 1
	struct cal_strings tags;	// each the words of a struct cal_tag
	struct cal_numbers tag_places;	// likewise, by tag
	CAL_ARRAY(struct cal_series) series;

	struct cal_side_rows sides[CAL_SIDE_COUNT];
	struct cal_symbolizer *symbolizer; // or NULL
};

// With `symbols`, what it reads is symbolized.
struct cal_profile *cal_profile_new(const struct cal_symbol_settings *symbols, struct cal_console *console);
void cal_profile_free(struct cal_profile *profile);
CAL_DEFINE_AUTO(cal_profile)

CAL_CHECKED struct cal_error *cal_profile_read(struct cal_profile *profile, struct cal_inputs *inputs,
					       enum cal_side side);

static inline uint64_t cal_series_value(const struct cal_series *series, size_t sum)
{
	return sum < series->values.count ? series->values.items[sum] : 0;
}

// The first of a side's series whose metric is exact and has this name, or NULL.
const struct cal_series *cal_find_exact_series(const struct cal_profile *profile, const char *name, enum cal_side side);

#define CAL_NO_TIME UINT64_MAX

// CAL_NO_TIME if it has none.
uint64_t cal_sum_time(const struct cal_profile *profile, size_t sum);
// 0 if no sample has such a label.
uint64_t cal_find_label(const struct cal_tables *tables, const char *name, enum cal_label_type type);
// False if the sum lacks the label.
bool cal_sum_label(const struct cal_profile *profile, size_t sum, uint64_t label, uint64_t *value);

// The innermost frame at a location, or 0 if it has no name.
uint64_t cal_symbolizer_frame(const struct cal_symbolizer *symbolizer, uint64_t location);

// The frame of the function that holds the code.
uint64_t cal_outermost_frame(const struct cal_tables *tables, uint64_t frame);

// Adds the machine code of these functions to the tables, where it is missing and can be had.
// `code`, unless it is NULL, gets the row of each function that has some.
void cal_symbolizer_add_code(struct cal_symbolizer *symbolizer, const struct cal_numbers *functions,
			     struct cal_map *code);

// Adds a location, with its frame, for each stretch of the module's code that has a source line.
CAL_CHECKED struct cal_error *cal_symbolizer_add_lines(struct cal_symbolizer *symbolizer, uint64_t module);

enum cal_source_state {
	CAL_SOURCE_MATCHES,
	CAL_SOURCE_UNVERIFIED,
	CAL_SOURCE_CHANGED,
	CAL_SOURCE_MISSING
};

// Reads one of a module's source files from `path`, which is its recorded name or where that has been mapped to.
enum cal_source_state cal_source_read(const struct cal_tables *tables, uint64_t module, uint64_t file, const char *path,
				      struct cal_buffer *text);
