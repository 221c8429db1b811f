// Attributes, scope-based cleanup and the one allocator. Running out of memory is fatal here, so nothing below
// returns NULL, and a length taken from input is checked against its limit before it is allocated.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CAL_CHECKED __attribute__((warn_unused_result))
#define CAL_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define CAL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CAL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CAL_MAX(a, b) ((a) > (b) ? (a) : (b))
#define CAL_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define CAL_NS_PER_US UINT64_C(1000)
#define CAL_NS_PER_MS UINT64_C(1000000)
#define CAL_NS_PER_S UINT64_C(1000000000)

// CAL_AUTO(cal_reader) declares a `struct cal_reader *` that goes to cal_reader_free() at the end of its scope.
#define CAL_AUTO(type) __attribute__((cleanup(type##_cleanup))) struct type *
#define CAL_DEFINE_AUTO(type)                                    \
	static inline void type##_cleanup(struct type **pointer) \
	{                                                        \
		if (*pointer)                                    \
			type##_free(*pointer);                   \
	}

// CAL_SCOPED(cal_map) declares a `struct cal_map` that goes to cal_map_release() at the end of its scope.
#define CAL_SCOPED(type) __attribute__((cleanup(type##_release))) struct type

// For a pointer from the allocator, and for a descriptor (negative when there is none).
#define CAL_AUTO_FREE __attribute__((cleanup(cal_pointer_free)))
#define CAL_AUTO_CLOSE __attribute__((cleanup(cal_descriptor_close)))

// Moves a pointer out of its automatic variable.
#define CAL_TAKE(pointer)                           \
	({                                          \
		typeof(pointer) taken_ = (pointer); \
		(pointer) = NULL;                   \
		taken_;                             \
	})

// Passes on what a library has allocated.
void *cal_allocated(void *memory) __attribute__((returns_nonnull));

// Zeroed memory for `count` items.
void *cal_allocate(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
#define CAL_NEW(type) ((type *)cal_allocate(1, sizeof(type)))

// Like realloc(): what is added is not zeroed.
void *cal_reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

char *cal_format(const char *format, ...) CAL_PRINTF(1) __attribute__((returns_nonnull));
char *cal_format_list(const char *format, va_list arguments) __attribute__((format(printf, 1, 0), returns_nonnull));

// In a function that takes `format, ...`: its arguments as a new string.
#define CAL_FORMAT_ARGUMENTS(format)                               \
	({                                                         \
		va_list arguments_;                                \
		va_start(arguments_, format);                      \
		char *text_ = cal_format_list(format, arguments_); \
		va_end(arguments_);                                \
		text_;                                             \
	})

void cal_pointer_free(void *pointer_to_pointer);

// Closes *descriptor unless it is negative, and sets it to -1. Keeps errno.
void cal_descriptor_close(int *descriptor);

static inline int cal_descriptor_take(int *descriptor)
{
	int taken = *descriptor;
	*descriptor = -1;
	return taken;
}

// A borrowed run of bytes.
struct cal_bytes {
	const uint8_t *data;
	size_t size;
};

uint64_t cal_monotonic_ns(void);
uint64_t cal_unix_ns(void);
