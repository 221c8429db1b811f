// The parsers of option values.
#include "cal/options.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

struct cal_error *cal_parse_choice(const char *text, const void *items, size_t count, size_t item_size, size_t *index)
{
	CAL_AUTO_ARRAY struct cal_buffer names = { 0 };
	for (size_t i = 0; i < count; i++) {
		const char *name = *(const char *const *)((const char *)items + i * item_size);
		if (!strcasecmp(text, name)) {
			*index = i;
			return NULL;
		}
		cal_buffer_printf(&names, "%s%s", i ? ", " : "", name);
	}
	return cal_fail_usage("'%s' is not one of: %s", text, cal_buffer_text(&names));
}

struct cal_error *cal_parse_flag(const char *text, void *field)
{
	static const char *const answers[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };
	size_t answer = 1;
	if (text)
		CAL_TRY(CAL_PARSE_CHOICE(text, answers, &answer));
	*(bool *)field = answer % 2;
	return NULL;
}

struct cal_error *cal_parse_text(const char *text, void *field)
{
	if (!*text)
		return cal_fail_usage("the value is empty");
	*(const char **)field = text;
	return NULL;
}

struct cal_error *cal_parse_word(const char *text, void *field)
{
	const char *word = NULL;
	CAL_TRY(cal_parse_text(text, &word));
	cal_array_push((struct cal_words *)field, word);
	return NULL;
}

struct cal_error *cal_parse_count(const char *text, void *field)
{
	char *end = NULL;
	errno = 0;
	long long count = strtoll(text, &end, 10);
	if (end == text || *end || count < 0)
		return cal_fail_usage("'%s' is not a whole number", text);
	if (errno)
		return cal_fail_usage("%s is too large", text);
	*(uint64_t *)field = (uint64_t)count;
	return NULL;
}

struct cal_error *cal_parse_positive(const char *text, void *field)
{
	CAL_TRY(cal_parse_count(text, field));
	return *(uint64_t *)field ? NULL : cal_fail_usage("the value must be at least 1");
}

// Reads a decimal number that is not negative, and returns what follows it past any spaces; NULL if there is none.
static const char *scan_decimal(const char *text, double *number)
{
	text += strspn(text, " ");
	char *end = NULL;
	*number = strtod(text, &end);
	bool is_decimal = end != text && (isdigit((unsigned char)*text) || *text == '.');
	return is_decimal ? end + strspn(end, " ") : NULL;
}

struct cal_error *cal_parse_percent(const char *text, void *field)
{
	const char *unit = scan_decimal(text, field);
	if (!unit || (*unit && strcmp(unit, "%") != 0) || *(double *)field > 100)
		return cal_fail_usage("'%s' is not a percentage from 0 to 100", text);
	return NULL;
}

struct cal_error *cal_parse_time(const char *text, void *field)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = { { "", 1e9 },  { "ns", 1 },   { "us", 1e3 },   { "µs", 1e3 },  { "ms", 1e6 },
		      { "s", 1e9 }, { "m", 60e9 }, { "min", 60e9 }, { "h", 3600e9 } };
	double number = 0;
	const char *unit = scan_decimal(text, &number);
	for (size_t i = 0; unit && i < CAL_COUNT(units); i++) {
		if (strcasecmp(unit, units[i].name) != 0)
			continue;
		if (number * units[i].ns > 1e18)
			return cal_fail_usage("%s is too long", text);
		*(uint64_t *)field = (uint64_t)(number * units[i].ns + 0.5);
		return NULL;
	}
	return cal_fail_usage("'%s' is not a time such as 250us, 500ms, 10s or 2m", text);
}

char *cal_next_field(char **rest, char separator)
{
	char *field = strsep(rest, (char[]){ separator, 0 }) ?: "";
	field += strspn(field, " \t");
	for (size_t length = strlen(field); length && isspace((unsigned char)field[length - 1]); length--)
		field[length - 1] = 0;
	return field;
}

char *cal_unquote(char *text)
{
	size_t length = strlen(text);
	if (length < 2 || (text[0] != '"' && text[0] != '\'') || text[length - 1] != text[0])
		return text;
	text[length - 1] = 0;
	return text + 1;
}
