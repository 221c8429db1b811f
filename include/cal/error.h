// Errors are returned objects, NULL for success. Whoever receives one passes it on or frees it. Each layer adds what
// only it knows, which gives "cal-merge: a.cal: frame 12: checksum mismatch".
#pragma once

#include "cal/base.h"

enum cal_error_kind {
	CAL_ERROR_FAILURE,
	CAL_ERROR_USAGE,       // the command line or a setting is wrong
	CAL_ERROR_DAMAGE,      // the input is cut or corrupt from here on; what came before stands
	CAL_ERROR_FOREIGN,     // the input is empty, or not of the expected kind
	CAL_ERROR_CLOSED_PIPE, // nobody reads the output any more
	CAL_ERROR_EXHAUSTED,   // there is no counter left
	CAL_ERROR_CANNOT_RUN,  // the program to measure exists but does not start
	CAL_ERROR_NOT_FOUND,   // the program to measure does not exist
};

struct cal_error {
	enum cal_error_kind kind;
	char *message;
};

CAL_CHECKED struct cal_error *cal_error_new(enum cal_error_kind kind, const char *format, ...) CAL_PRINTF(2)
	__attribute__((returns_nonnull));
#define cal_fail(...) cal_error_new(CAL_ERROR_FAILURE, __VA_ARGS__)
#define cal_fail_usage(...) cal_error_new(CAL_ERROR_USAGE, __VA_ARGS__)
#define cal_fail_damage(...) cal_error_new(CAL_ERROR_DAMAGE, __VA_ARGS__)

// The message ends with the text of errno.
CAL_CHECKED struct cal_error *cal_fail_errno(const char *format, ...) CAL_PRINTF(1) __attribute__((returns_nonnull));

// Puts "context: " before the message. NULL stays NULL.
CAL_CHECKED struct cal_error *cal_error_wrap(struct cal_error *error, const char *format, ...) CAL_PRINTF(2);

// Keeps the first of two results, and frees the second if it is not needed.
CAL_CHECKED struct cal_error *cal_error_first(struct cal_error *first, struct cal_error *second);

void cal_error_free(struct cal_error *error);
CAL_DEFINE_AUTO(cal_error)

// Returns from the calling function if `call` fails.
#define CAL_TRY(call)                                \
	do {                                         \
		struct cal_error *failure_ = (call); \
		if (failure_)                        \
			return failure_;             \
	} while (0)
