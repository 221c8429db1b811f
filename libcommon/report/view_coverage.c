// The views of the functions that were reached and those that were not: one by one, and by module, directory and file.
#include "views.h"

#include "cal/file.h"
#include "code_view.h"

struct covered {
	uint64_t group;
	uint64_t function_key;
	bool is_reached[CAL_SIDE_COUNT];
	unsigned sides; // a bit for each that has the function
};

struct coverage {
	struct cal_analysis *analysis;
	struct cal_groups groups;
	CAL_ARRAY(struct covered) functions;
};

static void coverage_release(struct coverage *coverage)
{
	cal_groups_release(&coverage->groups);
	free(coverage->functions.items);
}

static const struct cal_function *function_of(const struct coverage *coverage, const struct covered *covered)
{
	return cal_naming_function(&coverage->analysis->naming, covered->function_key);
}

static bool is_zero(const struct cal_profile *profile, size_t sum)
{
	cal_array_each(series, &profile->series)
		if (cal_series_value(series, sum))
			return false;
	return true;
}

// A function that could be reached has a sum of nothing.
static void find_functions(struct coverage *coverage)
{
	const struct cal_analysis *analysis = coverage->analysis;
	const struct cal_profile *profile = analysis->profile;
	const struct cal_series *reached[] = { cal_find_exact_series(profile, CAL_REACHED, CAL_CURRENT),
					       cal_find_exact_series(profile, CAL_REACHED, CAL_BASELINE) };
	CAL_SCOPED(cal_map) places = { 0 };
	for (size_t i = 0; reached[CAL_CURRENT] && i < profile->sums.count; i++) {
		struct cal_sum sum = profile->sums.items[i];
		bool is_reached[] = { cal_series_value(reached[CAL_CURRENT], i),
				      reached[CAL_BASELINE] && cal_series_value(reached[CAL_BASELINE], i) };
		uint64_t location = cal_stack_at(analysis->tables, sum.stack)->location;
		if (!location || (!is_reached[CAL_CURRENT] && !is_reached[CAL_BASELINE] &&
				  (coverage->groups.grouping || !is_zero(profile, i))))
			continue;
		struct covered new = { .group = coverage->groups.of_thread.items[sum.thread] };
		new.function_key = cal_function_key_of_frame(
			analysis, cal_outermost_frame(analysis->tables, cal_naming_frame(&analysis->naming, location)));
		uint64_t key = cal_pair(new.group, new.function_key);
		if (!cal_map_get(&places, key)) {
			cal_array_push(&coverage->functions, new);
			cal_map_set(&places, key, coverage->functions.count);
		}
		struct covered *covered = &coverage->functions.items[cal_map_get(&places, key) - 1];
		covered->sides |= sum.sides;
		for (size_t side = 0; side < CAL_SIDE_COUNT; side++)
			covered->is_reached[side] |= is_reached[side];
	}
}

static bool is_system_library(const struct cal_tables *tables, uint64_t module)
{
	const char *path = cal_string(tables, cal_module_at(tables, module)->path);
	return !strncmp(path, "/lib", strlen("/lib")) || !strncmp(path, "/usr/lib", strlen("/usr/lib"));
}

// A module in which nothing was reached is that of a process or thread that a filter has left out.
static void drop_strangers(struct coverage *coverage, bool drops_system)
{
	const struct cal_analysis *analysis = coverage->analysis;
	CAL_SCOPED(cal_map) used = { 0 };
	const uint64_t *module_keys = analysis->naming.module_keys.items;
	cal_array_each(covered, &coverage->functions)
		if (covered->is_reached[CAL_CURRENT] || !analysis->profile->sides[CAL_CURRENT].slices.count)
			cal_map_set(&used, module_keys[function_of(coverage, covered)->module], true);
	size_t kept = 0;
	cal_array_each(covered, &coverage->functions) {
		uint64_t module = function_of(coverage, covered)->module;
		if (cal_map_get(&used, module_keys[module]) && covered->sides >> CAL_CURRENT & 1 &&
		    !(drops_system && is_system_library(analysis->tables, module)))
			coverage->functions.items[kept++] = *covered;
	}
	coverage->functions.count = kept;
}

