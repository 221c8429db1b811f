// What is known of running processes: their address spaces, and the files mapped there.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "cal/unwind.h"

// The kernel's notice of a new executable mapping.
struct cal_mapping_notice {
	pid_t pid;
	uint64_t start;
	uint64_t size;
	uint64_t file_offset;
	const char *path;
	struct cal_bytes build_id; // if it is empty, the inode tells the file
	uint64_t inode;
	uint64_t time_unix_ns;
	bool is_from_elsewhere; // another machine, so that only a build id tells the file
};

// One build of one file. It is opened while mapped, so that it can still be read after it has been deleted.
struct cal_mapped_file {
	size_t index; // dense, from 1
	char *path;
	struct cal_identity identity;
	struct stat status;
	struct cal_elf *elf; // NULL if it cannot be read
	struct cal_rules *rules;
	size_t users; // mappings that it has now
	size_t uses;  // that it has had
	bool is_loaded;
};

struct cal_mapped_files;

// With `unwinds`, loading a file takes its unwind rules too.
CAL_CHECKED struct cal_error *cal_mapped_files_new(bool unwinds, struct cal_mapped_files **out);

// Waits until the loaded files are in the store.
void cal_mapped_files_free(struct cal_mapped_files *files);

// Takes all that recording needs from the file, once, and has it copied to the store.
void cal_mapped_file_load(struct cal_mapped_files *files, struct cal_mapped_file *file);

// A path as the kernel shows it, without " (deleted)". The caller frees it.
char *cal_path_without_deletion_mark(const char *path);

struct cal_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	struct cal_mapped_file *file; // NULL for generated code
	uint64_t name;		      // the caller's, for a mapping that it has placed
};

// Mappings of a process, sorted. A zeroed space is empty.
struct cal_space {
	CAL_ARRAY_FIELDS(struct cal_mapping);
};

// The new mapping replaces whatever it overlaps. Returns its file.
const struct cal_mapped_file *cal_space_map(struct cal_space *space, struct cal_mapped_files *files,
					    const struct cal_mapping_notice *notice);
// The same for a mapping that is known only by a name. With none, it leaves a hole.
void cal_space_place(struct cal_space *space, uint64_t start, uint64_t size, uint64_t name);
void cal_space_copy(struct cal_space *to, const struct cal_space *from);
void cal_space_release(struct cal_space *space);

static inline const struct cal_mapping *cal_space_find(const struct cal_space *space, uint64_t address)
{
	size_t count = cal_count_at_or_below(space->items, space->count, sizeof(*space->items), address);
	return count && address < space->items[count - 1].end ? &space->items[count - 1] : NULL;
}
