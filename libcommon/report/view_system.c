// The views of what threads ask of the kernel: their waits and their system calls; and of each CPU's use.
#include "views.h"

#include "label_view.h"

enum {
	WAIT_KIND,
	WAIT_OBJECT,
	WAIT_HOLDER,
	WAIT_LOCK
};

// The names along a stack, the root first.
static void append_path(const struct cal_analysis *analysis, uint64_t stack, struct cal_buffer *path)
{
	const struct cal_tables *tables = analysis->tables;
	CAL_AUTO_ARRAY struct cal_words names = { 0 };
	for (; stack; stack = cal_stack_at(tables, stack)->caller) {
		uint64_t location = cal_stack_at(tables, stack)->location;
		if (!location)
			cal_array_push(&names, CAL_TRUNCATED_NAME);
		for (uint64_t frame = location ? cal_charged_frame(analysis, location) : 0; frame;
		     frame = cal_frame_at(tables, frame)->caller)
			cal_array_push(
				&names,
				cal_string(tables,
					   cal_function_at(tables, cal_frame_at(tables, frame)->function)->name));
	}
	while (names.count)
		cal_path_append(path, names.items[--names.count]);
}

static char *object_of(const struct cal_analysis *analysis, const struct cal_labelled *wait)
{
	return wait->values[WAIT_LOCK] ? cal_variable_name(analysis, wait->values[WAIT_LOCK])
				       : cal_format("%s", cal_string(analysis->tables, wait->values[WAIT_OBJECT]));
}

// Addresses and inodes differ from run to run, so a comparison knows only objects that have a name.
static bool key_of_wait(struct cal_analysis *analysis, const struct cal_labelled *wait,
			uint64_t key[static CAL_ITEM_WIDTH])
{
	CAL_AUTO_ARRAY struct cal_buffer path = { 0 };
	CAL_AUTO_FREE char *object = object_of(analysis, wait);
	append_path(analysis, wait->sum.stack, &path);
	bool is_named = wait->values[WAIT_LOCK] || object[0] == '/';
	key[0] = wait->values[WAIT_KIND];
	key[1] =
		is_named || !cal_is_comparison(analysis) ? cal_strings_intern_text(&analysis->naming.names, object) : 0;
	key[2] = cal_strings_intern_text(&analysis->naming.names, cal_buffer_text(&path));
	return true;
}

static void put_wait(struct cal_analysis *analysis, const struct cal_labelled *wait, struct cal_view_table *table)
{
	CAL_AUTO_ARRAY struct cal_buffer path = { 0 };
	CAL_AUTO_FREE char *object = object_of(analysis, wait);
	append_path(analysis, wait->sum.stack, &path);
	cal_table_put_text(table, cal_string(analysis->tables, wait->values[WAIT_KIND]));
	cal_table_put_text(table, object);
	cal_table_put_text(table, cal_buffer_text(&path));
	cal_table_put_text(table, cal_string(analysis->tables, wait->values[WAIT_HOLDER]));
}

struct cal_error *cal_build_waits(struct cal_analysis *analysis, const struct cal_cut *cut,
				  struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "kind", CAL_TAG_COLUMN,
		  .meaning = "lock, thread, pipe, socket, file, poll, sleep, child, signal, stopped or other" },
		{ "object", CAL_NAME_COLUMN,
		  .meaning = "a lock's variable or address, a descriptor's file, or a thread" },
		{ "path", CAL_CALL_PATH_COLUMN, .meaning = "function names, the root first" },
		{ "holder", CAL_NAME_COLUMN, CAL_USEFUL,
		  .meaning = "the thread that held the mutex during its longest waits" },
		{ 0 },
	};
	static const struct cal_label_view view = {
		.labels = { [WAIT_KIND] = { CAL_WAIT_LABEL, CAL_STRING_LABEL },
			    [WAIT_OBJECT] = { CAL_OBJECT_LABEL, CAL_STRING_LABEL },
			    [WAIT_HOLDER] = { CAL_HOLDER_LABEL, CAL_STRING_LABEL },
			    [WAIT_LOCK] = { CAL_LOCK_LABEL, CAL_LOCATION_LABEL } },
		.columns = columns,
		.main_metric = CAL_BLOCKED_TIME,
		.lack = "No thread was seen waiting; the measurements cstack and overview look.",
		.key_of = key_of_wait,
		.put_keys = put_wait,
	};
	return cal_label_view_build(analysis, &view, cut, table);
}

#define CALL_COLUMN                                                     \
	{                                                               \
		"syscall", CAL_TAG_COLUMN, .meaning = "the system call" \
	}
#define CALL_LABELS                                          \
	{                                                    \
		{ CAL_SYSTEM_CALL_LABEL, CAL_STRING_LABEL }, \
		{                                            \
			CAL_ERROR_LABEL, CAL_STRING_LABEL    \
		}                                            \
	}
