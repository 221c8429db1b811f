// Puts a report together: reads the profiles, judges the gates, and renders the views.
#include <ctype.h>
#include <strings.h>

#include "gate.h"
#include "groups.h"
#include "views.h"

struct writing {
	struct cal_report_settings *settings;
	struct cal_console *console;
	struct cal_renderer renderer;
	struct cal_inputs baseline;
	struct cal_profile *profile;
	struct cal_analysis analysis;
	struct cal_views views;
	bool is_overview;		   // the user named no view
	struct cal_view_table explanation; // of the columns
};

static void writing_release(struct writing *writing)
{
	cal_view_table_release(&writing->explanation);
	free(writing->views.items);
	cal_analysis_release(&writing->analysis);
	cal_profile_free(writing->profile);
	cal_inputs_release(&writing->baseline);
	cal_renderer_release(&writing->renderer);
}

static bool shows_records(const struct cal_report_settings *settings)
{
	cal_array_each(view, &settings->views)
		if (!(*view)->build)
			return true;
	return false;
}

static struct cal_error *check_settings(const struct cal_report_settings *settings, const struct cal_format *format)
{
	if (settings->gates.count && !settings->baselines.count)
		return cal_fail_usage("--fail-above needs --baseline");
	const char *suffix = strrchr(settings->inputs.output_path ?: "", '.') ?: "";
	if (!strcasecmp(suffix, ".cal"))
		return cal_fail_usage("a report is no database, and must not take the place of one: choose another -o");
	if (!settings->format && (!strcasecmp(suffix, ".html") || !strcasecmp(suffix, ".folded")))
		return cal_fail_usage("there is no format for %s; choose one with --format", suffix);
	if (format->only_view && (settings->views.count || settings->baselines.count))
		return cal_fail_usage("%s holds the view '%s' alone, with no baseline", format->name,
				      format->only_view);
	if (format->holds_one_table && settings->views.count > 1)
		return cal_fail_usage("%s holds one view", format->name);
	if (shows_records(settings) &&
	    (settings->views.count > 1 || settings->baselines.count || cal_filter_is_active(&settings->filter)))
		return cal_fail_usage(
			"the view 'records' shows a stream as it is, and takes no other view, baseline or filter");
	return NULL;
}

static bool needs_names(const struct cal_report_settings *settings)
{
	bool needs = !settings->views.count || settings->detail || settings->baselines.count;
	cal_array_each(view, &settings->views)
		needs |= (*view)->traits & CAL_NEEDS_NAMES;
	return needs;
}

static struct cal_error *read_profiles(struct writing *writing)
{
	struct cal_report_settings *settings = writing->settings;
	writing->profile = cal_profile_new(needs_names(settings) ? &settings->symbols : NULL, writing->console);
	cal_array_each(view, &settings->views)
		if ((*view)->traits & CAL_NEEDS_ALL_TIMES)
			writing->profile->kept_times = CAL_ALL_TIMES;
	writing->profile->sides[CAL_CURRENT].joins_slices = writing->profile->sides[CAL_BASELINE].joins_slices = true;
	if (settings->baselines.count) {
		writing->baseline =
			(struct cal_inputs){ .filter = &settings->filter, .output_path = settings->inputs.output_path };
		cal_array_push(&settings->baselines, NULL);
		settings->baselines.count--;
		CAL_TRY(cal_inputs_prepare(&writing->baseline, settings->baselines.items, writing->console));
		CAL_TRY(cal_profile_read(writing->profile, &writing->baseline, CAL_BASELINE));
	}
	size_t matched_count = cal_filter_count_matched(&settings->filter, true);
	CAL_TRY(cal_profile_read(writing->profile, &settings->inputs, CAL_CURRENT));
	if (cal_filter_report_unmatched(&settings->filter, writing->console) && settings->gates.count)
		return cal_fail("a gate cannot pass while a filter matches nothing");
	cal_analysis_init(&writing->analysis, settings, writing->profile);
	writing->analysis.filter_matched_unevenly = matched_count != cal_filter_count_matched(&settings->filter, false);
	return NULL;
}

static bool is_damaged(const struct writing *writing)
{
	return writing->settings->inputs.is_damaged || writing->baseline.is_damaged;
}

// A database that is cut too early to hold a run is reported as damaged, with no gate to judge.
static struct cal_error *judge_gates(struct writing *writing, int *status)
{
	struct cal_report_settings *settings = writing->settings;
	if (!writing->analysis.runs[CAL_CURRENT].count || !writing->analysis.runs[CAL_BASELINE].count)
		while (is_damaged(writing) && settings->gates.count)
			cal_gate_free(settings->gates.items[--settings->gates.count]);
	cal_array_each(item, &settings->gates) {
		struct cal_gate *gate = *item;
		CAL_TRY(cal_gate_judge(gate, &writing->analysis));
		if (is_damaged(writing))
			gate->doubt = "The input is incomplete";
		if (gate->doubt)
			gate->judgement.verdict = CAL_TOO_NOISY;
		if (gate->judgement.verdict == CAL_EXCEEDED ||
		    (gate->judgement.verdict != CAL_PASSED && settings->is_strict))
			*status = CAL_STATUS_GATE;
	}
	return NULL;
}

