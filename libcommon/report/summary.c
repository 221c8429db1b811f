// The header of a report: what ran and where, what was measured, and all that the profile lacks.
#include "views.h"

// Less than this is within the error of sampling, or too little to matter.
#define NOTABLE_PERCENT 1.0

enum {
	MAX_LISTED = 5
};

struct summary {
	struct cal_analysis *analysis;
	const struct cal_tables *tables;
	struct cal_view_table *table;
	enum cal_side side;
	const struct cal_numbers *rows; // the side's
};

static void say(const struct summary *summary, const char *label, const char *format, ...) CAL_PRINTF(3);

static void say(const struct summary *summary, const char *label, const char *format, ...)
{
	CAL_AUTO_FREE char *text = CAL_FORMAT_ARGUMENTS(format);
	bool is_of_baseline = summary->side == CAL_BASELINE && strcmp(label, "Baseline") != 0;
	cal_table_put_text(summary->table, label);
	cal_table_put_format(summary->table, "%s%s", is_of_baseline ? "in the baseline, " : "", text);
}

static struct cal_short_text count_text(uint64_t count)
{
	return cal_text_count((int64_t)count);
}

static struct cal_short_text time_text(double time_ns)
{
	return cal_text_duration(llround(time_ns));
}

// Distinct texts, to be said in an order that does not depend on the inputs'.
struct phrases {
	struct cal_strings set;
	struct cal_buffer joined;
};

static void phrases_release(struct phrases *phrases)
{
	cal_strings_release(&phrases->set);
	free(phrases->joined.items);
}

static void add_phrase(struct phrases *phrases, const char *format, ...) CAL_PRINTF(2);

static void add_phrase(struct phrases *phrases, const char *format, ...)
{
	CAL_AUTO_FREE char *text = CAL_FORMAT_ARGUMENTS(format);
	cal_strings_intern_text(&phrases->set, text);
}

static int compare_texts(const void *left, const void *right)
{
	return strverscmp((const char *)((const struct cal_bytes *)left)->data,
			  (const char *)((const struct cal_bytes *)right)->data);
}

// No more can be added afterwards.
static const char *join(struct phrases *phrases)
{
	size_t count = phrases->set.entries.count;
	cal_array_sort(&phrases->set.entries, compare_texts);
	for (uint64_t id = 1; id <= CAL_MIN(count, MAX_LISTED); id++)
		cal_buffer_printf(&phrases->joined, "%s%s", id > 1 ? "; " : "", cal_strings_text(&phrases->set, id));
	if (count > MAX_LISTED)
		cal_buffer_printf(&phrases->joined, "; and %s more", count_text(count - MAX_LISTED).text);
	return cal_buffer_text(&phrases->joined);
}

static void add_outcome(struct phrases *outcomes, const struct cal_ending *ending)
{
	if (!ending)
		add_phrase(outcomes, "cut short");
	else if (ending->outcome == CAL_EXITED)
		add_phrase(outcomes, "exit status %lu", ending->code);
	else if (ending->outcome == CAL_KILLED)
		add_phrase(outcomes, "killed by signal %lu (%s)", ending->code,
			   sigdescr_np((int)ending->code) ?: "real-time");
	else
		add_phrase(outcomes, ending->outcome == CAL_STILL_RUNNING ? "still running when the recording ended"
									  : "status not known");
}

static const struct cal_report_metric *find_cpu_time(const struct summary *summary)
{
	size_t index = 0;
	const struct cal_metrics *metrics = &summary->analysis->task_metrics;
	return cal_metrics_find(metrics, summary->tables, CAL_CPU_TIME, &index) ? &metrics->items[index] : NULL;
}

