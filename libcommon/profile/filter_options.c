// Parses the filters' options into patterns.
#include "patterns.h"

#include "cal/events.h"
#include "cal/text.h"

static void note_option(struct cal_filter *filter, const char *option, const char *value)
{
	cal_buffer_printf(&filter->text, "%s%s ", filter->text.count ? " " : "", option);
	cal_text_append_command(&filter->text, (struct cal_bytes){ (const uint8_t *)value, strlen(value) + 1 });
}

static struct cal_error *add_pattern(struct cal_filter *filter, struct cal_pattern model, const char *text)
{
	struct cal_pattern *pattern = CAL_NEW(struct cal_pattern);
	*pattern = model;
	pattern->text = cal_format("%s", text);
	pattern->event = model.kind == CAL_EVENT_PATTERN ? cal_event_full_name(text) : NULL;
	cal_array_push(&filter->patterns, pattern);
	int problem = model.is_regular ? regcomp(&pattern->expression, text, REG_EXTENDED | REG_NOSUB) : 0;
	if (!problem)
		return NULL;
	char reason[128];
	regerror(problem, &pattern->expression, reason, sizeof(reason));
	pattern->is_regular = false;
	return cal_fail_usage("'%s' is not a regular expression: %s", text, reason);
}

static struct cal_error *add_list(struct cal_filter *filter, struct cal_pattern model, const char *list, char separator)
{
	size_t before = filter->patterns.count;
	CAL_AUTO_FREE char *copy = cal_format("%s", list);
	for (char *rest = copy; rest;) {
		const char *text = cal_next_field(&rest, separator);
		if (*text)
			CAL_TRY(add_pattern(filter, model, text));
	}
	return filter->patterns.count > before ? NULL : cal_fail_usage("there is no pattern in '%s'", list);
}

static struct cal_error *add_option(struct cal_filter *filter, struct cal_pattern model, const char *list,
				    char separator)
{
	note_option(filter, model.option, list);
	return add_list(filter, model, list, separator);
}

static struct cal_error *parse_included(const char *text, void *filter)
{
	return add_option(filter, (struct cal_pattern){ .kind = CAL_MODULE_PATTERN, .option = "--module-include" },
			  text, ':');
}

static struct cal_error *parse_excluded(const char *text, void *filter)
{
	struct cal_pattern model = { .kind = CAL_MODULE_PATTERN, .option = "--module-exclude", .handling = CAL_IGNORE };
	return add_option(filter, model, text, ':');
}

static struct cal_error *parse_threads(const char *text, void *filter)
{
	return add_option(filter, (struct cal_pattern){ .kind = CAL_THREAD_PATTERN, .option = "--thread" }, text, ',');
}

static struct cal_error *parse_event(const char *text, void *filter)
{
	return add_option(filter, (struct cal_pattern){ .kind = CAL_EVENT_PATTERN, .option = "--event" }, text, ',');
}

static struct cal_error *parse_process_option(const char *text, struct cal_pattern *model)
{
	// Each group is in the order of its enumeration.
	static const char *const words[] = { "measure", "track", "ignore", "file", "arg0",  "arg1",
					     "root",	"fork",	 "exec",   "glob", "regexp" };
	enum {
		GROUP_SIZE = 3
	};
	size_t index = 0;
	CAL_TRY(CAL_PARSE_CHOICE(text, words, &index));
	unsigned member = (unsigned)(index % GROUP_SIZE);
	if (index / GROUP_SIZE == 0)
		model->handling = member;
	else if (index / GROUP_SIZE == 1)
		model->process_name = member;
	else if (index / GROUP_SIZE == 2)
		model->origins |= 1U << member;
	else
		model->is_regular = member;
	return NULL;
}

static struct cal_error *parse_processes(const char *text, void *filter)
{
	struct cal_pattern model = { .kind = CAL_PROCESS_PATTERN, .option = "--process" };
	note_option(filter, model.option, text);
	CAL_AUTO_FREE char *copy = cal_format("%s", text + strspn(text, " "));
	if (copy[0] != '(')
		return add_list(filter, model, copy, ':');

	char *patterns = copy + 1;
	char *options = cal_next_field(&patterns, ')');
	if (!patterns)
		return cal_fail_usage("'%s' lacks the ')' after its options", text);
	while (options)
		CAL_TRY(parse_process_option(cal_next_field(&options, ','), &model));
	return add_list(filter, model, *patterns ? patterns : "all", ':');
}

static struct cal_error *parse_times(const char *text, void *field)
{
	struct cal_filter *filter = field;
	CAL_AUTO_FREE char *copy = cal_format("%s", text);
	char *rest = copy;
	const char *from = cal_next_field(&rest, ':');
	if (!rest || filter->has_times)
		return cal_fail_usage("give one stretch, as FROM:TO, FROM: or :TO");
	const char *to = cal_next_field(&rest, 0);
	filter->has_times = true;
	filter->to_ns = UINT64_MAX;
	if (*from)
		CAL_TRY(cal_parse_time(from, &filter->from_ns));
	if (*to)
		CAL_TRY(cal_parse_time(to, &filter->to_ns));
	// However it was written, one stretch makes one slice.
	CAL_AUTO_FREE char *from_text = filter->from_ns ? cal_format("%.15gs", (double)filter->from_ns / 1e9) : NULL;
	CAL_AUTO_FREE char *to_text = *to ? cal_format("%.15gs", (double)filter->to_ns / 1e9) : NULL;
	CAL_AUTO_FREE char *stretch = cal_format("%s:%s", from_text ?: "", to_text ?: "");
	note_option(filter, "--time", stretch);
	return filter->from_ns < filter->to_ns ? NULL : cal_fail_usage("'%s' does not end after it starts", text);
}

const struct cal_option cal_filter_options[] = {
	{ "module-include", 0, "A:B", parse_included, 0, "keep only the samples in these modules", CAL_ADDS_UP },
	{ "module-exclude", 0, "A:B", parse_excluded, 0, "leave out the samples in these modules", CAL_ADDS_UP },
	{ "thread", 0, "NAME|TID,...", parse_threads, 0, "keep only these threads", CAL_ADDS_UP },
	{ "process", 'p', "SPEC", parse_processes, 0, "keep only: root, root-forks, a pid, [(OPTS)]NAME", CAL_ADDS_UP },
	{ 0 },
};

const struct cal_option cal_reader_filter_options[] = {
	{ "event", 0, "NAME", parse_event, 0, "keep only this event", CAL_ADDS_UP },
	{ "time", 0, "FROM:TO", parse_times, 0, "keep only this stretch of each run: 2s:5s", CAL_ADDS_UP },
	{ 0 },
};

void cal_filter_release(struct cal_filter *filter)
{
	cal_array_each(pattern, &filter->patterns) {
		if ((*pattern)->is_regular)
			regfree(&(*pattern)->expression);
		free((*pattern)->text);
		free(*pattern);
	}
	free(filter->patterns.items);
	free(filter->text.items);
	for (size_t kind = 0; kind < CAL_COUNT(filter->names_seen); kind++)
		cal_strings_release(&filter->names_seen[kind]);
}
