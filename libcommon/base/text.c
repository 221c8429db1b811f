#include "cal/text.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <time.h>
#include <wchar.h>

void cal_text_init(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
}

struct character {
	size_t size;
	int width; // negative if it cannot be shown
};

static bool is_plain(char byte)
{
	return byte >= ' ' && byte <= '~';
}

static struct character next_character(const char *text)
{
	if (is_plain(*text))
		return (struct character){ 1, 1 };
	wchar_t wide = 0;
	size_t size = mbrtowc(&wide, text, strnlen(text, 4), &(mbstate_t){ 0 });
	// Embeddings, overrides and isolates would reorder the text around them.
	bool reorders = (wide >= 0x202a && wide <= 0x202e) || (wide >= 0x2066 && wide <= 0x2069);
	return size > 4 || reorders ? (struct character){ 1, -1 } : (struct character){ size, wcwidth(wide) };
}

void cal_text_append_printable(struct cal_buffer *out, const char *text)
{
	while (*text) {
		size_t plain = 0;
		while (is_plain(text[plain]))
			plain++;
		struct character next = plain ? (struct character){ plain, 1 } : next_character(text);
		if (next.width >= 0)
			cal_buffer_append(out, text, next.size);
		else if (*text == '\n' || *text == '\t')
			cal_buffer_append_text(out, *text == '\n' ? "\\n" : "\\t");
		else
			cal_buffer_printf(out, "\\x%02x", (unsigned char)*text);
		text += next.width >= 0 ? next.size : 1;
	}
}

// Moves *text past as many characters as fit in `limit` columns, and returns their width.
static size_t advance(const char **text, size_t limit)
{
	size_t width = 0;
	while (**text) {
		struct character next = next_character(*text);
		size_t columns = next.width < 0 ? 1 : (size_t)next.width;
		if (columns > limit - width)
			break;
		width += columns;
		*text += next.size;
	}
	return width;
}

size_t cal_text_width(const char *text)
{
	return advance(&text, SIZE_MAX);
}

void cal_text_append_fitted(struct cal_buffer *out, const char *text, size_t width, size_t head)
{
	static const char gap[] = "...";
	size_t whole = cal_text_width(text);
	size_t room = width - CAL_MIN(width, strlen(gap));
	const char *rest = text;
	if (whole > width) {
		size_t shown = advance(&rest, CAL_MIN(head, room));
		cal_buffer_append(out, text, (size_t)(rest - text));
		cal_buffer_append_text(out, gap);
		size_t hidden = advance(&rest, whole - room);
		if (whole - hidden > room && whole - hidden > shown) // a wide character straddles the cut
			rest += next_character(rest).size;
	}
	cal_buffer_append_text(out, rest);
}

size_t cal_text_line_length(const char *text, size_t width)
{
	size_t length = strlen(text);
	if (length <= width)
		return length;
	const char *space = memrchr(text, ' ', width + 1) ?: strchrnul(text, ' ');
	return (size_t)(space - text);
}

static void append_word(struct cal_buffer *out, const char *word, size_t length)
{
	static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
	if (length && strspn(word, safe) == length) {
		cal_buffer_append(out, word, length);
		return;
	}
	cal_buffer_append_text(out, "'");
	for (size_t i = 0; i < length; i++) {
		if (word[i] == '\'')
			cal_buffer_append_text(out, "'\\''");
		else
			cal_buffer_append(out, word + i, 1);
	}
	cal_buffer_append_text(out, "'");
}

void cal_text_append_command(struct cal_buffer *out, struct cal_bytes arguments)
{
	for (size_t at = 0; at < arguments.size;) {
		const char *word = (const char *)arguments.data + at;
		size_t length = strnlen(word, arguments.size - at);
		if (at)
			cal_buffer_append_text(out, " ");
		append_word(out, word, length);
		at += length + 1;
	}
}

struct cal_short_text cal_text_count(int64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%ld", count);
	struct cal_short_text grouped = { 0 };
	char *out = grouped.text;
	for (int i = 0; i < length; i++) {
		if (i > (count < 0) && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return grouped;
}

struct cal_short_text cal_text_duration(int64_t time_ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double size = time_ns < 0 ? -(double)time_ns : (double)time_ns;
	size_t unit = 0;
	for (; size >= 999.5 && unit + 1 < CAL_COUNT(units); unit++)
		size /= 1000;
	int decimals = !unit || size >= 99.95 ? 0 : 1 + (size < 9.995);
	struct cal_short_text duration = { "0" };
	if (time_ns)
		snprintf(duration.text, sizeof(duration.text), "%s%.*f %s", time_ns < 0 ? "-" : "", decimals, size,
			 units[unit]);
	return duration;
}

struct cal_short_text cal_text_uuid(struct cal_bytes uuid)
{
	struct cal_short_text written = { 0 };
	char *out = written.text;
	for (size_t i = 0; i < CAL_MIN(uuid.size, 16); i++)
		out += snprintf(out, 4, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", uuid.data[i]);
	return written;
}

struct cal_short_text cal_text_utc(uint64_t time_unix_ns)
{
	struct cal_short_text written = { 0 };
	time_t seconds = (time_t)(time_unix_ns / CAL_NS_PER_S);
	strftime(written.text, sizeof(written.text), "%FT%TZ", gmtime_r(&seconds, &(struct tm){ 0 }));
	return written;
}

static const char *skip_separators(const char *name)
{
	return name + strspn(name, "-_");
}

bool cal_name_matches(const char *typed, const char *name, bool is_prefix)
{
	for (;; typed++, name++) {
		typed = skip_separators(typed);
		name = skip_separators(name);
		if (!*typed)
			return is_prefix || !*name;
		if (tolower((unsigned char)*typed) != tolower((unsigned char)*name))
			return false;
	}
}

size_t cal_name_distance(const char *one, const char *other)
{
	enum {
		LONGEST = 64
	};
	char letters[LONGEST];
	size_t row[LONGEST + 1] = { 0 };
	size_t length = 0;
	for (other = skip_separators(other); *other && length < LONGEST; other = skip_separators(other + 1)) {
		letters[length++] = (char)tolower((unsigned char)*other);
		row[length] = length;
	}
	for (one = skip_separators(one); *one; one = skip_separators(one + 1)) {
		size_t diagonal = row[0]++;
		for (size_t i = 1; i <= length; i++) {
			size_t replacing = diagonal + (letters[i - 1] != tolower((unsigned char)*one));
			size_t inserting = CAL_MIN(row[i], row[i - 1]) + 1;
			diagonal = row[i];
			row[i] = CAL_MIN(replacing, inserting);
		}
	}
	return row[length];
}