// Per run, if there are several.
static void append_times(const struct summary *summary, struct cal_buffer *text)
{
	struct cal_ending sum = { 0 };
	size_t count = 0;
	cal_array_each(facts, &summary->analysis->runs[summary->side]) {
		const struct cal_ending *ending = facts->ending ?: &(const struct cal_ending){ 0 };
		count += facts->ending != NULL;
		sum.wall_ns += ending->wall_ns;
		sum.user_ns += ending->user_ns;
		sum.kernel_ns += ending->kernel_ns;
	}
	const struct cal_report_metric *cpu = find_cpu_time(summary);
	if (count)
		cal_buffer_printf(text, "%s elapsed", time_text((double)sum.wall_ns / (double)count).text);
	if (cpu && cpu->run_counts[summary->side] > 0)
		cal_buffer_printf(text, "%s%s CPU", count ? ", " : "",
				  time_text((double)cpu->totals[summary->side] / cpu->run_counts[summary->side]).text);
	bool is_whole = !summary->analysis->profile->sides[summary->side].slices.count;
	if (cpu && is_whole && sum.user_ns + sum.kernel_ns >= 2 * CAL_NS_PER_S) // the kernel splits it by its ticks
		cal_buffer_printf(text, " (about %.0f%% in the kernel)",
				  100.0 * (double)sum.kernel_ns / (double)(sum.user_ns + sum.kernel_ns));
	if (text->count && summary->analysis->runs[summary->side].count > 1)
		cal_buffer_append_text(text, " per run");
}

static void describe_runs(const struct summary *summary)
{
	const struct cal_tables *tables = summary->tables;
	CAL_SCOPED(phrases) commands = { 0 };
	CAL_SCOPED(phrases) machines = { 0 };
	CAL_SCOPED(phrases) outcomes = { 0 };
	uint64_t start_unix_ns = UINT64_MAX;
	size_t count = summary->analysis->runs[summary->side].count;
	cal_array_each(facts, &summary->analysis->runs[summary->side]) {
		const struct cal_run *run = cal_run_at(tables, facts->run);
		CAL_AUTO_FREE char *command = cal_command_text(tables, run->command);
		add_phrase(&commands, "%s", command);
		add_phrase(&machines, "%s (%s, %lu CPU%s, Linux %s)", cal_string(tables, run->host),
			   cal_string(tables, run->processor), run->cpu_count, cal_text_plural(run->cpu_count),
			   cal_string(tables, run->kernel));
		add_outcome(&outcomes, facts->ending);
		start_unix_ns = CAL_MIN(start_unix_ns, run->start_unix_ns);
	}
	CAL_AUTO_ARRAY struct cal_buffer times = { 0 };
	append_times(summary, &times);
	if (!count)
		return;
	if (summary->side == CAL_BASELINE) {
		say(summary, "Baseline", "%s run%s of %s on %s; %s; %s", count_text(count).text, cal_text_plural(count),
		    join(&commands), join(&machines), join(&outcomes), cal_buffer_text(&times));
		return;
	}
	summary->table->title = cal_table_keep(summary->table, "%s", join(&commands));
	say(summary, "Machine", "%s", join(&machines));
	if (count > 1)
		say(summary, "Runs", "%s, from %s; %s", count_text(count).text, cal_text_utc(start_unix_ns).text,
		    join(&outcomes));
	else
		say(summary, "Run", "%s, %s", cal_text_utc(start_unix_ns).text, join(&outcomes));
	if (times.count)
		say(summary, "Time", "%s", cal_buffer_text(&times));
}

static bool is_trace(const struct summary *summary)
{
	return !strcmp(cal_views_main(summary->analysis), "trace") ||
	       cal_find_label(summary->tables, CAL_ORIGIN_LABEL, CAL_NUMBER_LABEL);
}

static void describe_sampling(const struct summary *summary)
{
	static const char *const levels[] = { "user and kernel code", "user code only", "kernel code only" };
	const struct cal_tables *tables = summary->tables;
	CAL_SCOPED(phrases) kinds = { 0 };
	CAL_SCOPED(cal_map) clocked_runs = { 0 }; // whose other times are parts of the wall time
	cal_array_each(id, &summary->rows[CAL_MEASURES]) {
		const struct cal_measure *measure = cal_measure_at(tables, *id);
		const struct cal_metric *metric = cal_metric_at(tables, measure->metric);
		if (metric->nature != CAL_SAMPLED || metric->variant)
			continue;
		const char *name = cal_string(tables, metric->name);
		const char *measurement = cal_string(tables, cal_run_at(tables, measure->run)->measurement);
		const char *level = levels[metric->privilege];
		if (!strcmp(name, CAL_WALL_TIME))
			cal_map_set(&clocked_runs, measure->run, true);
		if (measure->period && !strcmp(name, CAL_WALL_TIME))
			add_phrase(&kinds, "every thread, running or not, at up to %.0f Hz (%s)",
				   1e9 / (double)measure->period, measurement);
		else if (cal_map_get(&clocked_runs, measure->run) &&
			 !strcmp(cal_string(tables, metric->unit), CAL_NANOSECONDS))
			continue;
		else if (measure->period && !strcmp(name, CAL_CPU_TIME))
			add_phrase(&kinds, "CPU time at %.*f Hz in %s (%s)", measure->period > CAL_NS_PER_S / 10,
				   1e9 / (double)measure->period, level, measurement);
		else if (measure->period == 1)
			add_phrase(&kinds, "all %s in %s (%s)", name, level, measurement);
		else if (measure->period)
			add_phrase(&kinds, "one in %s %s in %s (%s)", count_text(measure->period).text, name, level,
				   measurement);
		else
			add_phrase(&kinds, "%s in %s (%s)", strcmp(name, CAL_CPU_TIME) ? name : "CPU time", level,
				   measurement);
	}
	uint64_t count = cal_count_samples(summary->analysis, summary->side);
	if (is_trace(summary))
		say(summary, "Traced", "%s row%s", count_text(count).text, cal_text_plural(count));
	else if (kinds.set.entries.count)
		say(summary, "Sampled", "%s sample%s of %s", count_text(count).text, cal_text_plural(count),
		    join(&kinds));
}

