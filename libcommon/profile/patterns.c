#include "patterns.h"

#include <fnmatch.h>
#include <strings.h>

#include "cal/file.h"
#include "cal/text.h"

enum {
	MAX_NAMES_LISTED = 20
};

bool cal_filter_has(const struct cal_filter *filter, enum cal_pattern_kind kind)
{
	cal_array_each(pattern, &filter->patterns)
		if ((*pattern)->kind == kind)
			return true;
	return false;
}

static bool is_number(const char *text)
{
	return !text[strspn(text, "0123456789")];
}

bool cal_filter_picks_processes(const struct cal_filter *filter)
{
	return cal_filter_has(filter, CAL_PROCESS_PATTERN);
}

const char *cal_filter_pid(const struct cal_filter *filter)
{
	cal_array_each(pattern, &filter->patterns)
		if ((*pattern)->kind == CAL_PROCESS_PATTERN && is_number((*pattern)->text))
			return (*pattern)->text;
	return NULL;
}

static bool is_word(const struct cal_pattern *pattern, const char *word)
{
	return !pattern->is_regular && !strcmp(pattern->text, word);
}

static uint64_t needed_keys(const struct cal_pattern *pattern)
{
	if (pattern->kind == CAL_MODULE_PATTERN)
		return CAL_KEY_MODULE;
	if (pattern->kind == CAL_THREAD_PATTERN)
		return CAL_KEY_THREAD | (is_number(pattern->text) ? CAL_KEY_PROCESS : 0);
	if (pattern->kind == CAL_EVENT_PATTERN)
		return 0;
	if (pattern->origins || pattern->process_name != CAL_BY_FILE || pattern->handling == CAL_IGNORE ||
	    is_number(pattern->text) || is_word(pattern, "root") || is_word(pattern, "root-forks"))
		return CAL_KEY_PROCESS;
	return is_word(pattern, "all") ? 0 : CAL_KEY_EXECUTABLE;
}

uint64_t cal_filter_needed_keys(const struct cal_filter *filter)
{
	uint64_t keys = filter->has_times ? CAL_KEY_TIME : 0;
	cal_array_each(pattern, &filter->patterns)
		keys |= needed_keys(*pattern);
	return keys;
}

static void note_name(struct cal_filter *filter, enum cal_pattern_kind kind, const char *name)
{
	if (filter->names_seen[kind].entries.count <= MAX_NAMES_LISTED)
		cal_strings_intern_text(&filter->names_seen[kind], name);
}

static bool matches_glob(const char *glob, const char *name)
{
	return !strcmp(glob, name) || !fnmatch(glob, name, 0);
}

// Recorded paths are absolute and have no links in them, unlike the ones that people type.
static bool matches_path(const char *pattern, const char *path)
{
	CAL_AUTO_FREE char *real = realpath(pattern, NULL);
	const char *forms[] = { pattern, real };
	for (size_t i = 0; i < CAL_COUNT(forms) && forms[i]; i++) {
		size_t length = strlen(forms[i]);
		length -= forms[i][length - 1] == '/';
		bool is_directory = pattern[strlen(pattern) - 1] == '/';
		if (is_directory ? !strncmp(path, forms[i], length) && path[length] == '/'
				 : matches_glob(forms[i], path))
			return true;
	}
	return false;
}

// "libc" is libc.so.6 and libc-2.31.so; "python3" is python3.11; "ld" is not ld-linux.so.2.
static bool matches_file(const char *pattern, const char *path)
{
	if (strchr(pattern, '/'))
		return matches_path(pattern, path);
	const char *name = cal_base_name(path);
	if (pattern[0] == '[' && pattern[strlen(pattern) - 1] == ']') // [kernel] is a name, not a class of letters
		return !strcmp(pattern, name);
	size_t length = strlen(pattern);
	if (strncmp(name, pattern, length) != 0)
		return matches_glob(pattern, name);
	const char *rest = name + length;
	bool has_version = (rest[0] == '-' || rest[0] == '.') && rest[1] >= '0' && rest[1] <= '9';
	return !*rest || has_version || !strncmp(rest, ".so", strlen(".so")) ||
	       !strncmp(rest, ".cpython-", strlen(".cpython-"));
}

