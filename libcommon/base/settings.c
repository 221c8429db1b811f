// Settings files, through inih.
#include "cal/options.h"

#include <ini.h>

struct reading {
	const struct cal_option *options;
	void *fields;
	struct cal_arena *arena;
	struct cal_error *error; // the first
};

static struct cal_error *apply(const struct reading *reading, const char *name, const char *value)
{
	size_t count = 0;
	while (reading->options[count].name)
		count++;
	size_t index = 0;
	CAL_TRY(cal_parse_choice(name, reading->options, count, sizeof(*reading->options), &index));
	const struct cal_option *option = &reading->options[index];
	const char *kept = cal_arena_copy(reading->arena, value, strlen(value));
	return cal_error_wrap(option->parse(kept, (char *)reading->fields + option->offset), "%s", name);
}

static int handle_line(void *context, const char *section, const char *name, const char *value)
{
	struct reading *reading = context;
	(void)section;
	if (!reading->error)
		reading->error = apply(reading, name, value);
	return !reading->error;
}

struct cal_error *cal_settings_apply(const char *text, const struct cal_option *options, void *fields,
				     struct cal_arena *arena)
{
	struct reading reading = { .options = options, .fields = fields, .arena = arena };
	int line = ini_parse_string(text, handle_line, &reading);
	return line ? cal_error_wrap(reading.error ?: cal_fail_usage("expected 'name = value'"), "line %d", line)
		    : NULL;
}
