// Where a tool's output goes: standard output, a file written in place, or a file replaced when the new one is whole.
#include "cal/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

static struct cal_error *expand(const char *pattern, struct cal_buffer *path)
{
	struct utsname system;
	for (const char *at = pattern; *at; at++) {
		if (at[0] != '%' || !at[1] || !strchr("phr%", at[1])) {
			cal_buffer_append(path, at, 1);
			continue;
		}
		at++;
		if (*at == '%')
			cal_buffer_append_text(path, "%");
		else if (*at == 'p')
			cal_buffer_printf(path, "%d", getpid());
		else if (*at == 'h')
			cal_buffer_append_text(path, uname(&system) ? "" : system.nodename);
		else if (cal_job_rank() >= 0)
			cal_buffer_printf(path, "%ld", cal_job_rank());
		else
			return cal_fail_usage("%s: %%r needs a rank, and neither MPI nor Slurm has set one", pattern);
	}
	return NULL;
}

// A hidden name beside `path` that nothing else has.
static char *sibling_path(const char *path)
{
	uint64_t unique = cal_unix_ns();
	(void)!getrandom(&unique, sizeof(unique), GRND_NONBLOCK);
	return cal_format("%.*s.cal-%016lx", (int)(cal_base_name(path) - path), path, unique);
}

static mode_t mode_of(const struct cal_output *output)
{
	return output->flags & CAL_OUTPUT_PRIVATE ? 0600 : 0666;
}

// Creates a file that is removed again if the output is abandoned.
static bool create(struct cal_output *output, const char *path)
{
	output->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_of(output));
	if (output->descriptor >= 0)
		output->temporary_path = cal_format("%s", path);
	return output->descriptor >= 0;
}

// A file with no name leaves nothing behind when the tool is killed. Not every file system has them.
static bool create_replacement(struct cal_output *output)
{
	CAL_AUTO_FREE char *directory = cal_format("%s", output->path);
	output->descriptor = open(dirname(directory), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode_of(output));
	output->is_unnamed = output->descriptor >= 0;
	CAL_AUTO_FREE char *sibling = sibling_path(output->path);
	return output->is_unnamed || create(output, sibling);
}

static bool open_path(struct cal_output *output)
{
	struct stat status;
	bool exists = !stat(output->name, &status);
	if (output->flags & CAL_OUTPUT_IN_PLACE || (exists && !S_ISREG(status.st_mode))) {
		if (!exists && create(output, output->name))
			return true;
		output->descriptor = open(output->name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, mode_of(output));
		return output->descriptor >= 0;
	}
	if (exists && access(output->name, W_OK))
		return false;
	output->path = exists ? realpath(output->name, NULL) : cal_format("%s", output->name);
	if (!output->path || !create_replacement(output))
		return false;
	output->replaces_database = exists && output->flags & CAL_OUTPUT_BINARY;
	if (exists)
		fchmod(output->descriptor, status.st_mode & 0777);
	return true;
}

static bool is_taken(const struct cal_output *output)
{
	struct stat status;
	return output->flags & CAL_OUTPUT_IN_PLACE && output->flags & CAL_OUTPUT_BINARY && !output->is_standard &&
	       !fstat(output->descriptor, &status) && S_ISREG(status.st_mode) &&
	       flock(output->descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
}

static struct cal_error *name_saved(struct cal_buffer *path)
{
	if (mkdir(".cal", 0700) && errno != EEXIST)
		return cal_fail_errno("standard output is a terminal and there is no -o, but .cal cannot be made here");
	char stamp[32];
	time_t now = time(NULL);
	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &(struct tm){ 0 }));
	cal_buffer_printf(path, ".cal/%s-%d.cal", stamp, getpid());
	return NULL;
}