static int compare_functions(const void *left_item, const void *right_item, void *context)
{
	const struct coverage *coverage = context;
	const struct cal_tables *tables = coverage->analysis->tables;
	const struct cal_function *left = function_of(coverage, left_item);
	const struct cal_function *right = function_of(coverage, right_item);
	return CAL_COMPARE(((const struct covered *)left_item)->group, ((const struct covered *)right_item)->group)
		       ?: strcmp(cal_module_name(tables, left->module), cal_module_name(tables, right->module))
		       ?: CAL_COMPARE(!left->file, !right->file)
		       ?: strcmp(cal_string(tables, left->file), cal_string(tables, right->file))
		       ?: CAL_COMPARE(left->line, right->line)
		       ?: strcmp(cal_string(tables, left->name), cal_string(tables, right->name));
}

// An overview leaves the system's libraries to their modules' totals.
static void coverage_init(struct coverage *coverage, struct cal_analysis *analysis, enum cal_grouping grouping,
			  bool drops_system, struct cal_view_table *table)
{
	*coverage = (struct coverage){ .analysis = analysis };
	cal_groups_init(&coverage->groups, analysis, grouping);
	find_functions(coverage);
	drop_strangers(coverage, drops_system);
	if (coverage->functions.count)
		qsort_r(coverage->functions.items, coverage->functions.count, sizeof(*coverage->functions.items),
			compare_functions, coverage);
	if (!cal_find_exact_series(analysis->profile, CAL_REACHED, CAL_CURRENT))
		table->footnote = "There is no coverage in this profile; 'cal-instr -m fcover' records it.";
}

static void note_cut(struct cal_view_table *table, size_t count)
{
	size_t rest = count - cal_table_row_count(table);
	if (rest)
		table->footnote = cal_table_keep(table, "%s more row%s", cal_text_count((int64_t)rest).text,
						 cal_text_plural(rest));
}

struct cal_error *cal_build_coverage(struct cal_analysis *analysis, const struct cal_cut *cut,
				     struct cal_view_table *table)
{
	const struct cal_column columns[] = {
		{ "reached", CAL_COUNT_COLUMN, table->is_brief ? CAL_DETAIL : CAL_ESSENTIAL,
		  .meaning = "1 if any of its instructions has run, else 0" },
		{ cal_is_comparison(analysis) ? "base_reached" : NULL, CAL_COUNT_COLUMN,
		  .meaning = "the same in the baseline" },
		{ 0 },
	};
	CAL_SCOPED(coverage) coverage;
	coverage_init(&coverage, analysis, cal_requested_grouping(analysis->settings), table->is_brief, table);
	table->title = table->is_brief ? "Functions not reached" : table->title;
	cal_groups_add_columns(&coverage.groups, table);
	cal_table_add_columns(table, cal_function_columns);
	cal_table_add_columns(table, columns);
	size_t count = 0;
	cal_array_each(covered, &coverage.functions) {
		if ((table->is_brief && covered->is_reached[CAL_CURRENT]) || (count++ >= cut->top && cut->top))
			continue;
		cal_groups_put_cells(analysis, &coverage.groups, covered->group, table);
		cal_put_function(analysis, covered->function_key, table);
		for (size_t side = 0; side < analysis->side_count; side++)
			cal_table_put_number(table,
					     covered->sides >> side & 1 ? (double)covered->is_reached[side] : NAN);
	}
	note_cut(table, count);
	return NULL;
}

// What a function is summed under, which is the start of one of its texts.
typedef struct cal_bytes heading_of(const struct cal_tables *tables, const struct cal_function *function);

static struct cal_bytes module_heading(const struct cal_tables *tables, const struct cal_function *function)
{
	const char *name = cal_module_name(tables, function->module);
	return (struct cal_bytes){ (const uint8_t *)name, strlen(name) };
}

struct share {
	const char *heading;
	uint64_t functions;
	uint64_t reached[CAL_SIDE_COUNT];
};