#define LACK_OF_CALLS "There are no system calls; the measurement syscalls records them."

static bool key_of_first(struct cal_analysis *analysis, const struct cal_labelled *labelled,
			 uint64_t key[static CAL_ITEM_WIDTH])
{
	(void)analysis;
	key[0] = labelled->values[0];
	return true;
}

static void put_call(struct cal_analysis *analysis, const struct cal_labelled *call, struct cal_view_table *table)
{
	cal_table_put_text(table, cal_string(analysis->tables, call->values[0]));
}

struct cal_error *cal_build_syscalls(struct cal_analysis *analysis, const struct cal_cut *cut,
				     struct cal_view_table *table)
{
	static const struct cal_column columns[] = { CALL_COLUMN, { 0 } };
	static const struct cal_label_view view = { CALL_LABELS, columns, .lack = LACK_OF_CALLS, .key_of = key_of_first,
						    .put_keys = put_call };
	return cal_label_view_build(analysis, &view, cut, table);
}

// The nearest frame outside the C and C++ libraries; or the innermost, if there is none.
static uint64_t caller_of(const struct cal_analysis *analysis, const struct cal_labelled *call)
{
	static const char *const libraries[] = { "libc.so", "libc-", "libpthread", "libstdc++", "libc++", "ld-musl" };
	const struct cal_tables *tables = analysis->tables;
	for (const struct cal_stack *stack = cal_stack_at(tables, call->sum.stack); stack->location;
	     stack = cal_stack_at(tables, stack->caller)) {
		const char *module = cal_module_name(tables, cal_location_at(tables, stack->location)->module);
		bool is_library = false;
		for (size_t i = 0; i < CAL_COUNT(libraries); i++)
			is_library |= !strncmp(module, libraries[i], strlen(libraries[i]));
		if (!is_library)
			return stack->location;
	}
	return call->location;
}

static const struct cal_frame *place_of(const struct cal_analysis *analysis, uint64_t location)
{
	return cal_frame_at(analysis->tables, cal_charged_frame(analysis, location));
}

static bool key_of_caller(struct cal_analysis *analysis, const struct cal_labelled *call,
			  uint64_t key[static CAL_ITEM_WIDTH])
{
	uint64_t location = caller_of(analysis, call);
	key[0] = call->values[0];
	key[1] = call->values[1];
	key[2] = cal_function_key_at(analysis, location);
	key[3] = cal_is_comparison(analysis) ? 0 : place_of(analysis, location)->line;
	return true;
}

static void put_caller(struct cal_analysis *analysis, const struct cal_labelled *call, struct cal_view_table *table)
{
	uint64_t location = caller_of(analysis, call);
	put_call(analysis, call, table);
	cal_table_put_text(table, cal_string(analysis->tables, call->values[1]));
	cal_put_module_and_name(analysis, location, table);
	cal_table_put_text(table, cal_string(analysis->tables, place_of(analysis, location)->file));
	cal_table_put_id(table, place_of(analysis, location)->line);
}

struct cal_error *cal_build_callers(struct cal_analysis *analysis, const struct cal_cut *cut,
				    struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		CALL_COLUMN,
		{ "error", CAL_TAG_COLUMN, .meaning = "how it failed" },
		CAL_MODULE_COLUMN(CAL_USEFUL),
		{ "function", CAL_NAME_COLUMN, .meaning = "the nearest caller outside the C and C++ libraries" },
		{ "file", CAL_FILE_COLUMN, CAL_USEFUL, .title = "source", .meaning = "where it made the call" },
		{ "line", CAL_LINE_COLUMN, CAL_USEFUL, .meaning = "that line" },
		{ 0 },
	};
	static const struct cal_label_view view = { CALL_LABELS, columns, .lack = LACK_OF_CALLS,
						    .key_of = key_of_caller, .put_keys = put_caller };
	return cal_label_view_build(analysis, &view, cut, table);
}

static void put_cpu(struct cal_analysis *analysis, const struct cal_labelled *labelled, struct cal_view_table *table)
{
	(void)analysis;
	cal_table_put_number(table, (double)labelled->values[0]);
}

struct cal_error *cal_build_cpus(struct cal_analysis *analysis, const struct cal_cut *cut, struct cal_view_table *table)
{
	static const struct cal_column columns[] = { { "cpu", CAL_ID_COLUMN, .meaning = "the CPU's number" }, { 0 } };
	static const struct cal_label_view view = {
		.labels = { { CAL_CPU_LABEL, CAL_NUMBER_LABEL } },
		.columns = columns,
		.variant = CAL_CPU_VARIANT,
		.main_metric = "busy_ns",
		.has_no_shares = true,
		.lack = "The CPUs' use is known with --scope system, unless a filter picks processes.",
		.key_of = key_of_first,
		.put_keys = put_cpu,
	};
	return cal_label_view_build(analysis, &view, cut, table);
}