static struct cal_error *choose_views(struct writing *writing)
{
	const struct cal_report_settings *settings = writing->settings;
	struct cal_analysis *analysis = &writing->analysis;
	const struct cal_format *format = writing->renderer.format;
	cal_array_each(view, &settings->views)
		cal_array_push(&writing->views, *view);
	if (format->holds_one_table)
		return writing->is_overview
			       ? cal_views_parse(format->only_view ?: cal_views_main(analysis), &writing->views)
			       : NULL;
	if (writing->is_overview)
		cal_views_suggest(analysis, format->is_for_people, writing->console, &writing->views);

	bool lists_source = writing->is_overview && format->is_for_people && !cal_is_comparison(analysis) &&
			    !strcmp(cal_views_main(analysis), "functions");
	if (settings->detail ? settings->detail & CAL_STATEMENTS : lists_source)
		CAL_TRY(cal_views_parse("source", &writing->views));
	return settings->detail & CAL_INSTRUCTIONS ? cal_views_parse("disassembly", &writing->views) : NULL;
}

static void explain_columns(struct writing *writing, const struct cal_view_table *table)
{
	struct cal_view_table *explanation = &writing->explanation;
	bool is_for_people = writing->renderer.format->is_for_people;
	enum cal_importance limit = table->is_brief ? CAL_WELCOME : is_for_people ? CAL_DETAIL : CAL_FOR_PROGRAMS;
	cal_array_each(column, &table->columns) {
		bool has_title = is_for_people && column->title && strcmp(column->title, column->name) != 0;
		const char *label =
			has_title ? cal_table_keep(explanation, "%s (%s)", column->title, column->name) : column->name;
		bool is_new = column->importance <= limit;
		for (size_t row = 0; row < cal_table_row_count(explanation) && is_new; row++)
			is_new = strcmp(cal_table_row(explanation, row)[0].text, label) != 0;
		if (is_new) {
			cal_table_put_text(explanation, label);
			cal_table_put_text(explanation, column->meaning);
		}
	}
}

static struct cal_cut cut_of(const struct writing *writing, const struct cal_view *view, bool is_brief)
{
	const struct cal_report_settings *settings = writing->settings;
	bool is_cut_by_user = settings->top || settings->min_percent >= 0;
	bool is_cut_by_us = is_brief && (!is_cut_by_user || view->traits & CAL_IS_LISTING);
	return (struct cal_cut){
		.sort_column = settings->sort_column,
		.is_lenient = writing->views.count > 1,
		.by_size_of_change = writing->renderer.format->is_for_people && cal_is_comparison(&writing->analysis),
		.top = is_cut_by_us ? CAL_MIN(view->brief_rows, settings->top ?: UINT64_MAX) : settings->top,
		.min_percent = is_cut_by_us && settings->min_percent < 0
				       ? fmax(view->brief_percent, cal_is_comparison(&writing->analysis))
				       : settings->min_percent,
	};
}

static bool was_named(const struct cal_report_settings *settings, const struct cal_view *view)
{
	cal_array_each(named, &settings->views)
		if (*named == view)
			return true;
	return false;
}

static struct cal_error *build_view(struct writing *writing, const struct cal_view *view, struct cal_view_table *table)
{
	static const uint64_t grouping_keys[] = {
		[CAL_BY_THREAD] = CAL_KEY_THREAD, [CAL_BY_PROCESS] = CAL_KEY_PROCESS
	};
	const struct cal_report_settings *settings = writing->settings;
	struct cal_analysis *analysis = &writing->analysis;
	const struct cal_format *format = writing->renderer.format;
	bool is_wanted = was_named(settings, view) || format->holds_one_table;
	CAL_TRY(cal_keys_check(analysis->dropped_keys, grouping_keys[cal_requested_grouping(settings)],
			       settings->is_per_thread ? "--per-thread" : "--per-process"));
	CAL_TRY(cal_keys_check(analysis->dropped_keys, settings->has_inlines ? CAL_KEY_LOCATION : 0, "--inlines"));
	CAL_AUTO_FREE char *description = cal_format("the view '%s'", view->name);
	CAL_AUTO(cal_error) missing = cal_keys_check(analysis->dropped_keys, view->needed_keys, description);
	if (missing)
		return is_wanted || (view->traits & CAL_IS_LISTING && settings->detail) ? CAL_TAKE(missing) : NULL;

