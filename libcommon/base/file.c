#include "cal/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

// Whether a call that returned `result` is worth repeating. Another process may have made the descriptor non-blocking.
static bool is_transient(ssize_t result, int descriptor, short event)
{
	if (result == 0)
		errno = ENODATA;
	if (errno == EAGAIN)
		return poll(&(struct pollfd){ .fd = descriptor, .events = event }, 1, -1) > 0 || errno == EINTR;
	return errno == EINTR;
}

bool cal_write_all(int descriptor, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(descriptor, (const char *)data + done, size - done);
		if (written > 0)
			done += (size_t)written;
		else if (!is_transient(written, descriptor, POLLOUT))
			return false;
	}
	return true;
}

// From the file's position if `offset` is negative.
static bool read_fully(int descriptor, char *data, size_t size, off_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = offset < 0 ? read(descriptor, data + done, size - done)
					 : pread(descriptor, data + done, size - done, offset + (off_t)done);
		if (got > 0)
			done += (size_t)got;
		else if (!is_transient(got, descriptor, POLLIN))
			return false;
	}
	return true;
}

bool cal_read_all(int descriptor, void *data, size_t size)
{
	return read_fully(descriptor, data, size, -1);
}

bool cal_read_at(int descriptor, void *data, size_t size, uint64_t offset)
{
	return read_fully(descriptor, data, size, (off_t)CAL_MIN(offset, (uint64_t)INT64_MAX - size));
}

int cal_poll_until(struct pollfd *waits, size_t count, uint64_t deadline_ns)
{
	uint64_t now_ns = cal_monotonic_ns();
	uint64_t left_ns = deadline_ns - CAL_MIN(now_ns, deadline_ns);
	struct timespec left = { (time_t)(left_ns / CAL_NS_PER_S), (long)(left_ns % CAL_NS_PER_S) };
	return ppoll(waits, count, deadline_ns ? &left : NULL, NULL);
}

void cal_detach_descriptor(int descriptor)
{
	CAL_AUTO_CLOSE int nothing = open("/", O_PATH | O_CLOEXEC);
	dup3(nothing, descriptor, O_CLOEXEC);
}

int cal_open_regular(const char *path, struct stat *status)
{
	if (stat(path, status))
		return -1;
	CAL_AUTO_CLOSE int descriptor = -1;
	if (S_ISREG(status->st_mode)) {
		descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		if (descriptor < 0 || fstat(descriptor, status))
			return -1;
	}
	if (S_ISREG(status->st_mode))
		return cal_descriptor_take(&descriptor);
	errno = EINVAL;
	return -1;
}

bool cal_read_rest(int descriptor, size_t limit, struct cal_buffer *contents)
{
	while (contents->count < limit) {
		cal_array_reserve(contents, contents->count + 4096);
		size_t room = CAL_MIN(contents->capacity, limit) - contents->count;
		ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, contents->items + contents->count, room));
		if (got <= 0)
			return got == 0;
		contents->count += (size_t)got;
	}
	return true;
}

bool cal_read_file(const char *path, size_t limit, struct cal_buffer *contents)
{
	struct stat status;
	contents->count = 0;
	CAL_AUTO_CLOSE int descriptor = cal_open_regular(path, &status);
	return descriptor >= 0 && cal_read_rest(descriptor, limit, contents);
}

bool cal_read_text(const char *path, struct cal_buffer *contents)
{
	static const char mark[] = "\xef\xbb\xbf";
	enum {
		LIMIT = 1 << 30
	};
	contents->count = 0;
	CAL_AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (descriptor < 0 || !cal_read_rest(descriptor, LIMIT, contents))
		return false;
	if (!strncmp(cal_buffer_text(contents), mark, strlen(mark))) {
		contents->count -= strlen(mark);
		memmove(contents->items, contents->items + strlen(mark), contents->count);
	}
	errno = EFBIG;
	return contents->count < LIMIT - strlen(mark);
}

int64_t cal_read_number(const char *path, int64_t otherwise)
{
	CAL_AUTO_ARRAY struct cal_buffer contents = { 0 };
	if (!cal_read_file(path, 32, &contents))
		return otherwise;
	const char *text = cal_buffer_text(&contents);
	char *end = NULL;
	int64_t number = strtoll(text, &end, 10);
	return end == text ? otherwise : number;
}

bool cal_file_is_unchanged(int descriptor, const struct stat *status)
{
	struct stat now;
	return !fstat(descriptor, &now) && now.st_size == status->st_size &&
	       cal_timespec_ns(now.st_mtim) == cal_timespec_ns(status->st_mtim);
}

uint64_t cal_timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * CAL_NS_PER_S + (uint64_t)time.tv_nsec;
}

const char *cal_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static void do_nothing(int signal_number)
{
	(void)signal_number;
}

void cal_outlast_interrupt(const struct stat *input)
{
	struct sigaction action;
	if ((S_ISFIFO(input->st_mode) || S_ISSOCK(input->st_mode)) && !sigaction(SIGINT, NULL, &action) &&
	    action.sa_handler == SIG_DFL)
		sigaction(SIGINT,
			  &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = (int)(SA_RESETHAND | SA_RESTART) },
			  NULL);
}
