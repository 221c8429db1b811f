// The main function of every tool: the command line, --help, and the exit status.
#include "cal/options.h"

#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/text.h"
#include "settings.h"

#define VERSION "0.1.0"

enum {
	HELP_COLUMN = 30,
	HELP_WIDTH = 80
};

struct command_line {
	struct cal_settings settings;
	size_t option_count; // the rest are for files
	bool wants_help;
	bool wants_version;
};

static const struct cal_option standard_options[] = {
	{ "help", 'h', NULL, cal_parse_flag, offsetof(struct command_line, wants_help), "show this help",
	  CAL_NOT_IN_FILES },
	{ "version", 0, NULL, cal_parse_flag, offsetof(struct command_line, wants_version), "show the version",
	  CAL_NOT_IN_FILES },
	{ 0 },
};

static bool is_on_command_line(const struct command_line *line, const struct cal_bound_option *bound)
{
	return bound->option->help && bound < line->settings.options.items + line->option_count;
}

// What getopt_long() returns for the option.
static int code_of(const struct command_line *line, const struct cal_bound_option *bound)
{
	return bound->option->letter ? bound->option->letter
				     : UCHAR_MAX + 1 + (int)(bound - line->settings.options.items);
}

static const struct cal_bound_option *find_option(const struct command_line *line, int code)
{
	cal_array_each(bound, &line->settings.options)
		if (is_on_command_line(line, bound) && code_of(line, bound) == code)
			return bound;
	return NULL;
}

static struct cal_error *note(struct command_line *line, int code, const char *argument)
{
	const struct cal_bound_option *bound = find_option(line, code == '?' || code == ':' ? optopt : code);
	if (!bound && optopt)
		return cal_fail_usage("unknown option -%c; try --help", optopt);
	if (!bound)
		return cal_fail_usage("unknown or ambiguous option %s; try --help", argument);
	const struct cal_option *option = bound->option;
	if (code == ':')
		return cal_fail_usage("--%s needs a value: %s", option->name, option->value_name);
	if (code == '?')
		return cal_fail_usage("--%s takes no value", option->name);
	if (option == standard_options || option == standard_options + 1)
		return option->parse(NULL, bound->field);
	cal_array_push(&line->settings.values, (struct cal_setting){ .bound = bound, .text = optarg });
	return NULL;
}

static struct cal_error *parse(const struct cal_tool *tool, struct command_line *line, int argc, char **argv)
{
	CAL_AUTO_ARRAY CAL_ARRAY(struct option) names = { 0 };
	CAL_AUTO_ARRAY struct cal_buffer letters = { 0 };
	cal_buffer_append_text(&letters, tool->starts_program ? "+:" : ":");
	cal_array_each(bound, &line->settings.options) {
		const struct cal_option *option = bound->option;
		if (!is_on_command_line(line, bound))
			continue;
		int takes = option->value_name ? required_argument : no_argument;
		cal_array_push(&names, (struct option){ option->name, takes, NULL, code_of(line, bound) });
		if (option->letter)
			cal_buffer_printf(&letters, "%c%s", option->letter, option->value_name ? ":" : "");
	}
	cal_array_push(&names, (struct option){ 0 });

	for (int code; (code = getopt_long(argc, argv, cal_buffer_text(&letters), names.items, NULL)) != -1;)
		CAL_TRY(note(line, code, argv[optind - 1]));
	return NULL;
}

static void append_help(const struct cal_tool *tool, const struct command_line *line, struct cal_buffer *help)
{
	cal_buffer_printf(help, "Usage: %s [OPTION...] %s\n%s\n\n", tool->name, tool->operands, tool->summary);
	cal_array_each(bound, &line->settings.options) {
		const struct cal_option *option = bound->option;
		if (!is_on_command_line(line, bound))
			continue;
		char letter[] = { '-', option->letter, ',', 0 };
		CAL_AUTO_FREE char *usage = cal_format("  %3s --%s %s", option->letter ? letter : "", option->name,
						       option->value_name ? option->value_name : "");
		const char *lead = usage;
		if (strlen(usage) >= HELP_COLUMN) {
			cal_buffer_printf(help, "%s\n", usage);
			lead = "";
		}
		for (const char *rest = option->help; *rest; lead = "") {
			size_t length = cal_text_line_length(rest, HELP_WIDTH - HELP_COLUMN);
			cal_buffer_printf(help, "%-*s%.*s\n", HELP_COLUMN, lead, (int)length, rest);
			rest += length + (rest[length] == ' ');
		}
	}
	cal_buffer_printf(help, "\nSee %s(1) and cal(7).\n", tool->name);
}

static struct cal_error *describe(const struct cal_tool *tool, const struct command_line *line)
{
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	if (line->wants_help)
		append_help(tool, line, &text);
	else
		cal_buffer_printf(&text, "%s " VERSION "\n", tool->name);
	return cal_write_all(STDOUT_FILENO, text.items, text.count) ? NULL
								    : cal_fail_errno("cannot write standard output");
}

static struct cal_error *run(const struct cal_tool *tool, struct command_line *line, void *settings,
			     struct cal_invocation *invocation)
{
	if (tool->gather)
		CAL_TRY(tool->gather(&line->settings));
	CAL_TRY(cal_settings_apply(&line->settings));
	return tool->run(settings, invocation);
}

static int status_of(const struct cal_tool *tool, const struct cal_error *error)
{
	if (error->kind == CAL_ERROR_CANNOT_RUN)
		return CAL_STATUS_CANNOT_RUN;
	if (error->kind == CAL_ERROR_NOT_FOUND)
		return CAL_STATUS_NOT_FOUND;
	if (tool->starts_program)
		return CAL_STATUS_OWN_FAILURE;
	return error->kind == CAL_ERROR_USAGE ? CAL_STATUS_USAGE : CAL_STATUS_FAILURE;
}

// If a standard descriptor is closed, the first file opened would take its place and receive our messages.
// The stand-ins refuse reads and writes, and a program that we start finds them closed again.
static void reserve_standard_descriptors(void)
{
	int descriptor = 0;
	while ((descriptor = open("/", O_PATH | O_CLOEXEC)) >= 0 && descriptor <= STDERR_FILENO)
		continue;
	cal_descriptor_close(&descriptor);
}

int cal_tool_main(const struct cal_tool *tool, void *settings, int argc, char **argv)
{
	struct cal_invocation invocation = { 0 };
	reserve_standard_descriptors();
	cal_text_init();
	if (!tool->starts_program) // a program would inherit it
		signal(SIGXFSZ, SIG_IGN);
	cal_console_init(&invocation.console, tool->name);

	struct command_line line = { 0 };
	for (const struct cal_option_group *group = tool->groups; group->options; group++)
		cal_settings_bind(&line.settings, group->options, (char *)settings + group->offset);
	cal_settings_bind(&line.settings, standard_options, &line);
	line.option_count = line.settings.options.count;
	if (tool->file_group.options)
		cal_settings_bind(&line.settings, tool->file_group.options, (char *)settings + tool->file_group.offset);

	CAL_AUTO(cal_error) error = parse(tool, &line, argc, argv);
	invocation.operands = (const char *const *)argv + optind;
	invocation.operand_count = (size_t)(argc - optind);
	if (!error)
		error = line.wants_help || line.wants_version ? describe(tool, &line)
							      : run(tool, &line, settings, &invocation);
	cal_settings_release(&line.settings);

	cal_console_rest(&invocation.console);
	if (!error)
		return invocation.status;
	cal_console_say(&invocation.console, "%s", error->message);
	return status_of(tool, error);
}