	*table = (struct cal_view_table){ .name = view->name,
					  .title = view->title,
					  .is_brief = !is_wanted && format->is_for_people };
	struct cal_cut cut = cut_of(writing, view, table->is_brief);
	cal_console_progress(writing->console, "making the view '%s'", view->name);
	return view->build(analysis, &cut, table);
}

// What the format has no place for goes to the console.
static void add_list(struct writing *writing, const struct cal_view_table *list, bool has_place)
{
	if (has_place)
		cal_renderer_add(&writing->renderer, list);
	for (size_t row = 0; !has_place && row < cal_table_row_count(list); row++)
		cal_console_say(writing->console, "%s: %s", cal_table_row(list, row)[0].text,
				cal_table_row(list, row)[1].text);
}

// The reason for a status belongs in the log too, where the report itself goes elsewhere.
static void add_gates(struct writing *writing)
{
	const struct cal_format *format = writing->renderer.format;
	CAL_SCOPED(cal_view_table) gates;
	cal_build_gates(&writing->analysis, format->is_for_people, &gates);
	if (!format->holds_one_table)
		add_list(writing, &gates, true);
	if (format != &cal_text_format || !writing->renderer.output->is_standard)
		add_list(writing, &gates, false);
}

static void add_front_matter(struct writing *writing)
{
	const struct cal_format *format = writing->renderer.format;
	if (writing->settings->gates.count)
		add_gates(writing);
	bool has_summary = !format->holds_one_table && (writing->is_overview || !format->is_for_people);
	CAL_SCOPED(cal_view_table) summary;
	cal_build_summary(&writing->analysis, !has_summary, &summary);
	add_list(writing, &summary, has_summary);
}

struct view_tables {
	CAL_ARRAY_FIELDS(struct cal_view_table);
};

static void view_tables_release(struct view_tables *tables)
{
	cal_array_each(table, tables)
		cal_view_table_release(table);
	free(tables->items);
}

// All tables are made before any is written, so that an error leaves no half report.
static struct cal_error *render_views(struct writing *writing)
{
	static const struct cal_column explanation_columns[] = {
		{ "column", CAL_TAG_COLUMN, .meaning = "its name" },
		{ "meaning", CAL_TEXT_COLUMN, .meaning = "what it holds" },
		{ 0 },
	};
	CAL_TRY(choose_views(writing));
	CAL_SCOPED(view_tables) tables = { 0 };
	cal_array_extend(&tables, writing->views.count);
	for (size_t i = 0; i < tables.count; i++)
		CAL_TRY(build_view(writing, writing->views.items[i], &tables.items[i]));
	cal_console_rest(writing->console);

	add_front_matter(writing);
	writing->explanation = (struct cal_view_table){ .name = "columns", .title = "Columns", .layout = CAL_LIST };
	cal_table_add_columns(&writing->explanation, explanation_columns);
	cal_array_each(table, &tables) {
		bool has_nothing_to_say =
			!cal_table_row_count(table) && !(table->layout == CAL_LISTING && table->footnote);
		if (!table->name || (table->is_brief && has_nothing_to_say))
			continue;
		cal_renderer_add(&writing->renderer, table);
		explain_columns(writing, table);
		if (table->footnote && !writing->renderer.format->is_for_people &&
		    !isdigit((unsigned char)*table->footnote))
			cal_console_say(writing->console, "%s",
					table->footnote); // more than a count of rows that were cut
	}
	if (writing->settings->explains_columns)
		add_list(writing, &writing->explanation, !writing->renderer.format->holds_one_table);
	return NULL;
}

struct cal_error *cal_report_write(struct cal_report_settings *settings, struct cal_invocation *invocation)
{
	CAL_SCOPED(writing) writing = { .settings = settings,
					.console = &invocation->console,
					.is_overview = !settings->views.count };
	const struct cal_format *format = settings->format ?: cal_format_of_path(settings->inputs.output_path);
	CAL_TRY(check_settings(settings, format));
	CAL_TRY(cal_inputs_prepare(&settings->inputs, invocation->operands, writing.console));
	CAL_TRY(cal_renderer_open(&writing.renderer, format, settings->inputs.output_path));
	if (shows_records(settings)) {
		CAL_TRY(cal_render_records(&settings->inputs, settings->top, &writing.renderer));
	} else {
		CAL_TRY(read_profiles(&writing));
		CAL_TRY(judge_gates(&writing, &invocation->status));
		CAL_TRY(render_views(&writing));
	}
	if (is_damaged(&writing))
		invocation->status = CAL_STATUS_DAMAGE;
	return cal_renderer_finish(&writing.renderer);
}
