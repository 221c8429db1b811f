// The views of single stacks, a frame to a row: each thread's, and those of the threads that failed.
#include "views.h"

#include "code_view.h"

enum {
	BRIEF_DEPTH = 30
};

static const struct cal_column columns[] = {
	{ "heading", CAL_TEXT_COLUMN, CAL_FOR_PROGRAMS, .meaning = "the thread, and its state", .is_heading = true },
	{ "pid", CAL_ID_COLUMN, CAL_FOR_PROGRAMS, .meaning = "the process id" },
	{ "tid", CAL_ID_COLUMN, CAL_FOR_PROGRAMS, .meaning = "the thread id" },
	{ "state", CAL_TAG_COLUMN, CAL_FOR_PROGRAMS,
	  .meaning = "running, the kind of wait, or the signal that killed it" },
	{ "depth", CAL_ID_COLUMN, .meaning = "0 for the innermost frame" },
	CAL_MODULE_COLUMN(CAL_USEFUL),
	{ "function", CAL_NAME_COLUMN, .meaning = "its function; inlined ones have frames too" },
	{ "file", CAL_FILE_COLUMN, CAL_USEFUL, .title = "source", .meaning = "where it is" },
	{ "line", CAL_LINE_COLUMN, CAL_USEFUL, .meaning = "that line" },
	{ 0 },
};

static void put_stack(const struct cal_analysis *analysis, struct cal_sum sum, const char *state, const char *detail,
		      size_t limit, struct cal_view_table *table)
{
	const struct cal_tables *tables = analysis->tables;
	const struct cal_thread *thread = cal_thread_at(tables, sum.thread);
	uint64_t pid = cal_process_at(tables, thread->process)->pid;
	const char *name = cal_string(tables, thread->name);
	CAL_AUTO_FREE char *who = thread->tid ? cal_format("%s, thread %lu of process %lu", name, thread->tid, pid)
					      : cal_format("%s", *name ? name : "threads");
	const char *heading = cal_table_keep(table, "%s: %s%s%s", who, state, *detail ? " " : "", detail);
	size_t depth = 0;
	for (uint64_t stack = sum.stack; stack; stack = cal_stack_at(tables, stack)->caller) {
		uint64_t location = cal_stack_at(tables, stack)->location;
		uint64_t id = location ? cal_naming_frame(&analysis->naming, location) : 0;
		do {
			const struct cal_frame *frame = cal_frame_at(tables, id);
			const struct cal_function *function = cal_function_at(tables, frame->function);
			if (depth == limit) {
				table->footnote =
					cal_table_keep(table, "--view %s shows the outer frames too", table->name);
				return;
			}
			cal_array_push(&table->cells, (union cal_cell){ .text = heading });
			cal_table_put_id(table, pid);
			cal_table_put_id(table, thread->tid);
			cal_table_put_text(table, state);
			cal_table_put_number(table, (double)depth++);
			cal_table_put_text(table, cal_module_name(tables, function->module));
			cal_table_put_text(table, id ? cal_string(tables, function->name) : CAL_TRUNCATED_NAME);
			cal_table_put_text(table, cal_string(tables, frame->file));
			cal_table_put_id(table, frame->line);
			id = frame->caller;
		} while (id);
	}
}

static const char *label_text(const struct cal_analysis *analysis, size_t sum, const char *name)
{
	uint64_t text = 0;
	cal_sum_label(analysis->profile, sum, cal_find_label(analysis->tables, name, CAL_STRING_LABEL), &text);
	return cal_string(analysis->tables, text);
}

// Of a longer recording, a thread's stack is the one where it spent the most. Threads that have been summed
// into one cannot be told apart, so all their stacks are shown.
struct cal_error *cal_build_stacks(struct cal_analysis *analysis, const struct cal_cut *cut,
				   struct cal_view_table *table)
{
	const struct cal_metrics *metrics = &analysis->code_metrics;
	const struct cal_series *series = metrics->count ? metrics->items[metrics->main].series[CAL_CURRENT] : NULL;
	CAL_AUTO_ARRAY struct cal_numbers best = { 0 }; // by thread: a sum, plus 1
	CAL_AUTO_ARRAY struct cal_numbers order = { 0 };
	for (size_t sum = 0; series && sum < series->values.count; sum++) {
		struct cal_sum row = analysis->profile->sums.items[sum];
		uint64_t *place = &cal_array_at(&best, row.thread);
		if (!row.stack || !(row.sides >> CAL_CURRENT & 1))
			continue;
		if (!cal_thread_at(analysis->tables, row.thread)->tid)
			cal_array_push(&order, sum);
		else if (!*place || series->values.items[sum] > series->values.items[*place - 1])
			*place = sum + 1;
	}
	for (size_t thread = 0; thread < best.count; thread++)
		if (best.items[thread])
			cal_array_push(&order,
				       cal_pair(cal_thread_at(analysis->tables, thread)->tid, best.items[thread] - 1));
	cal_array_sort(&order, cal_compare_starts);

	table->layout = CAL_LISTING;
	cal_table_add_columns(table, columns);
	for (size_t i = 0; i < CAL_MIN(order.count, cut->top ?: SIZE_MAX); i++) {
		size_t sum = (uint32_t)order.items[i];
		const char *kind = label_text(analysis, sum, CAL_WAIT_LABEL);
		uint64_t lock = 0;
		cal_sum_label(analysis->profile, sum,
			      cal_find_label(analysis->tables, CAL_LOCK_LABEL, CAL_LOCATION_LABEL), &lock);
		CAL_AUTO_FREE char *object = lock ? cal_variable_name(analysis, lock) : NULL;
		const char *holder = label_text(analysis, sum, CAL_HOLDER_LABEL);
		CAL_AUTO_FREE char *detail = cal_format("%s%s%s", object ?: label_text(analysis, sum, CAL_OBJECT_LABEL),
							*holder ? ", held by " : "", holder);
		put_stack(analysis, analysis->profile->sums.items[sum], *kind ? kind : "running", detail, SIZE_MAX,
			  table);
	}
	return NULL;
}

struct cal_error *cal_build_failures(struct cal_analysis *analysis, const struct cal_cut *cut,
				     struct cal_view_table *table)
{
	const struct cal_profile *profile = analysis->profile;
	uint64_t label = cal_find_label(analysis->tables, CAL_SIGNAL_LABEL, CAL_NUMBER_LABEL);
	table->layout = CAL_LISTING;
	cal_table_add_columns(table, columns);
	size_t count = 0;
	for (size_t sum = 0; label && sum < profile->sums.count; sum++) {
		uint64_t number = 0;
		if (!(profile->sums.items[sum].sides >> CAL_CURRENT & 1) ||
		    !cal_sum_label(profile, sum, label, &number) || count++ >= (cut->top ?: SIZE_MAX))
			continue;
		const char *name = sigabbrev_np((int)number);
		CAL_AUTO_FREE char *state = name ? cal_format("SIG%s", name) : cal_format("signal %lu", number);
		put_stack(analysis, profile->sums.items[sum], state, "", table->is_brief ? BRIEF_DEPTH : SIZE_MAX,
			  table);
	}
	if (cut->top && count > cut->top)
		table->footnote = cal_table_keep(table, "%zu more; --view failures shows all", count - cut->top);
	else if (!count && !table->is_brief)
		table->footnote = "No traced thread was killed; --failure-stack traces any measurement.";
	return NULL;
}
