// Opens the very file that a process mapped, or none: its path may lead to another build by now.
#include "mapped_files.h"

#include "cal/file.h"
#include "cal/intern.h"
#include "cal/queue.h"
#include "cal/store.h"

// A file that is mapped this often stays open: opening it for each short process would cost more than all else.
enum {
	FREQUENT_USES = 8
};

struct cal_mapped_files {
	bool unwinds;
	struct cal_strings keys;
	CAL_ARRAY(struct cal_mapped_file *) files; // by the id of the key
	struct cal_queue *keeper;
};

struct keeping {
	int descriptor;
	const struct cal_mapped_file *file; // loaded, so it no longer changes
};

static void keep(void *context, void *item)
{
	CAL_AUTO_FREE struct keeping *keeping = item;
	(void)context;
	cal_store_keep(keeping->descriptor, &keeping->file->status, &keeping->file->identity);
	cal_descriptor_close(&keeping->descriptor);
}

struct cal_error *cal_mapped_files_new(bool unwinds, struct cal_mapped_files **out)
{
	CAL_AUTO_FREE struct cal_mapped_files *files = CAL_NEW(struct cal_mapped_files);
	files->unwinds = unwinds;
	CAL_TRY(cal_queue_start(keep, NULL, SIZE_MAX, &files->keeper));
	*out = CAL_TAKE(files);
	return NULL;
}

void cal_mapped_files_free(struct cal_mapped_files *files)
{
	if (!files)
		return;
	cal_queue_free(files->keeper);
	cal_array_each(file, &files->files) {
		if (!*file)
			continue;
		cal_rules_free((*file)->rules);
		cal_elf_free((*file)->elf);
		free((*file)->path);
		free(*file);
	}
	free(files->files.items);
	cal_strings_release(&files->keys);
	free(files);
}

static bool is_mapped_file(const struct cal_elf *elf, const struct cal_mapping_notice *notice)
{
	if (notice->build_id.size)
		return !strcmp(cal_elf_build_id(elf).text, cal_identity_of_build_id(notice->build_id).text);
	// Deleting a file counts as a change too, and a time still to come is another machine's clock.
	const struct stat *status = cal_elf_status(elf);
	uint64_t changed_unix_ns = cal_timespec_ns(status->st_nlink ? status->st_ctim : status->st_mtim);
	return status->st_ino == notice->inode &&
	       (changed_unix_ns <= notice->time_unix_ns || changed_unix_ns > cal_unix_ns());
}

static struct cal_elf *open_mapped(const char *path, const struct cal_mapping_notice *notice)
{
	CAL_AUTO(cal_elf) elf = NULL;
	if (notice->is_from_elsewhere && !notice->build_id.size)
		return NULL;
	if (!strcmp(path, CAL_VDSO_PATH)) {
		if (notice->start > UINT32_MAX) // 32-bit programs get another one than ours
			cal_error_free(cal_elf_open(path, &elf));
		return elf && (!notice->build_id.size || is_mapped_file(elf, notice)) ? CAL_TAKE(elf) : NULL;
	}
	CAL_AUTO_FREE char *in_its_root = cal_format("/proc/%d/root%s", notice->pid, path);
	CAL_AUTO_FREE char *executable = cal_format("/proc/%d/exe", notice->pid);
	CAL_AUTO_FREE char *mapped =
		cal_format("/proc/%d/map_files/%lx-%lx", notice->pid, notice->start, notice->start + notice->size);
	const char *candidates[] = { path, in_its_root, executable, mapped };
	for (size_t i = 0; i < CAL_COUNT(candidates); i++) {
		cal_error_free(cal_elf_open(candidates[i], &elf));
		if (elf && is_mapped_file(elf, notice))
			return CAL_TAKE(elf);
		cal_elf_free(CAL_TAKE(elf));
	}
	return NULL;
}

static bool has_file(const char *path)
{
	static const char *const anonymous[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV" };
	for (size_t i = 0; i < CAL_COUNT(anonymous); i++)
		if (!strncmp(path, anonymous[i], strlen(anonymous[i])))
			return false;
	return path[0] == '/' || !strcmp(path, CAL_VDSO_PATH);
}

char *cal_path_without_deletion_mark(const char *path)
{
	static const char mark[] = " (deleted)";
	size_t length = strlen(path);
	if (length > strlen(mark) && !strcmp(path + length - strlen(mark), mark))
		length -= strlen(mark);
	return cal_allocated(strndup(path, length));
}

struct cal_mapped_file *cal_mapped_file_acquire(struct cal_mapped_files *files, const struct cal_mapping_notice *notice)
{
	if (!has_file(notice->path))
		return NULL;
	CAL_AUTO_FREE char *path = cal_path_without_deletion_mark(notice->path);
	struct cal_identity build_id = cal_identity_of_build_id(notice->build_id);

	// With no build id in the notice, only the file itself can tell whether it has been seen before.
	bool is_known_by_notice = build_id.text[0] || path[0] != '/';
	CAL_AUTO(cal_elf) elf = is_known_by_notice ? NULL : open_mapped(path, notice);
	uint64_t version = elf ? cal_timespec_ns(cal_elf_status(elf)->st_ctim) : path[0] != '/' && notice->start >> 32;
	CAL_AUTO_FREE char *key = cal_format("%s %lx %lx %s", build_id.text, notice->inode, version, path);
	size_t index = cal_strings_intern_text(&files->keys, key);

	struct cal_mapped_file **slot = &cal_array_at(&files->files, index);
	if (!*slot) {
		*slot = CAL_NEW(struct cal_mapped_file);
		**slot = (struct cal_mapped_file){ .index = index,
						   .path = cal_format("%s", path),
						   .identity = build_id };
	}
	struct cal_mapped_file *file = *slot;
	if (!file->elf && !file->is_loaded)
		file->elf = is_known_by_notice ? open_mapped(path, notice) : CAL_TAKE(elf);
	file->users++;
	file->uses++;
	return file;
}

void cal_mapped_file_release(struct cal_mapped_file *file)
{
	if (file && !--file->users && !file->is_loaded && file->uses < FREQUENT_USES)
		cal_elf_free(CAL_TAKE(file->elf));
}

void cal_mapped_file_load(struct cal_mapped_files *files, struct cal_mapped_file *file)
{
	if (file->is_loaded)
		return;
	file->is_loaded = true;
	if (!file->elf)
		return;
	struct cal_identity identity = cal_elf_identity(file->elf);
	file->rules = files->unwinds ? cal_rules_new(file->elf) : NULL;
	file->status = *cal_elf_status(file->elf);

	struct keeping keeping = { cal_elf_detach(file->elf), file };
	if (!cal_file_is_unchanged(keeping.descriptor, &file->status)) {
		cal_descriptor_close(&keeping.descriptor);
		cal_rules_free(CAL_TAKE(file->rules));
		cal_elf_free(CAL_TAKE(file->elf));
		return;
	}
	file->identity = identity;
	cal_queue_post(files->keeper, memcpy(CAL_NEW(struct keeping), &keeping, sizeof(keeping)), 0);
}