// Applies a verdict on one pattern. Nothing that is excluded is kept, and if anything is included only that is.
struct verdict {
	bool has_inclusions;
	bool is_included;
	bool is_excluded;
};

static void weigh(struct verdict *verdict, const struct cal_pattern *pattern, bool matches)
{
	bool includes = pattern->handling == CAL_MEASURE;
	verdict->has_inclusions |= includes;
	*(includes ? &verdict->is_included : &verdict->is_excluded) |= matches;
}

static void judge(struct verdict *verdict, struct cal_pattern *pattern, bool matches)
{
	pattern->has_matched |= matches;
	weigh(verdict, pattern, matches);
}

static bool is_kept(struct verdict verdict)
{
	return !verdict.is_excluded && (verdict.is_included || !verdict.has_inclusions);
}

bool cal_filter_keeps_module(struct cal_filter *filter, const char *path)
{
	struct verdict verdict = { 0 };
	note_name(filter, CAL_MODULE_PATTERN, cal_base_name(path));
	cal_array_each(pattern, &filter->patterns)
		if ((*pattern)->kind == CAL_MODULE_PATTERN)
			judge(&verdict, *pattern, matches_file((*pattern)->text, path));
	return is_kept(verdict);
}

bool cal_filter_admits_module(const void *filter, const char *path)
{
	struct verdict verdict = { 0 };
	cal_array_each(pattern, &((const struct cal_filter *)filter)->patterns)
		if ((*pattern)->kind == CAL_MODULE_PATTERN)
			weigh(&verdict, *pattern, matches_file((*pattern)->text, path));
	return is_kept(verdict);
}

static bool matches_number(const char *text, uint64_t number)
{
	return number && is_number(text) && strtoull(text, NULL, 10) == number;
}

bool cal_filter_keeps_thread(struct cal_filter *filter, const char *name, uint64_t tid)
{
	enum {
		KERNEL_NAME_LENGTH = 15
	}; // it cuts longer ones
	struct verdict verdict = { 0 };
	note_name(filter, CAL_THREAD_PATTERN, name);
	cal_array_each(pattern, &filter->patterns) {
		const char *text = (*pattern)->text;
		bool is_cut = strlen(name) == KERNEL_NAME_LENGTH && !strncmp(text, name, KERNEL_NAME_LENGTH);
		if ((*pattern)->kind == CAL_THREAD_PATTERN)
			judge(&verdict, *pattern,
			      matches_number(text, tid) || is_cut || (*name && matches_glob(text, name)));
	}
	return is_kept(verdict);
}

bool cal_filter_keeps_metric(struct cal_filter *filter, const struct cal_tables *tables, uint64_t metric)
{
	const char *event = cal_string(tables, cal_event_of_metric(tables, cal_metric_at(tables, metric)));
	if (!strcmp(event, CAL_INTERVAL_TIME))
		return true;
	struct verdict verdict = { 0 };
	note_name(filter, CAL_EVENT_PATTERN, event);
	cal_array_each(pattern, &filter->patterns) {
		if ((*pattern)->kind != CAL_EVENT_PATTERN)
			continue;
		const char *full_name = (*pattern)->event ?: "";
		bool is_clock = !strcmp(full_name, "cpu-clock") || !strcmp(full_name, "task-clock");
		judge(&verdict, *pattern,
		      cal_name_matches((*pattern)->text, event, false) ||
			      !strcmp(is_clock ? CAL_CPU_TIME : full_name, event));
	}
	return is_kept(verdict);
}

