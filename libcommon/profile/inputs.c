// Finds the databases to read, and reads their records.
#include "cal/profile.h"

#include <dirent.h>

#include <strings.h>
#include <unistd.h>

#include "cal/file.h"

enum {
	MAX_DIRECTORY_DEPTH = 32
};

const struct cal_option cal_input_options[] = {
	{ "files-from", 0, "FILE", cal_parse_word, offsetof(struct cal_inputs, lists),
	  "also read the databases that FILE lists", 0 },
	{ "output", 'o', "FILE", cal_parse_text, offsetof(struct cal_inputs, output_path), "write to FILE",
	  CAL_NOT_IN_FILES },
	{ 0 },
};

static bool is_standard(const char *path)
{
	return !strcmp(path, "-");
}

static void add_path(struct cal_inputs *inputs, const char *path)
{
	cal_array_push(&inputs->paths, cal_arena_copy(&inputs->arena, path, strlen(path)));
}

static bool is_same_file(const char *path, const char *other)
{
	struct stat one;
	struct stat two;
	return other && !(is_standard(path) ? fstat(STDIN_FILENO, &one) : stat(path, &one)) &&
	       !(is_standard(other) ? fstat(STDOUT_FILENO, &two) : stat(other, &two)) && S_ISREG(one.st_mode) &&
	       one.st_dev == two.st_dev && one.st_ino == two.st_ino;
}

static bool has_suffix(const char *name)
{
	const char *dot = strrchr(name, '.');
	return dot && !strcasecmp(dot, ".cal");
}

// The shell has already made the file that standard output goes to, and it may lie in the directory.
static struct cal_error *add_directory(struct cal_inputs *inputs, const char *directory, size_t depth)
{
	CAL_AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(directory, &entries, NULL, versionsort);
	struct cal_error *error = count < 0 ? cal_fail_errno("%s", directory) : NULL;
	for (int i = 0; i < count; i++) {
		CAL_AUTO_FREE struct dirent *entry = entries[i];
		CAL_AUTO_FREE char *path =
			cal_format("%s%s%s", directory, *cal_base_name(directory) ? "/" : "", entry->d_name);
		struct stat status;
		if (error || entry->d_name[0] == '.' || lstat(path, &status))
			continue;
		if (S_ISDIR(status.st_mode) && depth == MAX_DIRECTORY_DEPTH)
			error = cal_fail("%s: directories nest more than %d deep", path, MAX_DIRECTORY_DEPTH);
		else if (S_ISDIR(status.st_mode))
			error = add_directory(inputs, path, depth + 1);
		else if (has_suffix(path) && !is_same_file(path, "-"))
			add_path(inputs, path);
	}
	return error;
}

static struct cal_error *add_operand(struct cal_inputs *inputs, const char *path)
{
	struct stat status;
	if (is_standard(path) || stat(path, &status) || !S_ISDIR(status.st_mode)) {
		add_path(inputs, path);
		return NULL;
	}
	size_t before = inputs->paths.count;
	inputs->is_batch = true;
	CAL_TRY(add_directory(inputs, path, 0));
	return inputs->paths.count > before ? NULL : cal_fail("%s: there is no .cal file in this directory", path);
}

// A name is taken as it stands if there is such a file, and otherwise without the spaces and quotes around it.
static struct cal_error *add_listed(struct cal_inputs *inputs, char *name)
{
	if (access(name, F_OK))
		name = cal_unquote(cal_next_field(&name, 0));
	return *name ? add_operand(inputs, name) : NULL;
}

static struct cal_error *add_list(struct cal_inputs *inputs, const char *path)
{
	CAL_AUTO_ARRAY struct cal_buffer list = { 0 };
	if (!cal_read_text(is_standard(path) ? "/dev/stdin" : path, &list))
		return cal_fail_errno("--files-from: %s", path);
	size_t before = inputs->paths.count;
	char *text = cal_buffer_text(&list);
	bool is_zero_separated = strlen(text) < list.count;
	for (char *name = text; name < text + list.count;) {
		size_t length = is_zero_separated ? strlen(name) : strcspn(name, "\r\n");
		name[length] = 0;
		CAL_TRY(add_listed(inputs, name));
		name += length + 1;
	}
	return inputs->paths.count > before ? NULL : cal_fail("--files-from: %s lists no database", path);
}

static void outlast_interrupt(const char *path)
{
	struct stat status;
	if (!(is_standard(path) ? fstat(STDIN_FILENO, &status) : stat(path, &status)))
		cal_outlast_interrupt(&status);
}