struct cal_error *cal_output_open(const char *pattern, unsigned flags, struct cal_output **out)
{
	CAL_AUTO(cal_output) output = CAL_NEW(struct cal_output);
	CAL_AUTO_ARRAY struct cal_buffer path = { 0 };
	bool stream_to_terminal = flags & CAL_OUTPUT_BINARY && isatty(STDOUT_FILENO);
	output->descriptor = -1;
	output->flags = flags;
	output->is_saved = !pattern && stream_to_terminal;
	output->is_standard = pattern ? !strcmp(pattern, "-") || !strcmp(pattern, "/dev/stdout") : !output->is_saved;

	if (output->is_standard) {
		if (stream_to_terminal)
			return cal_fail_usage("a record stream is not for a terminal: use a pipe or -o FILE");
		output->name = cal_format("standard output");
		output->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	} else {
		if (pattern && flags & CAL_OUTPUT_LITERAL)
			cal_buffer_append_text(&path, pattern);
		else
			CAL_TRY(pattern ? expand(pattern, &path) : name_saved(&path));
		output->name = cal_format("%s", cal_buffer_text(&path));
		if (!open_path(output))
			cal_descriptor_close(&output->descriptor);
	}
	if (output->descriptor < 0)
		return cal_fail_errno("cannot write %s", output->name);
	if (is_taken(output)) {
		free(CAL_TAKE(output->temporary_path));
		return cal_fail("another recorder is writing %s; give each its own, with %%p or %%r in the name",
				output->name);
	}
	*out = CAL_TAKE(output);
	return NULL;
}

static struct cal_error *point_latest(const struct cal_output *output)
{
	if (!output->is_saved)
		return NULL;
	CAL_AUTO_FREE char *link = sibling_path(CAL_LATEST_PATH);
	if (!symlink(cal_base_name(output->name), link) && !rename(link, CAL_LATEST_PATH))
		return NULL;
	struct cal_error *error = cal_fail_errno("cannot update " CAL_LATEST_PATH);
	unlink(link);
	return error;
}

struct cal_error *cal_output_begin(struct cal_output *output)
{
	struct stat status;
	free(CAL_TAKE(output->temporary_path));
	if (!output->is_standard && !fstat(output->descriptor, &status) && status.st_size &&
	    ftruncate(output->descriptor, 0))
		return cal_fail_errno("cannot replace %s", output->name);
	return point_latest(output);
}

struct cal_error *cal_output_write(struct cal_output *output, const void *data, size_t size)
{
	return cal_write_all(output->descriptor, data, size) ? NULL : cal_fail_errno("cannot write %s", output->name);
}

static bool name_replacement(struct cal_output *output)
{
	CAL_AUTO_FREE char *unnamed = cal_format("/proc/self/fd/%d", output->descriptor);
	output->temporary_path = sibling_path(output->path);
	return !linkat(AT_FDCWD, unnamed, AT_FDCWD, output->temporary_path, AT_SYMLINK_FOLLOW);
}

struct cal_error *cal_output_finish(struct cal_output *output)
{
	if ((output->replaces_database && fdatasync(output->descriptor)) ||
	    (output->is_unnamed && !name_replacement(output)) || close(cal_descriptor_take(&output->descriptor)) ||
	    (output->path && rename(output->temporary_path, output->path)))
		return cal_fail_errno("cannot write %s", output->name);
	free(CAL_TAKE(output->temporary_path));
	return output->path ? point_latest(output) : NULL;
}

void cal_output_announce(const struct cal_output *output, struct cal_console *console)
{
	if (output->is_saved)
		cal_console_say(console, "saved as %s; cal-report shows it", output->name);
}

struct cal_error *cal_output_finish_saved(struct cal_output *output, struct cal_console *console)
{
	CAL_TRY(cal_output_finish(output));
	cal_output_announce(output, console);
	return NULL;
}

void cal_output_free(struct cal_output *output)
{
	if (!output)
		return;
	if (output->temporary_path)
		unlink(output->temporary_path);
	cal_descriptor_close(&output->descriptor);
	free(output->temporary_path);
	free(output->path);
	free(output->name);
	free(output);
}
