#include "runs.h"

#include "cal/text.h"
#include "patterns.h"

struct amount_key {
	uint64_t table;
	uint64_t run;
	uint64_t metric;
};

void cal_runs_begin(struct cal_runs *runs)
{
	runs->runs.count = runs->values.count = runs->entered_slices = 0;
	cal_array_extend(&runs->runs, 1);
	memset(runs->copied, 0, sizeof(runs->copied));
	cal_rows_release(&runs->amounts);
	cal_rows_init(&runs->amounts, CAL_WIDTH(struct amount_key));
}

void cal_runs_release(struct cal_runs *runs)
{
	cal_ledger_release(&runs->ledger);
	cal_rows_release(&runs->amounts);
	free(runs->runs.items);
	free(runs->values.items);
}

static struct cal_filter *active_filter(const struct cal_runs *runs)
{
	struct cal_filter *filter = runs->inputs->filter;
	return filter && cal_filter_is_active(filter) ? filter : NULL;
}

static void list(const struct cal_runs *runs, enum cal_table table, uint64_t id)
{
	if (runs->listed)
		cal_array_push(&runs->listed[table], id);
}

static void add_row(const struct cal_runs *runs, enum cal_table table, const void *row)
{
	list(runs, table, cal_rows_intern(&runs->import->to->rows[table], row));
}

// A slice is known by the filters that made it, so this one's are added to them.
static void add_slice(const struct cal_runs *runs, struct cal_part_run *run, const char *earlier)
{
	const char *ours = active_filter(runs) ? cal_buffer_text(&active_filter(runs)->text) : "";
	size_t overlap = strlen(earlier) - CAL_MIN(strlen(earlier), strlen(ours));
	bool adds_nothing = !strcmp(earlier + overlap, ours);
	CAL_AUTO_FREE char *text =
		cal_format("%s%s%s", earlier, *earlier && !adds_nothing ? " | " : "", adds_nothing ? "" : ours);
	struct cal_slice slice = { run->id, cal_string_id(runs->import->to, text) };
	if (slice.filters)
		add_row(runs, CAL_SLICES, &slice);
	run->filters = run->filters ?: slice.filters;
}

static struct cal_error *enter_run(struct cal_runs *runs, uint64_t id, const struct cal_numbers *filters)
{
	const struct cal_tables *from = runs->import->from;
	struct cal_part_run run = { 0 };
	CAL_TRY(cal_ledger_enter(&runs->ledger, from, id, filters, &run.is_repeated));
	if (run.is_repeated) {
		cal_console_say(runs->inputs->console, "run %s was given twice, and counts once",
				cal_text_uuid(cal_string_bytes(from, cal_run_at(from, id)->uuid)).text);
	} else {
		run.id = cal_import_row(runs->import, CAL_RUNS, id);
		list(runs, CAL_RUNS, run.id);
		for (size_t i = 0; i < CAL_MAX(filters->count, 1); i++)
			add_slice(runs, &run, filters->count ? cal_string(from, filters->items[i]) : "");
	}
	cal_array_push(&runs->runs, run);
	return NULL;
}

struct cal_error *cal_runs_enter(struct cal_runs *runs)
{
	const struct cal_tables *from = runs->import->from;
	CAL_AUTO_ARRAY CAL_ARRAY(struct cal_slice) slices = { 0 };
	while (runs->entered_slices < cal_count(from, CAL_SLICES))
		cal_array_push(&slices, *cal_slice_at(from, ++runs->entered_slices));
	cal_array_sort(&slices, cal_compare_starts);
	if (slices.count && slices.items[0].run < runs->runs.count)
		return cal_fail("a run comes in two slices, one of them after its samples; merge the inputs as files");

	size_t next = 0;
	CAL_AUTO_ARRAY struct cal_numbers filters = { 0 };
	for (uint64_t run = runs->runs.count; run <= cal_count(from, CAL_RUNS); run++) {
		for (filters.count = 0; next < slices.count && slices.items[next].run == run; next++)
			cal_array_push(&filters, slices.items[next].filters);
		CAL_TRY(enter_run(runs, run, &filters));
	}
	return NULL;
}

void cal_runs_add(struct cal_runs *runs, enum cal_table table, uint64_t run, uint64_t metric, uint64_t value)
{
	uint64_t row = cal_rows_intern(&runs->amounts, &(struct amount_key){ table, run, metric });
	cal_array_at(&runs->values, row) += value;
}

// A measured total cannot be divided among modules, or over time.
bool cal_runs_keep_metric(const struct cal_runs *runs, uint64_t metric)
{
	struct cal_filter *filter = active_filter(runs);
	if (!filter)
		return true;
	bool is_whole = cal_metric_at(runs->import->from, metric)->nature == CAL_MEASURED;
	return cal_filter_keeps_metric(filter, runs->import->from, metric) &&
	       !(is_whole && (filter->has_times || cal_filter_has(filter, CAL_MODULE_PATTERN)));
}

static bool is_still_true(const struct cal_runs *runs, enum cal_table table, const uint64_t *row)
{
	if (table == CAL_MEASURES)
		return cal_runs_keep_metric(runs, ((const struct cal_measure *)row)->metric);
	if (table != CAL_TOTALS)
		return true;
	// Once samples of many runs are summed, nothing says which runs lose those that a filter leaves out.
	return cal_runs_keep_metric(runs, ((const struct cal_amount *)row)->metric) &&
	       !(active_filter(runs) && cal_filter_needed_keys(active_filter(runs)));
}

void cal_runs_settle(struct cal_runs *runs)
{
	static const enum cal_table tables[] = { CAL_MEASURES, CAL_ENDINGS, CAL_NOTES, CAL_OMISSIONS, CAL_TOTALS };
	for (const enum cal_table *table = tables; table < tables + CAL_COUNT(tables); table++) {
		while (runs->copied[*table] < cal_count(runs->import->from, *table)) {
			uint64_t id = ++runs->copied[*table];
			const uint64_t *row = cal_rows_at(&runs->import->from->rows[*table], id);
			if (!runs->runs.items[row[0]].is_repeated && is_still_true(runs, *table, row))
				list(runs, *table, cal_import_row(runs->import, *table, id));
		}
	}
}

void cal_runs_end(struct cal_runs *runs, const char *damage)
{
	for (uint64_t row = 1; row <= runs->amounts.count; row++) {
		const struct amount_key *key = (const void *)cal_rows_at(&runs->amounts, row);
		const struct cal_part_run *run = &runs->runs.items[key->run];
		uint64_t metric = cal_import_row(runs->import, CAL_METRICS, key->metric);
		add_row(runs, (enum cal_table)key->table,
			&(struct cal_amount){ run->id, run->filters, metric, runs->values.items[row] });
	}
	if (!damage)
		return;
	struct cal_note note = { .kind = CAL_DAMAGE, .text = cal_string_id(runs->import->to, damage) };
	cal_array_each(run, &runs->runs) {
		note.run = run->id;
		if (run->id || runs->runs.count == 1 || run->is_repeated)
			add_row(runs, CAL_NOTES, &note);
	}
}
