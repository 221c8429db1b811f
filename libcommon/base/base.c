#include "cal/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cal/file.h"

void *cal_allocated(void *memory)
{
	if (memory)
		return memory;
	fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
	_exit(EXIT_FAILURE);
}

void *cal_allocate(size_t count, size_t size)
{
	return cal_allocated(calloc(CAL_MAX(count, 1), CAL_MAX(size, 1)));
}

void *cal_reallocate(void *memory, size_t count, size_t size)
{
	return cal_allocated(reallocarray(memory, CAL_MAX(count, 1), CAL_MAX(size, 1)));
}

char *cal_format_list(const char *format, va_list arguments)
{
	char *text = NULL;
	return cal_allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *cal_format(const char *format, ...)
{
	return CAL_FORMAT_ARGUMENTS(format);
}

void cal_pointer_free(void *pointer_to_pointer)
{
	free(*(void **)pointer_to_pointer);
}

void cal_descriptor_close(int *descriptor)
{
	int saved = errno;
	if (*descriptor >= 0)
		close(cal_descriptor_take(descriptor));
	errno = saved;
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return cal_timespec_ns(now);
}

uint64_t cal_monotonic_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t cal_unix_ns(void)
{
	return read_clock(CLOCK_REALTIME);
}