// The root is the process that was started, whatever it has executed since.
static bool is_root(const struct cal_tables *tables, const struct cal_process *process, bool with_forks)
{
	while (with_forks && process->origin == CAL_FORKED_PROCESS && process->parent)
		process = cal_process_at(tables, process->parent);
	while (process->parent && cal_process_at(tables, process->parent)->pid == process->pid)
		process = cal_process_at(tables, process->parent);
	return process->origin == CAL_ROOT_PROCESS;
}

static const char *name_of(const struct cal_tables *tables, const struct cal_process *process,
			   enum cal_process_name which)
{
	if (which == CAL_BY_FILE)
		return cal_string(tables, process->executable);
	struct cal_bytes command = cal_string_bytes(tables, process->command);
	const char *first = (const char *)command.data;
	return which == CAL_BY_ARGUMENT_0 ? first : first + CAL_MIN(strlen(first) + 1, command.size);
}

static bool matches_process(const struct cal_pattern *pattern, const struct cal_tables *tables,
			    const struct cal_process *process)
{
	if (pattern->origins && !(pattern->origins >> process->origin & 1))
		return false;
	if (is_word(pattern, "all"))
		return true;
	if (is_word(pattern, "root") || is_word(pattern, "root-forks"))
		return is_root(tables, process, is_word(pattern, "root-forks"));
	const char *name = name_of(tables, process, pattern->process_name);
	if (pattern->is_regular)
		return *name && !regexec(&pattern->expression, strchr(pattern->text, '/') ? name : cal_base_name(name),
					 0, NULL, 0);
	if (pattern->process_name == CAL_BY_FILE && matches_number(pattern->text, process->pid))
		return true;
	return *name && matches_file(pattern->text, name);
}

// The last match decides. With none, a process is measured unless the first rule picks what is.
enum cal_treatment cal_filter_handling(struct cal_filter *filter, const struct cal_tables *tables, uint64_t process)
{
	const struct cal_process *row = cal_process_at(tables, process);
	enum cal_treatment handling = CAL_MEASURE;
	bool is_first = true;
	note_name(filter, CAL_PROCESS_PATTERN, cal_base_name(cal_string(tables, row->executable)));
	cal_array_each(item, &filter->patterns) {
		struct cal_pattern *pattern = *item;
		if (pattern->kind != CAL_PROCESS_PATTERN)
			continue;
		if (is_first && pattern->handling == CAL_MEASURE)
			handling = CAL_TRACK;
		is_first = false;
		if (matches_process(pattern, tables, row)) {
			pattern->has_matched = true;
			handling = pattern->handling;
		}
	}
	return handling;
}

size_t cal_filter_count_matched(struct cal_filter *filter, bool starts_again)
{
	size_t count = 0;
	cal_array_each(pattern, &filter->patterns) {
		count += (*pattern)->has_matched;
		(*pattern)->matched_before |= (*pattern)->has_matched;
		(*pattern)->has_matched &= !starts_again;
	}
	return count;
}

bool cal_filter_report_unmatched(const struct cal_filter *filter, struct cal_console *console)
{
	static const char *const plurals[] = { "modules with samples", "threads", "programs", "events" };
	bool lacks_pick = false;
	for (size_t i = 0; filter && i < filter->patterns.count; i++) {
		const struct cal_pattern *pattern = filter->patterns.items[i];
		if (pattern->has_matched || pattern->matched_before)
			continue;
		lacks_pick |= pattern->handling == CAL_MEASURE;
		const struct cal_strings *seen = &filter->names_seen[pattern->kind];
		CAL_AUTO_ARRAY struct cal_buffer names = { 0 };
		for (uint64_t id = 1; id <= seen->entries.count; id++)
			cal_buffer_printf(&names, "%s%s", id > 1 ? ", " : "",
					  id > MAX_NAMES_LISTED ? "..." : cal_strings_text(seen, id));
		cal_console_say(console, "%s '%s' matches nothing; the %s are: %s", pattern->option, pattern->text,
				plurals[pattern->kind], names.count ? cal_buffer_text(&names) : "none");
	}
	return lacks_pick;
}
