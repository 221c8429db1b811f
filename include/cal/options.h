// One table of options serves the command line, settings files and --help.
#pragma once

#include "cal/array.h"
#include "cal/console.h"
#include "cal/error.h"

// Stores `text` in `field`. It is NULL for a flag on the command line, and otherwise outlives the settings.
typedef struct cal_error *cal_option_parser(const char *text, void *field);

enum cal_option_flags {
	CAL_NOT_IN_FILES = 1 << 0,    // it chooses a file to write or widens what is measured, which a file must not
	CAL_ADDS_UP = 1 << 1,	      // repeating it adds to a list, but a higher source's list replaces a lower one's
	CAL_NAMES_NEXT_FILE = 1 << 2, // of settings, which cannot set it again
};

// A table ends with a zeroed option.
struct cal_option {
	const char *name;
	char letter;
	const char *value_name; // NULL for a flag
	cal_option_parser *parse;
	size_t offset;	  // of the field
	const char *help; // NULL for one that only files set
	uint64_t flags;
};

// A table whose fields lie `offset` bytes into the tool's settings. A list ends with a zeroed group.
struct cal_option_group {
	const struct cal_option *options;
	size_t offset;
};

// The parsers of common fields, with the type of each.
cal_option_parser cal_parse_flag;     // bool
cal_option_parser cal_parse_text;     // const char *
cal_option_parser cal_parse_word;     // struct cal_words, added to
cal_option_parser cal_parse_count;    // uint64_t
cal_option_parser cal_parse_positive; // uint64_t, not 0
cal_option_parser cal_parse_percent;  // double, 0 to 100; the sign is optional
cal_option_parser cal_parse_time;     // uint64_t nanoseconds, from "10s", "500ms" or "2m"; a bare number is seconds

// Finds `text`, in any letter case, among `count` items that each begin with a `const char *` name.
// The error lists the names.
CAL_CHECKED struct cal_error *cal_parse_choice(const char *text, const void *items, size_t count, size_t item_size,
					       size_t *index);
#define CAL_PARSE_CHOICE(text, items, index) cal_parse_choice(text, items, CAL_COUNT(items), sizeof((items)[0]), index)

// Cuts the next field off a list and trims it. *rest becomes NULL after the last, and stays so with "" for a result.
char *cal_next_field(char **rest, char separator);

// Removes one pair of quotes from around the text, in place.
char *cal_unquote(char *text);

// The values that a tool has been given, not yet applied: the command line's, then those of ever lower sources.
struct cal_settings;

// Adds the "name = value" lines of a settings file below all that is there. `origin` names it in messages.
CAL_CHECKED struct cal_error *cal_settings_add(struct cal_settings *settings, const char *origin, const char *text);

// For reading files apart from any command line, into `fields`. Their texts last as long as the settings.
struct cal_settings *cal_settings_new(const struct cal_option *options, void *fields);
void cal_settings_free(struct cal_settings *settings);
CAL_DEFINE_AUTO(cal_settings)

// Parses the values into their fields, the lowest source first.
CAL_CHECKED struct cal_error *cal_settings_apply(const struct cal_settings *settings);

// The value that counts of the option with CAL_NAMES_NEXT_FILE, or NULL. *origin is the file that gave it, or NULL.
const char *cal_settings_choose_file(struct cal_settings *settings, const char **origin);
// As if that option had no value.
void cal_settings_forget_choice(struct cal_settings *settings);

enum cal_status {
	CAL_STATUS_DONE = 0,
	CAL_STATUS_FAILURE = 1,
	CAL_STATUS_USAGE = 2,
	CAL_STATUS_GATE = 3,
	CAL_STATUS_DAMAGE = 4,
	// Of a tool that otherwise passes on a program's status:
	CAL_STATUS_OWN_FAILURE = 125,
	CAL_STATUS_CANNOT_RUN = 126,
	CAL_STATUS_NOT_FOUND = 127,
};

struct cal_invocation {
	const char *const *operands; // ends with NULL
	size_t operand_count;
	struct cal_console console;
	int status; // the exit status, unless an error is returned
};

struct cal_tool {
	const char *name;
	const char *operands; // for the usage line
	const char *summary;
	const struct cal_option_group *groups;
	struct cal_option_group file_group; // what files may also set, since they serve other tools too
	bool starts_program;		    // options end at the first operand, and the statuses from 125 apply
	struct cal_error *(*gather)(struct cal_settings *settings); // adds those of files; or NULL
	struct cal_error *(*run)(void *settings, struct cal_invocation *invocation);
};

// Parses the command line into `settings`, runs the tool, prints its error and returns the exit status.
int cal_tool_main(const struct cal_tool *tool, void *settings, int argc, char **argv);