// The measured CPU time of the runs that sampled it; 0 where summing has mixed it with that of other runs.
static uint64_t time_of_sampled_runs(const struct summary *summary, const struct cal_report_metric *cpu,
				     double run_count)
{
	const struct cal_analysis *analysis = summary->analysis;
	if (run_count >= cpu->run_counts[summary->side])
		return cpu->totals[summary->side];
	const struct cal_metrics *metrics = &analysis->task_metrics;
	size_t slot = cal_slot(metrics, (size_t)(cpu - metrics->items), summary->side);
	uint64_t total_ns = 0;
	cal_array_each(id, &summary->rows[CAL_MEASURES]) {
		const struct cal_measure *measure = cal_measure_at(summary->tables, *id);
		if (measure->metric == cpu->id || !cal_metric_stands_for(summary->tables, cpu, measure->metric))
			continue;
		uint64_t run_ns = cal_run_slots(analysis, measure->run)[slot];
		if (run_ns == UINT64_MAX)
			return 0;
		total_ns += run_ns;
	}
	return total_ns;
}

static void warn_of_unsampled_time(const struct summary *summary, bool has_warnings_only)
{
	const struct cal_report_metric *cpu = find_cpu_time(summary);
	uint64_t sampled_ns = 0;
	double run_count = 0;
	bool lacks_kernel = false;
	cal_array_each(metric, &summary->analysis->code_metrics) {
		const struct cal_metric *row = cal_metric_at(summary->tables, metric->id);
		if (strcmp(cal_string(summary->tables, row->name), CAL_CPU_TIME) != 0 || !metric->series[summary->side])
			continue;
		run_count += metric->run_counts[summary->side];
		sampled_ns += metric->totals[summary->side];
		lacks_kernel |= row->privilege == CAL_USER_LEVEL;
	}
	uint64_t measured_ns = cpu && run_count > 0 ? time_of_sampled_runs(summary, cpu, run_count) : 0;
	if (measured_ns <= sampled_ns || is_trace(summary))
		return;
	double unsampled_ns = (double)(measured_ns - sampled_ns);
	double percent = 100 * unsampled_ns / (double)measured_ns;
	const struct cal_metrics *metrics = &summary->analysis->code_metrics;
	size_t wall = 0;
	bool has_wall = cal_metrics_find(metrics, summary->tables, CAL_WALL_TIME, &wall);
	if (has_wall && (measured_ns < CAL_NS_PER_MS ||
			 100 * unsampled_ns < NOTABLE_PERCENT * (double)metrics->items[wall].totals[summary->side]))
		return;
	if (percent >= (has_warnings_only ? 10 * NOTABLE_PERCENT : NOTABLE_PERCENT))
		say(summary, "Unsampled", "%s of CPU time%s (%.1f%%), in %stasks that ended between samples",
		    time_text(unsampled_ns).text, run_count > 1 ? " in all" : "", percent,
		    lacks_kernel ? "the kernel, which this user may not sample, or in "
		    : has_wall	 ? "bursts and "
				 : "");
}

