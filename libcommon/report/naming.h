// Decides which modules and functions count as the same in a report, across runs, builds and the two sides of a
// comparison. Each such thing gets a dense key, and one of its rows stands for it.
#pragma once

#include "cal/profile.h"

struct cal_naming {
	const struct cal_profile *profile;
	struct cal_strings names;
	struct cal_numbers module_keys;	 // by module: its name in `names`
	struct cal_numbers module_ranks; // by module: the current side's newest build is highest
	struct cal_map aliases;		 // from the name of one of the baseline's modules to what it is called now

	struct cal_numbers function_keys;   // by function
	struct cal_numbers representatives; // by key: a function
	struct cal_numbers unknown_frames;  // by module: the frame of its locations that have none
	struct cal_map plain_files;	    // by string: its name in `names`
};

// Adds to the profile's tables.
void cal_naming_init(struct cal_naming *naming, const struct cal_profile *profile);
void cal_naming_release(struct cal_naming *naming);

// Never 0: a location with no name has a frame in its module's function "[unknown]".
uint64_t cal_naming_frame(const struct cal_naming *naming, uint64_t location);

// The key of a module's or program's path: its last part, as the current side calls it.
uint64_t cal_naming_path_key(struct cal_naming *naming, const char *path);

// The key of a source file: one for all spellings of its path.
uint64_t cal_naming_file_key(struct cal_naming *naming, uint64_t file);

// Whether two modules are one build, and so share their addresses.
bool cal_is_same_build(const struct cal_tables *tables, uint64_t module, uint64_t other);

static inline bool cal_function_is_named(const struct cal_function *function)
{
	return function->linkage_name || function->file;
}

static inline const struct cal_function *cal_naming_function(const struct cal_naming *naming, uint64_t key)
{
	return cal_function_at(naming->profile->tables, naming->representatives.items[key]);
}
