#include "exact.h"

#include <sys/personality.h>
#include <unistd.h>

#include "cal/file.h"
#include "places.h"

#define CURRENT_PERSONALITY 0xffffffff

struct cal_exact {
	struct cal_journal *journal;
	struct cal_places places;
	// Each series is 0 if it is not wanted.
	uint64_t instructions;
	uint64_t calls;
	uint64_t arcs;
	uint64_t coverage;

	// For the harvest at hand.
	uint64_t thread;
	struct cal_numbers sums;   // by stack
	struct cal_numbers stacks; // that have one
	CAL_ARRAY(struct cal_arc_count) distinct_arcs;
};

void cal_fix_addresses(void)
{
	personality((unsigned long)personality(CURRENT_PERSONALITY) | ADDR_NO_RANDOMIZE);
}

// The loader's work grows with the environment, and that of string routines depends on where the stack starts.
static void note_conditions(struct cal_journal *journal)
{
	size_t count = 0;
	size_t size = 0;
	for (; environ[count]; count++)
		size += strlen(environ[count]) + 1;
	cal_journal_note(journal, CAL_CONDITIONS, "%zu environment variables of %zu bytes, and %s addresses", count,
			 size, personality(CURRENT_PERSONALITY) & ADDR_NO_RANDOMIZE ? "fixed" : "random");
}

static uint64_t open_series(struct cal_journal *journal, const char *name, const char *unit, const char *label)
{
	struct cal_batch shape = { 0 };
	enum cal_level level = strcmp(name, CAL_INSTRUCTION_COUNT) ? CAL_ALL_CODE : CAL_USER_CODE;
	cal_journal_add_metric(journal, &shape, (struct cal_metric_name){ name, unit, NULL, CAL_EXACT, level, CAL_SUM },
			       (struct cal_measure){ 0 });
	if (label)
		cal_journal_add_label(journal, &shape, label, CAL_LOCATION_LABEL);
	return cal_journal_open(journal, &shape);
}

struct cal_exact *cal_exact_new(const struct cal_plan *plan, struct cal_tasks *tasks, struct cal_stacks *stacks)
{
	struct cal_journal *journal = tasks->journal;
	struct cal_exact *exact = CAL_NEW(struct cal_exact);
	*exact = (struct cal_exact){ .journal = journal, .places = { .tasks = tasks, .stacks = stacks } };
	unsigned wanted = plan->measurement->exact_counts;
	if (wanted & CAL_EXACT_INSTRUCTIONS)
		exact->instructions = open_series(journal, CAL_INSTRUCTION_COUNT, "events", NULL);
	if (wanted & CAL_EXACT_CALLS)
		exact->calls = open_series(journal, CAL_CALL_COUNT, "calls", CAL_CALLER_LABEL);
	if (wanted & CAL_EXACT_ARCS)
		exact->arcs = open_series(journal, CAL_TAKEN_COUNT, "events", CAL_TARGET_LABEL);
	if (wanted & CAL_EXACT_COVERAGE)
		exact->coverage = open_series(journal, CAL_REACHED, "threads", NULL);
	note_conditions(journal);
	return exact;
}

void cal_exact_free(struct cal_exact *exact)
{
	if (!exact)
		return;
	cal_places_release(&exact->places);
	free(exact->sums.items);
	free(exact->stacks.items);
	free(exact->distinct_arcs.items);

	free(exact);
}

static void add_row(const struct cal_exact *exact, uint64_t series, uint64_t stack, uint64_t count, uint64_t label)
{
	cal_journal_add(exact->journal, series, exact->thread, stack, 0, (uint64_t[]){ count, label });
}

static uint64_t stack_in_file(struct cal_exact *exact, struct cal_placed_file *file, uint64_t address)
{
	struct cal_tables *tables = exact->journal->tables;
	struct cal_location location = { .module = cal_places_module(&exact->places, file), .address = address };
	return cal_stack_id(tables, (struct cal_stack){ .location = cal_location_id(tables, location) });
}

// The filter hears of a module that it has kept counters out of, by a row of nothing.
static void add_file(struct cal_exact *exact, const struct cal_kernel_record *record)
{
	struct cal_placed_file *file = cal_places_add_file(&exact->places, record);
	if (!file->file || !strcmp(file->file->path, CAL_VDSO_PATH))
		return;
	if (!file->is_counted) {
		exact->thread = cal_tasks_thread_id(exact->places.tasks, cal_tasks_thread(exact->places.tasks, record));
		add_row(exact, exact->instructions ?: exact->calls ?: exact->arcs ?: exact->coverage, stack_in_file(exact, file, 0), 0, 0);
		return;
	}
	const struct cal_function_list *functions = cal_places_functions(&exact->places, file);
	if (!exact->coverage)
		return;
	exact->thread = cal_journal_unattributed(exact->journal);
	cal_array_each(function, functions)
		if (!function->is_stub)
			add_row(exact, exact->coverage, stack_in_file(exact, file, function->elf_vaddr), 0, 0);
}

static void add_to_sum(struct cal_exact *exact, uint64_t stack, uint64_t count)
{
	if (!cal_array_at(&exact->sums, stack))
		cal_array_push(&exact->stacks, stack);
	exact->sums.items[stack] += count;
}

static void write_sums(struct cal_exact *exact, uint64_t series, uint64_t limit)
{
	cal_array_each(stack, &exact->stacks) {
		if (exact->sums.items[*stack])
			add_row(exact, series, *stack, CAL_MIN(exact->sums.items[*stack], limit), 0);
		exact->sums.items[*stack] = 0;
	}
	exact->stacks.count = 0;
}

