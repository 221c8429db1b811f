// The cache directory: where it is, the copies of binaries in it, and its size.
#include "store_directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "cal/file.h"

enum {
	DEFAULT_LIMIT_MB = 2048
};

static uint64_t limit_bytes(void)
{
	const char *setting = getenv("CAL_CACHE_MB");
	uint64_t megabytes = setting && *setting ? strtoull(setting, NULL, 10) : DEFAULT_LIMIT_MB;
	return CAL_MIN(megabytes, UINT32_MAX) << 20;
}

static bool is_ours(const char *directory)
{
	struct stat status;
	return !stat(directory, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

// Under sudo, HOME may be another user's. Nothing is made there, and nothing found there is trusted.
static bool make_under(const char *parent, const char *directory)
{
	return is_ours(directory) || (is_ours(parent) && !mkdir(directory, 0700)) || is_ours(directory);
}

static char *find_directory(void)
{
	const char *home = getenv("HOME") ?: "";
	const char *setting = getenv("XDG_CACHE_HOME") ?: "";
	if (!limit_bytes() || (setting[0] != '/' && home[0] != '/'))
		return NULL;
	CAL_AUTO_FREE char *caches = setting[0] == '/' ? cal_format("%s", setting) : cal_format("%s/.cache", home);
	CAL_AUTO_FREE char *directory = cal_format("%s/cal", caches);
	if (setting[0] == '/')
		mkdir(caches, 0700);
	else
		make_under(home, caches);
	return make_under(caches, directory) ? CAL_TAKE(directory) : NULL;
}

char *cal_store_path(const struct cal_identity *identity, uint64_t variant, const char *suffix)
{
	CAL_AUTO_FREE char *directory = identity->text[0] ? find_directory() : NULL;
	return directory ? cal_format("%s/%s-%lx.%s", directory, identity->text, variant, suffix) : NULL;
}

char *cal_store_binary_path(const struct cal_identity *identity, uint64_t size)
{
	return cal_store_path(identity, size, "elf");
}

// The modification time is part of what tells decoded files apart, so use is marked by the access time.
bool cal_store_touch(const char *path)
{
	return !utimensat(AT_FDCWD, path, (struct timespec[]){ { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } },
			  0);
}

struct stored_file {
	uint64_t used_unix_ns;
	uint64_t size;
	char *name;
};

void cal_store_trim(void)
{
	CAL_AUTO_FREE char *path = find_directory();
	DIR *directory = path ? opendir(path) : NULL;
	if (!directory)
		return;
	CAL_AUTO_ARRAY CAL_ARRAY(struct stored_file) files = { 0 };
	uint64_t total = 0;
	struct stat status;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		if (fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode))
			continue;
		cal_array_push(&files, (struct stored_file){ cal_timespec_ns(status.st_atim), (uint64_t)status.st_size,
							     cal_format("%s", entry->d_name) });
		total += (uint64_t)status.st_size;
	}
	cal_array_sort(&files, cal_compare_starts);
	cal_array_each(file, &files) {
		if (total > limit_bytes() && !unlinkat(dirfd(directory), file->name, 0))
			total -= file->size;
		free(file->name);
	}
	closedir(directory);
}

static bool copy_contents(int from, int to, off_t size)
{
	if (!ioctl(to, FICLONE, from))
		return true;
	for (off_t offset = 0; offset < size;)
		if (sendfile(to, from, &offset, (size_t)(size - offset)) <= 0)
			return false;
	return true;
}

// A hard link would not do: cp overwrites a file in place.
void cal_store_keep(int descriptor, const struct stat *status, const struct cal_identity *identity)
{
	CAL_AUTO_FREE char *path = cal_store_binary_path(identity, (uint64_t)status->st_size);
	if (!path || cal_store_touch(path) || (uint64_t)status->st_size > limit_bytes() / 2)
		return;
	CAL_AUTO(cal_output) copy = NULL;
	CAL_AUTO(cal_error) error = cal_output_open(path, CAL_OUTPUT_PRIVATE | CAL_OUTPUT_LITERAL, &copy);
	if (error || !copy_contents(descriptor, copy->descriptor, status->st_size) ||
	    !cal_file_is_unchanged(descriptor, status))
		return;
	futimens(copy->descriptor, (struct timespec[]){ { .tv_nsec = UTIME_NOW }, status->st_mtim });
	error = cal_output_finish(copy);
	cal_store_trim();
}