static int compare_shares(const void *left, const void *right)
{
	return strcmp(((const struct share *)left)->heading, ((const struct share *)right)->heading);
}

static struct cal_error *build_shares(struct cal_analysis *analysis, const struct cal_cut *cut, heading_of *heading,
				      struct cal_column key, struct cal_view_table *table)
{
	const struct cal_column columns[] = {
		key,
		{ "functions", CAL_COUNT_COLUMN, .meaning = "how many it has" },
		{ "reached", CAL_COUNT_COLUMN, .meaning = "how many of them have run" },
		{ "percent", CAL_PERCENT_COLUMN, .meaning = "their share" },
		{ cal_is_comparison(analysis) ? "base_reached" : NULL, CAL_COUNT_COLUMN, .title = "base reached",
		  .meaning = "how many of them ran in the baseline" },
		{ "delta_reached", CAL_COUNT_COLUMN, .title = "change", .is_change = true,
		  .meaning = "how many more have run now" },
		{ 0 },
	};
	CAL_SCOPED(coverage) coverage;
	coverage_init(&coverage, analysis, CAL_ALL_TOGETHER, table->is_brief && heading != module_heading, table);
	CAL_SCOPED(cal_strings) headings = { 0 };
	CAL_AUTO_ARRAY CAL_ARRAY(struct share) shares = { 0 };
	cal_array_each(covered, &coverage.functions) {
		struct cal_bytes text = heading(analysis->tables, function_of(&coverage, covered));
		if (!text.size && table->is_brief)
			continue;
		uint64_t id = text.size ? cal_strings_intern(&headings, text.data, text.size)
					: cal_strings_intern_text(&headings, CAL_UNKNOWN_NAME);
		struct share *share = &cal_array_at(&shares, id - 1);
		share->heading = cal_strings_text(&headings, id);
		share->functions++;
		for (size_t side = 0; side < CAL_SIDE_COUNT; side++)
			share->reached[side] += covered->is_reached[side];
	}
	cal_array_sort(&shares, compare_shares);
	cal_table_add_columns(table, columns);
	for (size_t i = 0; i < CAL_MIN(shares.count, cut->top ?: shares.count); i++) {
		const struct share *share = &shares.items[i];
		double reached = (double)share->reached[CAL_CURRENT];
		double before = (double)share->reached[CAL_BASELINE];
		const double numbers[] = { (double)share->functions, reached, 100 * reached / (double)share->functions,
					   before, reached - before };
		cal_table_put_text(table, share->heading);
		for (size_t column = 1; column < table->columns.count; column++)
			cal_table_put_number(table, numbers[column - 1]);
	}
	note_cut(table, shares.count);
	return NULL;
}

static struct cal_bytes file_heading(const struct cal_tables *tables, const struct cal_function *function)
{
	return cal_string_bytes(tables, function->file);
}

static struct cal_bytes directory_heading(const struct cal_tables *tables, const struct cal_function *function)
{
	const char *file = cal_string(tables, function->file);
	return (struct cal_bytes){ (const uint8_t *)file, (size_t)(cal_base_name(file) - file) };
}

struct cal_error *cal_build_covered_modules(struct cal_analysis *analysis, const struct cal_cut *cut,
					    struct cal_view_table *table)
{
	return build_shares(analysis, cut, module_heading, (struct cal_column)CAL_MODULE_COLUMN(CAL_ESSENTIAL), table);
}

struct cal_error *cal_build_covered_directories(struct cal_analysis *analysis, const struct cal_cut *cut,
						struct cal_view_table *table)
{
	return build_shares(analysis, cut, directory_heading,
			    (struct cal_column){ "directory", CAL_TEXT_COLUMN, .meaning = "of source files" }, table);
}

struct cal_error *cal_build_covered_files(struct cal_analysis *analysis, const struct cal_cut *cut,
					  struct cal_view_table *table)
{
	return build_shares(analysis, cut, file_heading,
			    (struct cal_column){ "file", CAL_FILE_COLUMN, .meaning = "where functions are defined" },
			    table);
}
