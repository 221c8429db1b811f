// The files of the cache directory, for the two kinds of thing kept there.
#pragma once

#include "cal/store.h"

// NULL if there is no cache. The caller frees it.
char *cal_store_path(const struct cal_identity *identity, uint64_t variant, const char *suffix);

// Marks a file as just used. False if it is not there.
bool cal_store_touch(const char *path);

// Removes the files that have gone unused for longest, until the cache is within its size.
void cal_store_trim(void);
