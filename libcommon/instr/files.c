#include "files.h"

#include "cal/file.h"
#include "cal/tables.h"

void cal_code_files_release(struct cal_code_files *files)
{
	cal_array_each(file, &files->files)
		free((char *)file->notice.path);
	free(files->files.items);
	cal_strings_release(&files->keys);
}

// How often the vDSO's loops run depends on the time, so counts there would never repeat.
static bool counts(const struct cal_code_files *files, const char *mapped_path)
{
	CAL_AUTO_FREE char *path = cal_path_without_deletion_mark(mapped_path);
	const struct cal_translator_host *host = files->host;
	return strcmp(path, CAL_VDSO_PATH) != 0 && (!host->counts_module || host->counts_module(host->filter, path));
}

uint64_t cal_code_files_add(struct cal_code_files *files, pid_t pid, const struct cal_maps_line *mapping,
			    bool *is_counted)
{
	bool is_file =
		mapping->inode ? strchr(mapping->permissions, 'p') != NULL : !strcmp(mapping->path, CAL_VDSO_PATH);
	if (!is_file) {
		*is_counted = counts(files, CAL_UNKNOWN_NAME);
		return 0;
	}
	struct stat status = { 0 }; // a program may be rebuilt in place during the run
	stat(mapping->path, &status);
	CAL_AUTO_FREE char *key =
		cal_format("%lx %lx %s", mapping->inode, cal_timespec_ns(status.st_ctim), mapping->path);

	pthread_mutex_lock(&files->lock);
	size_t index = cal_strings_intern_text(&files->keys, key) - 1;
	if (index == files->files.count)
		cal_array_push(&files->files,
			       (struct cal_code_file){ { .pid = pid,
							 .start = CAL_FIRST_FILE_PLACE + index * CAL_PLACES_PER_FILE,
							 .size = CAL_PLACES_PER_FILE,
							 .path = cal_format("%s", mapping->path),
							 .inode = mapping->inode,
							 .time_unix_ns = cal_unix_ns() },
						       counts(files, mapping->path) });
	struct cal_code_file file = files->files.items[index];
	pthread_mutex_unlock(&files->lock);
	*is_counted = file.is_counted;
	return file.notice.start + mapping->file_offset - mapping->start;
}

void cal_code_files_announce(struct cal_code_files *files)
{
	pthread_mutex_lock(&files->lock);
	for (; files->announced < files->files.count; files->announced++) {
		const struct cal_code_file *file = &files->files.items[files->announced];
		files->host->add_file(files->host->context, &file->notice, file->is_counted);
	}
	pthread_mutex_unlock(&files->lock);
}