static void warn_of_losses(const struct summary *summary)
{
	struct cal_ending sum = { 0 };
	cal_array_each(facts, &summary->analysis->runs[summary->side]) {
		const struct cal_ending *ending = facts->ending ?: &(const struct cal_ending){ 0 };
		sum.lost_samples += ending->lost_samples;
		sum.lost_records += ending->lost_records;
		sum.throttles += ending->throttles;
	}
	uint64_t taken = sum.lost_samples + cal_count_samples(summary->analysis, summary->side);
	CAL_AUTO_FREE char *share =
		summary->analysis->profile->sides[summary->side].slices.count
			? cal_format("before any filter")
			: cal_format("%.1f%%", 100 * (double)sum.lost_samples / (double)CAL_MAX(taken, 1));
	if (sum.lost_samples)
		say(summary, "Lost",
		    "%s samples (%s), since the recorder fell behind; sample less often or raise 'ulimit -l'",
		    count_text(sum.lost_samples).text, share);
	if (sum.lost_records)
		say(summary, "Lost",
		    "%s records of processes and mappings, so some samples may lack their module or parent",
		    count_text(sum.lost_records).text);
	if (sum.throttles)
		say(summary, "Throttled", "the kernel paused sampling %s times; sample less often",
		    count_text(sum.throttles).text);
}

// The main metric by module, and in `*truncated` that of the truncated stacks.
static uint64_t *weigh_modules(const struct summary *summary, const struct cal_series *series, uint64_t *truncated)
{
	const struct cal_tables *tables = summary->tables;
	CAL_AUTO_FREE bool *is_truncated = cal_allocate(cal_count(tables, CAL_STACKS) + 1, sizeof(*is_truncated));
	for (uint64_t id = 1; id <= cal_count(tables, CAL_STACKS); id++) {
		const struct cal_stack *stack = cal_stack_at(tables, id);
		is_truncated[id] = stack->caller ? is_truncated[stack->caller] : !stack->location;
	}
	uint64_t *weights = cal_allocate(cal_count(tables, CAL_MODULES) + 1, sizeof(*weights));
	for (size_t i = 0; i < series->values.count; i++) {
		uint64_t stack = summary->analysis->profile->sums.items[i].stack;
		weights[cal_location_at(tables, cal_stack_at(tables, stack)->location)->module] +=
			series->values.items[i];
		*truncated += is_truncated[stack] ? series->values.items[i] : 0;
	}
	return weights;
}

static void warn_of_gaps(const struct summary *summary, const uint64_t *weights, double whole)
{
	enum {
		LINES_PERCENT = 10
	}; // a colder module's lines are not missed
	const struct cal_tables *tables = summary->tables;
	CAL_AUTO_FREE bool *has_names = cal_allocate(cal_count(tables, CAL_MODULES) + 1, sizeof(*has_names));
	cal_each_row(symbol, symbol, tables, CAL_SYMBOLS)
		has_names[cal_location_at(tables, symbol->location)->module] = true;
	CAL_SCOPED(phrases) nameless = { 0 };
	CAL_SCOPED(phrases) lineless = { 0 };
	cal_each_row(gap, gap, tables, CAL_GAPS) {
		const char *name = cal_module_name(tables, gap->module);
		if (gap->kind == CAL_NO_NAMES && weights[gap->module] && !has_names[gap->module])
			add_phrase(&nameless, "%s: %s", name, cal_string(tables, gap->reason));
		if (gap->kind == CAL_NO_LINES && 100 * (double)weights[gap->module] >= LINES_PERCENT * whole)
			add_phrase(&lineless, "%s: %s", name, cal_string(tables, gap->reason));
	}
	double generated = 0;
	for (uint64_t id = 1; id <= cal_count(tables, CAL_MODULES); id++)
		generated +=
			!strcmp(cal_module_name(tables, id), CAL_UNKNOWN_NAME) ? 100 * (double)weights[id] / whole : 0;
	if (generated >= NOTABLE_PERCENT)
		say(summary, "No names", "%.0f%% is in code that is in no file, such as what a JIT compiler generates",
		    generated);
	if (nameless.set.entries.count)
		say(summary, "No names", "%s. If the same build is elsewhere, see --module-search-path",
		    join(&nameless));
	if (lineless.set.entries.count)
		say(summary, "No lines", "%s. Build with -g, or install the debug package", join(&lineless));
}