static void add_instructions(struct cal_exact *exact, const struct cal_place_count *counts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_to_sum(exact, cal_places_stack(&exact->places, counts[i].place), counts[i].count);
	write_sums(exact, exact->instructions, UINT64_MAX);
}

static void add_coverage(struct cal_exact *exact, const struct cal_place_count *counts, size_t count)
{
	const struct cal_function_bounds *last = NULL;
	uint64_t stack = 0;
	for (size_t i = 0; i < count; i++) {
		const struct cal_function_bounds *function =
			cal_places_function(&exact->places, counts[i].place, &(bool){ false });
		if (function && function != last)
			stack = stack_in_file(exact, cal_places_file(&exact->places, counts[i].place),
					      function->elf_vaddr);
		if (function && !function->is_stub)
			add_to_sum(exact, stack, counts[i].count);
		last = function;
	}
	write_sums(exact, exact->coverage, 1);
}

static bool is_part_of(const struct cal_function_bounds *part, const struct cal_function_bounds *whole)
{
	size_t stem = cal_symbol_stem_length(part->symbol);
	return strstr(part->symbol + stem, ".part.") && part != whole &&
	       cal_symbol_stem_length(whole->symbol) == stem && !strncmp(part->symbol, whole->symbol, stem);
}

// A function is called by whatever leads to its start from outside. One that leads to its own cold code or to a part
// split off it has not been called again.
static bool is_call(struct cal_exact *exact, const struct cal_arc_count *arc)
{
	bool is_start = false;
	const struct cal_function_bounds *callee = cal_places_function(&exact->places, arc->to, &is_start);
	if (!callee || (!is_start && !arc->is_call))
		return arc->is_call;
	const struct cal_function_bounds *caller = cal_places_function(&exact->places, arc->from, &(bool){ false });
	if (caller == callee)
		return arc->is_call && is_start;
	return !strstr(callee->symbol + cal_symbol_stem_length(callee->symbol), ".cold") &&
	       !(caller && is_part_of(callee, caller));
}

static void merge_arcs(struct cal_exact *exact, const struct cal_arc_count *arcs, size_t count)
{
	CAL_SCOPED(cal_rows) pairs;
	cal_rows_init(&pairs, 2);
	exact->distinct_arcs.count = 0;
	for (const struct cal_arc_count *arc = arcs; arc < arcs + count; arc++) {
		if (!arc->count)
			continue;
		uint64_t id = cal_rows_intern(&pairs, arc);
		if (id > exact->distinct_arcs.count)
			cal_array_push(&exact->distinct_arcs, *arc);
		else
			exact->distinct_arcs.items[id - 1].count += arc->count;
	}
}

static uint64_t location_of(struct cal_exact *exact, uint64_t place)
{
	uint64_t stack = place ? cal_places_stack(&exact->places, place) : 0;
	return cal_stack_at(exact->journal->tables, stack)->location;
}

// What calls the vDSO is known, though nothing is counted in there.
static bool is_counted(const struct cal_exact *exact, uint64_t place, bool is_callee)
{
	const struct cal_placed_file *file = cal_places_file(&exact->places, place);
	return place && (!file || file->is_counted || (is_callee && !strcmp(file->file->path, CAL_VDSO_PATH)));
}

static void add_arcs(struct cal_exact *exact, const struct cal_arc_count *arcs, size_t count)
{
	merge_arcs(exact, arcs, count);
	cal_array_each(arc, &exact->distinct_arcs) {
		if (arc->count && exact->arcs && is_counted(exact, arc->from, false))
			add_row(exact, exact->arcs, cal_places_stack(&exact->places, arc->from), arc->count,
				location_of(exact, arc->to));
		if (arc->count && exact->calls && is_counted(exact, arc->to, true) && is_call(exact, arc))
			add_row(exact, exact->calls, cal_places_stack(&exact->places, arc->to), arc->count,
				location_of(exact, arc->from));
	}
}

static void add_gap(struct cal_exact *exact, const struct cal_live_thread *thread, const char *reason)
{
	const char *path = cal_string(exact->journal->tables, thread->process->row.executable);
	CAL_AUTO_FREE char *name = cal_format("%s", cal_base_name(path));
	cal_journal_note(exact->journal, CAL_UNCOUNTED, "a process of %s went on in native code, since %s", name,
			 reason);
}

void cal_exact_add(struct cal_exact *exact, const struct cal_kernel_record *record)
{
	if (record->type == CAL_RECORD_CODE) {
		add_file(exact, record);
		return;
	}
	struct cal_live_thread *thread = cal_tasks_thread(exact->places.tasks, record);
	exact->thread = cal_tasks_thread_id(exact->places.tasks, thread);
	if (record->type == CAL_RECORD_GAP) {
		add_gap(exact, thread, (const char *)record->pieces[CAL_PIECE_NAME].data);
		return;
	}
	struct cal_bytes instructions = record->pieces[CAL_PIECE_INSTRUCTIONS];
	struct cal_bytes arcs = record->pieces[CAL_PIECE_ARCS];
	if (exact->instructions && instructions.size)
		add_instructions(exact, (const void *)instructions.data,
				 instructions.size / sizeof(struct cal_place_count));
	if (exact->coverage && instructions.size)
		add_coverage(exact, (const void *)instructions.data,
			     instructions.size / sizeof(struct cal_place_count));
	if (arcs.size)
		add_arcs(exact, (const void *)arcs.data, arcs.size / sizeof(struct cal_arc_count));
}
