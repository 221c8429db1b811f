// Text for people: names made safe to show, shell quoting, and numbers with units.
#pragma once

#include "cal/array.h"

// Selects UTF-8 for the functions below, whatever the user's locale. Numbers stay in the C locale.
void cal_text_init(void);

// Appends `text` as printable UTF-8: control characters and stray bytes become escapes such as \n and \x1b.
void cal_text_append_printable(struct cal_buffer *out, const char *text);

// The terminal columns that printable text takes.
size_t cal_text_width(const char *text);

// Appends printable text in at most `width` columns, with "..." for what is left out. `head` is how many of those
// columns, at most, show its beginning; the rest show its end.
void cal_text_append_fitted(struct cal_buffer *out, const char *text, size_t width, size_t head);

// How many bytes of the text, in whole words and at least one, go on a line of `width`.
size_t cal_text_line_length(const char *text, size_t width);

// Appends zero-terminated arguments as a command that a shell would split into the same words.
void cal_text_append_command(struct cal_buffer *out, struct cal_bytes arguments);

// How many edits turn one name into the other, where letter case, '-' and '_' do not count. 0 means the same name.
size_t cal_name_distance(const char *one, const char *other);

// The same without the distance. With `is_prefix`, `name` may go on.
bool cal_name_matches(const char *typed, const char *name, bool is_prefix);

// A short text returned by value: use `cal_text_count(n).text` within one expression.
struct cal_short_text {
	char text[40];
};

struct cal_short_text cal_text_count(int64_t count);	   // 1,234,567
struct cal_short_text cal_text_duration(int64_t time_ns);  // 1.23 s, 45.6 ms
struct cal_short_text cal_text_utc(uint64_t time_unix_ns); // 2026-01-31T23:59:59Z
struct cal_short_text cal_text_uuid(struct cal_bytes uuid);

static inline const char *cal_text_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
