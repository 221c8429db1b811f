// Whole reads and writes, and output files that appear only when they are complete.
#pragma once

#include <poll.h>
#include <sys/stat.h>

#include "cal/array.h"
#include "cal/console.h"
#include "cal/error.h"

// These return false with errno set; a short read sets ENODATA.
bool cal_write_all(int descriptor, const void *data, size_t size);
bool cal_read_all(int descriptor, void *data, size_t size);
bool cal_read_at(int descriptor, void *data, size_t size, uint64_t offset);

struct cal_waits {
	CAL_ARRAY_FIELDS(struct pollfd);
};

// Like poll(), until a time on the monotonic clock, or without end if that is 0.
int cal_poll_until(struct pollfd *waits, size_t count, uint64_t deadline_ns);

// Ctrl-C reaches a whole pipeline. Its first stage ends the stream, and one whose input is a pipe still has work to do.
void cal_outlast_interrupt(const struct stat *input);

// Lets go of what a descriptor refers to, but keeps its number taken.
void cal_detach_descriptor(int descriptor);

// Opens a regular file to read. Anything else gives -1 and EINVAL without being opened, so a FIFO or a device in a
// file's place neither blocks nor is disturbed.
int cal_open_regular(const char *path, struct stat *status);

// Appends what is left to read, until the buffer has `limit` bytes.
bool cal_read_rest(int descriptor, size_t limit, struct cal_buffer *contents);
// Replaces the buffer's contents by a regular file's (those under /proc too), up to `limit` bytes.
bool cal_read_file(const char *path, size_t limit, struct cal_buffer *contents);

// The same for text that a user supplies, from a pipe too, up to 1 GiB. A byte order mark is left out.
bool cal_read_text(const char *path, struct cal_buffer *contents);

// The number that a file such as a sysctl begins with, or `otherwise`.
int64_t cal_read_number(const char *path, int64_t otherwise);

// Whether an open file still has the size and modification time in `status`.
bool cal_file_is_unchanged(int descriptor, const struct stat *status);

uint64_t cal_timespec_ns(struct timespec time);

// What follows the last slash.
const char *cal_base_name(const char *path);

enum cal_output_flags {
	// Written where it stands, so that a killed writer leaves what it wrote. An existing file keeps its contents
	// until cal_output_begin(). Otherwise a file is replaced, all at once, by cal_output_finish().
	CAL_OUTPUT_IN_PLACE = 1 << 0,
	CAL_OUTPUT_PRIVATE = 1 << 1, // a new file is for its user alone
	CAL_OUTPUT_LITERAL = 1 << 2, // the path is not a pattern
	CAL_OUTPUT_BINARY = 1 << 3,  // saved under .cal/ rather than sent to a terminal
	CAL_OUTPUT_STREAM = CAL_OUTPUT_PRIVATE | CAL_OUTPUT_BINARY,
};

struct cal_output {
	int descriptor;
	char *name;	  // for messages
	bool is_standard; // it is standard output
	bool is_saved;	  // its name under .cal/ was chosen for the user

	unsigned flags;
	char *path;	      // where the file belongs, past any links
	char *temporary_path; // what to remove if the output is abandoned
	bool is_unnamed;
	bool replaces_database; // so the new one must be on disk first
};

#define CAL_LATEST_PATH ".cal/latest"

// `pattern` is the value of -o: NULL or "-" for standard output, or a path in which %p, %h and %r are expanded.
CAL_CHECKED struct cal_error *cal_output_open(const char *pattern, unsigned flags, struct cal_output **out);
CAL_CHECKED struct cal_error *cal_output_begin(struct cal_output *output);
CAL_CHECKED struct cal_error *cal_output_write(struct cal_output *output, const void *data, size_t size);
CAL_CHECKED struct cal_error *cal_output_finish(struct cal_output *output);

// The same, and tells the user of a name that was chosen for them.
CAL_CHECKED struct cal_error *cal_output_finish_saved(struct cal_output *output, struct cal_console *console);
void cal_output_announce(const struct cal_output *output, struct cal_console *console);

// An output that was neither begun in place nor finished leaves nothing behind.
void cal_output_free(struct cal_output *output);
CAL_DEFINE_AUTO(cal_output)

// This process's rank under MPI or Slurm, or -1.
int64_t cal_job_rank(void);