static void warn_of_code(const struct summary *summary, const struct cal_report_metric *main, bool has_warnings_only)
{
	double whole = (double)main->totals[summary->side];
	if (whole == 0)
		return;
	uint64_t truncated = 0;
	CAL_AUTO_FREE uint64_t *weights = weigh_modules(summary, main->series[summary->side], &truncated);
	double percent = 100 * (double)truncated / whole;
	if (summary->analysis->has_callers && percent >= (has_warnings_only ? NOTABLE_PERCENT : 0.05))
		say(summary, "Truncated",
		    "%.1f%% of the stacks do not reach their root: too deep for the kernel's copy, or in code without "
		    "unwind rules",
		    percent);
	if (!has_warnings_only && summary->side == CAL_CURRENT)
		warn_of_gaps(summary, weights, whole);
}

static void describe_filters(const struct summary *summary, const struct cal_report_metric *main)
{
	const struct cal_tables *tables = summary->tables;
	CAL_SCOPED(phrases) filters = { 0 };
	cal_array_each(slice, &summary->analysis->profile->sides[summary->side].slices)
		add_phrase(&filters, "%s", cal_string(tables, slice->filters));
	if (!filters.set.entries.count)
		return;
	bool is_counted = main;
	cal_array_each(facts, &summary->analysis->runs[summary->side])
		is_counted &= facts->slice_count <= 1;
	if (!is_counted || (cal_metric_at(tables, main->id)->nature == CAL_EXACT &&
			    !cal_left_out(summary->analysis, summary->side, main->id))) {
		say(summary, "Filtered", "%s; what is left out was not counted", join(&filters));
		return;
	}
	uint64_t left_out = cal_left_out(summary->analysis, summary->side, main->id);
	uint64_t whole = left_out + main->totals[summary->side];
	say(summary, "Filtered", "%s left out %s (%.1f%%) of %s; percentages are of the rest", join(&filters),
	    cal_amount_text(main->is_time, (double)left_out).text, whole ? 100 * (double)left_out / (double)whole : 0,
	    main->name);
}

static void gather_notes(const struct summary *summary, enum cal_side side, enum cal_note_kind kind,
			 struct phrases *texts)
{
	cal_array_each(id, &summary->analysis->profile->sides[side].ids[CAL_NOTES])
		if (cal_note_at(summary->tables, *id)->kind == kind)
			add_phrase(texts, "%s", cal_string(summary->tables, cal_note_at(summary->tables, *id)->text));
}

static void describe_notes(const struct summary *summary, enum cal_note_kind kind, const char *label)
{
	CAL_SCOPED(phrases) texts = { 0 };
	gather_notes(summary, summary->side, kind, &texts);
	const char *joined = join(&texts);
	bool is_short = kind != CAL_DAMAGE && texts.set.entries.count <= MAX_LISTED;
	for (uint64_t id = 1; id <= (is_short ? texts.set.entries.count : *joined != 0); id++)
		say(summary, label, "%s", is_short ? cal_strings_text(&texts.set, id) : joined);
}

// Exact counts are equal only under equal conditions.
static void warn_of_conditions(const struct summary *summary)
{
	CAL_SCOPED(phrases) now = { 0 };
	CAL_SCOPED(phrases) before = { 0 };
	CAL_SCOPED(phrases) processors = { 0 };
	gather_notes(summary, CAL_CURRENT, CAL_CONDITIONS, &now);
	gather_notes(summary, CAL_BASELINE, CAL_CONDITIONS, &before);
	if (!now.set.entries.count || !before.set.entries.count)
		return;
	if (strcmp(join(&now), join(&before)) != 0)
		say(summary, "Unlike",
		    "the new runs had %s; the baseline had %s. Counts in the loader and libc differ with these",
		    cal_buffer_text(&now.joined), cal_buffer_text(&before.joined));
	cal_each_row(run, run, summary->tables, CAL_RUNS)
		add_phrase(&processors, "%s", cal_string(summary->tables, run->processor));
	if (processors.set.entries.count > 1)
		say(summary, "Unlike", "libraries may choose other routines on each of these processors: %s",
		    join(&processors));
}

static void warn_of_partial_metrics(const struct summary *summary)
{
	size_t run_count = summary->analysis->runs[summary->side].count;
	cal_array_each(metric, &summary->analysis->code_metrics) {
		double count = metric->run_counts[summary->side];
		if (cal_metric_at(summary->tables, metric->id)->nature == CAL_EXACT && count > 0 &&
		    count < (double)run_count)
			say(summary, "Mixed", "only %.0f of the %zu runs counted %s", count, run_count, metric->name);
	}
}

