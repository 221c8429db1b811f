// The files whose code has run in any process, each with its places. Any thread may add to them.
#pragma once

#include <pthread.h>

#include "cal/intern.h"
#include "cal/proc.h"
#include "cal/translator.h"

struct cal_code_file {
	struct cal_mapping_notice notice; // it owns the path
	bool is_counted;
};

struct cal_code_files {
	const struct cal_translator_host *host;
	pthread_mutex_t lock;
	struct cal_strings keys;
	CAL_ARRAY(struct cal_code_file) files; // by the id of the key, less 1
	size_t announced;
};

void cal_code_files_release(struct cal_code_files *files);

// What to add to an address in the mapping for its place, and whether its code counts.
uint64_t cal_code_files_add(struct cal_code_files *files, pid_t pid, const struct cal_maps_line *mapping,
			    bool *is_counted);

// Tells the host of the new ones.
void cal_code_files_announce(struct cal_code_files *files);