struct cal_error *cal_inputs_prepare(struct cal_inputs *inputs, const char *const *operands,
				     struct cal_console *console)
{
	inputs->console = console;
	for (const char *const *operand = operands; *operand; operand++)
		CAL_TRY(add_operand(inputs, *operand));
	cal_array_each(list, &inputs->lists)
		CAL_TRY(add_list(inputs, *list));
	inputs->is_batch |= inputs->lists.count > 0;
	if (!inputs->paths.count && isatty(STDIN_FILENO) && access(CAL_LATEST_PATH, F_OK))
		return cal_fail("nothing to read: name a database, pipe one in, or run cal-record here first");
	if (!inputs->paths.count)
		add_path(inputs, isatty(STDIN_FILENO) ? CAL_LATEST_PATH : "-");
	for (size_t i = 0; i < CAL_MIN(inputs->paths.count, 64); i++)
		outlast_interrupt(inputs->paths.items[i]);
	return NULL;
}

void cal_inputs_release(struct cal_inputs *inputs)
{
	free(inputs->lists.items);
	free(inputs->paths.items);
	cal_arena_release(&inputs->arena);
}

struct scan {
	struct cal_inputs *inputs;
	cal_record_handler *handler;
	void *context;
	const char *path;
	const char *name;
	size_t foreign_count;
	struct cal_strings told; // damage that earlier stages met
};

static void tell_earlier_damage(struct scan *scan, const struct cal_tables *tables, uint64_t first_note)
{
	for (uint64_t id = first_note; id <= cal_count(tables, CAL_NOTES); id++) {
		const struct cal_note *note = cal_note_at(tables, id);
		const char *text = cal_string(tables, note->text);
		if (note->kind != CAL_DAMAGE)
			continue;
		scan->inputs->is_damaged = true;
		if (!cal_strings_find(&scan->told, text, strlen(text)))
			cal_console_say(scan->inputs->console, "%s is incomplete: %s", scan->name, text);
		cal_strings_intern_text(&scan->told, text);
	}
}

// Among many inputs, one that is empty or unrecognizable is one more kind of damage.
static struct cal_error *handle_failure(struct scan *scan, struct cal_error *failure)
{
	CAL_AUTO(cal_error) error = cal_error_wrap(failure, "%s", scan->name);
	struct cal_inputs *inputs = scan->inputs;
	if (error->kind != CAL_ERROR_DAMAGE &&
	    (error->kind != CAL_ERROR_FOREIGN || (inputs->paths.count == 1 && !inputs->is_batch)))
		return CAL_TAKE(error);
	if (inputs->output_path && is_same_file(scan->path, inputs->output_path))
		return cal_fail("%s; a damaged input is never replaced, so choose another -o", error->message);
	inputs->is_damaged = true;
	cal_console_say(inputs->console, "%s; going on with what could be read", error->message);
	return scan->handler(scan->context, NULL, NULL, error->message);
}

static struct cal_error *scan_one(struct scan *scan, size_t index)
{
	struct cal_inputs *inputs = scan->inputs;
	CAL_AUTO(cal_reader) reader = NULL;
	struct cal_error *unopened = cal_reader_open(scan->path, &reader);
	if (unopened) {
		struct stat status;
		if (inputs->is_batch && !lstat(scan->path, &status)) // it was found, not mistyped
			unopened->kind = CAL_ERROR_FOREIGN;
		return handle_failure(scan, unopened);
	}
	for (;;) {
		struct cal_record *record = NULL;
		struct cal_error *failure = cal_reader_next(reader, &record);
		if (failure) {
			bool is_over = failure->kind != CAL_ERROR_DAMAGE;
			scan->foreign_count += is_over;
			CAL_TRY(handle_failure(scan, failure));
			if (is_over)
				return NULL;
			continue;
		}
		if (!record)
			return NULL;
		const struct cal_tables *tables = cal_reader_tables(reader);
		if (record->type == CAL_ROWS_RECORD && record->table == CAL_NOTES)
			tell_earlier_damage(scan, tables, record->first_id);
		if (record->type == CAL_PAUSE)
			cal_console_wait(inputs->console);
		else if (record->type == CAL_SAMPLES_RECORD)
			cal_console_progress(inputs->console, "reading input %zu of %zu, %lu MB in", index + 1,
					     inputs->paths.count, cal_reader_position(reader) >> 20);
		CAL_TRY(scan->handler(scan->context, tables, record, NULL));
	}
}

struct cal_error *cal_inputs_scan(struct cal_inputs *inputs, cal_record_handler *handler, void *context)
{
	struct scan scan = { .inputs = inputs, .handler = handler, .context = context };
	struct cal_error *error = NULL;
	for (size_t i = 0; i < inputs->paths.count && !error; i++) {
		scan.path = inputs->paths.items[i];
		scan.name = is_standard(scan.path) ? "standard input" : scan.path;
		error = scan_one(&scan, i);
	}
	cal_strings_release(&scan.told);
	if (inputs->console->is_waiting)
		cal_console_rest(inputs->console);
	return error
		       ?: scan.foreign_count == inputs->paths.count && !inputs->is_batch
			  ? cal_fail("no input is a database")
			  : NULL;
}