static void warn_of_hidden_metrics(const struct summary *summary)
{
	cal_array_each(series, &summary->analysis->profile->series) {
		const struct cal_metric *metric = cal_metric_at(summary->tables, series->metric);
		if (metric->combine != CAL_SUM && !cal_stands_apart(summary->tables, metric) &&
		    series->side == summary->side)
			say(summary, "Not shown", "%s, which does not add up",
			    cal_string(summary->tables, metric->name));
	}
}

static void warn_of_scaling(const struct summary *summary)
{
	CAL_SCOPED(phrases) events = { 0 };
	cal_array_each(metric, &summary->analysis->task_metrics) {
		double coverage = metric->coverages[summary->side];
		if (!metric->series[summary->side] || cal_metric_at(summary->tables, metric->id)->nature != CAL_SCALED)
			continue;
		if (coverage > 0)
			add_phrase(&events, "%s %.0f%%", metric->name, 100 * coverage);
		else
			add_phrase(&events, "%s never ran", metric->name);
	}
	if (events.set.entries.count)
		say(summary, "Scaled", "events took turns on the counters, and are scaled up from part of the time: %s",
		    join(&events));
}

static void warn_of_survivors(const struct summary *summary)
{
	bool has_ended = false;
	cal_array_each(facts, &summary->analysis->runs[CAL_CURRENT])
		has_ended |=
			facts->ending && (facts->ending->outcome == CAL_EXITED || facts->ending->outcome == CAL_KILLED);
	uint64_t count = 0;
	cal_each_row(exit, exit, summary->tables, CAL_EXITS)
		count += exit->outcome == CAL_STILL_RUNNING && cal_process_at(summary->tables, exit->process)->parent &&
			 has_ended;
	if (count && !cal_is_comparison(summary->analysis))
		say(summary, "Unfinished", "%s other process%s still running when the recording ended",
		    count_text(count).text, count > 1 ? "es were" : " was");
}

static void warn_of_unlike_sides(const struct summary *summary)
{
	const struct cal_analysis *analysis = summary->analysis;
	const struct cal_numbers *old = &analysis->profile->sides[CAL_BASELINE].ids[CAL_RUNS];
	uint64_t shared = 0;
	cal_array_each(facts, &analysis->runs[CAL_CURRENT])
		shared += old->count &&
			  bsearch(&facts->run, old->items, old->count, sizeof(*old->items), cal_compare_starts);
	if (shared)
		say(summary, "Same runs", "%s of the new runs are in the baseline too", count_text(shared).text);
	if (analysis->omits_kernel)
		say(summary, "Kernel", "only one side sampled it, so its samples are left out");
}

void cal_build_summary(struct cal_analysis *analysis, bool has_warnings_only, struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "item", CAL_TAG_COLUMN, .meaning = "what the line is about" },
		{ "text", CAL_TEXT_COLUMN, .meaning = "a sentence for people" },
		{ 0 },
	};
	*table = (struct cal_view_table){ .name = "summary", .title = "No runs", .layout = CAL_LIST };
	cal_table_add_columns(table, columns);
	const struct cal_metrics *metrics = &analysis->code_metrics;
	const struct cal_report_metric *main = metrics->count ? &metrics->items[metrics->main] : NULL;
	for (enum cal_side side = 0; side < analysis->side_count; side++) {
		const struct summary summary = { analysis, analysis->tables, table, side,
						 analysis->profile->sides[side].ids };
		if (!has_warnings_only) {
			describe_runs(&summary);
			describe_sampling(&summary);
			describe_notes(&summary, CAL_REMARK, "Note");
			describe_notes(&summary, CAL_DAMAGE, "Incomplete"); // which the console has been told already
		}
		describe_notes(&summary, CAL_UNCOUNTED, "Not counted");
		describe_filters(&summary, main);
		warn_of_unsampled_time(&summary, has_warnings_only);
		warn_of_scaling(&summary);
		warn_of_losses(&summary);
		if (side == CAL_CURRENT) {
			warn_of_survivors(&summary);
			warn_of_unlike_sides(&summary);
			warn_of_conditions(&summary);
		}
		warn_of_hidden_metrics(&summary);
		warn_of_partial_metrics(&summary);
		if (main)
			warn_of_code(&summary, main, has_warnings_only);
	}
}
