// The user's cache: copies of the binaries that got samples, so that names survive a rebuild, and what was decoded
// from them. It is only a cache. Nothing here fails; without a usable directory nothing is kept.
#pragma once

#include <sys/stat.h>

#include "cal/elf.h"

// Copies the open file, unless it is there already or has changed since `status` was taken.
void cal_store_keep(int descriptor, const struct stat *status, const struct cal_identity *identity);

// Where such a copy would be, or NULL. The caller checks its identity, and frees the path.
char *cal_store_binary_path(const struct cal_identity *identity, uint64_t size);

// A file of checksummed values, by key, that several processes may add to at once.
struct cal_pack;

struct cal_pack *cal_pack_open(const struct cal_identity *identity, uint64_t variant);
void cal_pack_free(struct cal_pack *pack);
CAL_DEFINE_AUTO(cal_pack)

bool cal_pack_get(struct cal_pack *pack, uint64_t key, struct cal_buffer *value);
void cal_pack_put(struct cal_pack *pack, uint64_t key, struct cal_bytes value);
