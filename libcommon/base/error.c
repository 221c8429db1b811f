#include "cal/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct cal_error *cal_error_new(enum cal_error_kind kind, const char *format, ...)
{
	struct cal_error *error = CAL_NEW(struct cal_error);
	error->kind = kind;
	error->message = CAL_FORMAT_ARGUMENTS(format);
	return error;
}

struct cal_error *cal_fail_errno(const char *format, ...)
{
	int cause = errno;
	CAL_AUTO_FREE char *context = CAL_FORMAT_ARGUMENTS(format);
	return cal_error_new(cause == EPIPE ? CAL_ERROR_CLOSED_PIPE : CAL_ERROR_FAILURE, "%s: %s", context,
			     strerror(cause));
}

struct cal_error *cal_error_wrap(struct cal_error *error, const char *format, ...)
{
	if (!error)
		return NULL;
	CAL_AUTO_FREE char *context = CAL_FORMAT_ARGUMENTS(format);
	CAL_AUTO_FREE char *inner = error->message;
	error->message = cal_format("%s: %s", context, inner);
	return error;
}

struct cal_error *cal_error_first(struct cal_error *first, struct cal_error *second)
{
	if (!first)
		return second;
	cal_error_free(second);
	return first;
}

void cal_error_free(struct cal_error *error)
{
	if (error)
		free(error->message);
	free(error);
}
