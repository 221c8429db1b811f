// Settings files, through inih, and the order in which the sources of settings count.
#include "settings.h"

#include <ini.h>

#include "cal/text.h"

struct reading {
	struct cal_settings *settings;
	const char *origin;
	const char *rest; // of the text
	int line;
	struct cal_error *error; // it ends the reading
};

// inih would take an indented line for more of the one before, and knows no comment after a value but with ';'.
static char *next_line(char *line, int size, void *context)
{
	struct reading *reading = context;
	if (!*reading->rest || reading->error)
		return NULL;
	const char *start = reading->rest + strspn(reading->rest, " \t");
	size_t length = strcspn(start, "\r\n");
	reading->rest = start + length + (strncmp(start + length, "\r\n", 2) ? start[length] != 0 : 2);
	reading->line++;
	for (size_t i = 0; i < length; i++)
		if ((start[i] == '#' || start[i] == ';') && (!i || start[i - 1] == ' ' || start[i - 1] == '\t'))
			length = i;
	if (length + 2 > (size_t)size) {
		reading->error = cal_fail_usage("the line is longer than %d bytes", size - 2);
		return NULL;
	}
	memcpy(line, start, length);
	memcpy(line + length, "\n", 2);
	return line;
}

static const struct cal_bound_option *find_nearest(const struct cal_settings *settings, const char *name)
{
	cal_array_each(bound, &settings->options)
		if (cal_name_matches(name, bound->option->name, false))
			return bound;
	const struct cal_bound_option *nearest = settings->options.items;
	cal_array_each(bound, &settings->options)
		if (cal_name_distance(name, bound->option->name) < cal_name_distance(name, nearest->option->name))
			nearest = bound;
	return nearest;
}

static struct cal_error *add_value(struct reading *reading, const char *name, const char *value)
{
	struct cal_settings *settings = reading->settings;
	const struct cal_bound_option *nearest = find_nearest(settings, name);
	if (!cal_name_matches(name, nearest->option->name, false))
		return cal_fail_usage("there is no setting '%s'; the nearest is '%s'", name, nearest->option->name);
	if (nearest->option->flags & CAL_NOT_IN_FILES)
		return cal_fail_usage("'%s' can be given only on the command line", name);
	if (nearest->option->flags & CAL_NAMES_NEXT_FILE && settings->has_chosen_file)
		return cal_fail_usage("this file cannot include another");
	const char *text = cal_unquote(cal_arena_copy(&settings->arena, value, strlen(value)));
	cal_array_push(&settings->values,
		       (struct cal_setting){ nearest, text, settings->file_count, reading->origin, reading->line });
	return NULL;
}

static int handle_line(void *context, const char *section, const char *name, const char *value)
{
	struct reading *reading = context;
	(void)section;
	reading->error = add_value(reading, name, value);
	return true;
}

struct cal_error *cal_settings_add(struct cal_settings *settings, const char *origin, const char *text)
{
	settings->file_count++;
	struct reading reading = { .settings = settings,
				   .origin = cal_arena_copy(&settings->arena, origin, strlen(origin)),
				   .rest = text };
	int malformed = ini_parse_stream(next_line, &reading, handle_line, &reading);
	if (!malformed)
		return cal_error_wrap(reading.error, "%s:%d", origin, reading.line);
	cal_error_free(reading.error);
	return cal_fail_usage("%s:%d: expected 'name = value'", origin, malformed);
}

const char *cal_settings_choose_file(struct cal_settings *settings, const char **origin)
{
	settings->has_chosen_file = true;
	const struct cal_setting *found = NULL;
	cal_array_each(value, &settings->values)
		if (value->bound->option->flags & CAL_NAMES_NEXT_FILE && (!found || found->source == value->source))
			found = value;
	*origin = found ? found->origin : NULL;
	return found ? found->text : NULL;
}

void cal_settings_forget_choice(struct cal_settings *settings)
{
	size_t kept = 0;
	cal_array_each(value, &settings->values)
		if (!(value->bound->option->flags & CAL_NAMES_NEXT_FILE))
			settings->values.items[kept++] = *value;
	settings->values.count = kept;
}

static bool is_replaced(const struct cal_settings *settings, const struct cal_setting *setting)
{
	for (const struct cal_setting *higher = settings->values.items; higher->source < setting->source; higher++)
		if (higher->bound == setting->bound && setting->bound->option->flags & CAL_ADDS_UP)
			return true;
	return false;
}

struct cal_error *cal_settings_apply(const struct cal_settings *settings)
{
	for (size_t source = settings->file_count + 1; source--;) {
		cal_array_each(value, &settings->values) {
			if (value->source != source || is_replaced(settings, value))
				continue;
			const struct cal_option *option = value->bound->option;
			struct cal_error *error = option->parse(value->text, value->bound->field);
			CAL_TRY(source ? cal_error_wrap(error, "%s:%d: %s", value->origin, value->line, option->name)
				       : cal_error_wrap(error, "--%s", option->name));
		}
	}
	return NULL;
}

void cal_settings_release(struct cal_settings *settings)
{
	free(settings->options.items);
	free(settings->values.items);
	cal_arena_release(&settings->arena);
}

void cal_settings_bind(struct cal_settings *settings, const struct cal_option *options, void *fields)
{
	for (const struct cal_option *option = options; option->name; option++)
		cal_array_push(&settings->options,
			       (struct cal_bound_option){ option, (char *)fields + option->offset });
}

struct cal_settings *cal_settings_new(const struct cal_option *options, void *fields)
{
	struct cal_settings *settings = CAL_NEW(struct cal_settings);
	cal_settings_bind(settings, options, fields);
	return settings;
}

void cal_settings_free(struct cal_settings *settings)
{
	cal_settings_release(settings);
	free(settings);
}
