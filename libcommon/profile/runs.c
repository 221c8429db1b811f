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
	runs->runs.count = runs->values.count = 0;
	cal_array_extend(&runs->runs, 1);
	memset(runs->copied, 0, sizeof(runs->copied));
	cal_rows_release(&runs->amounts);
	cal_rows_init(&runs->amounts, CAL_WIDTH(struct amount_key));
}

void cal_runs_release(struct cal_runs *runs)
{
	cal_strings_release(&runs->ledger);
	cal_strings_release(&runs->sliced);
	cal_rows_release(&runs->amounts);
	free(runs->is_complete.items);
	free(runs->runs.items);
	free(runs->values.items);
}

static void list(const struct cal_runs *runs, enum cal_table table, uint64_t id)
{
	if (runs->listed)
		cal_array_push(&runs->listed->ids[table], id);
}

static void add_row(const struct cal_runs *runs, enum cal_table table, const void *row)
{
	list(runs, table, cal_rows_intern(&runs->import->to->rows[table], row));
}

static struct cal_short_text uuid_text(const struct cal_runs *runs, uint64_t run)
{
	return cal_text_uuid(cal_string_bytes(runs->import->from, cal_run_at(runs->import->from, run)->uuid));
}

// A slice is known by the filters that made it, so ours are added to them.
static uint64_t slice_filters(const struct cal_runs *runs, const char *earlier)
{
	const char *ours = runs->filter ? cal_buffer_text(&runs->filter->text) : "";
	if (!strcmp(earlier + strlen(earlier) - CAL_MIN(strlen(earlier), strlen(ours)), ours))
		return cal_string_id(runs->import->to, earlier);
	CAL_AUTO_FREE char *text = cal_format("%s%s%s", earlier, *earlier ? " | " : "", ours);
	return cal_string_id(runs->import->to, text);
}

static uint64_t copy_run(struct cal_runs *runs, uint64_t id)
{
	struct cal_run row;
	cal_import_cells(runs->import, CAL_RUNS, id, &row);
	uint64_t filters = slice_filters(runs, cal_string(runs->import->to, row.filters));
	row.filters = runs->listed && runs->listed->joins_slices ? 0 : filters;
	uint64_t copied = cal_run_id(runs->import->to, row);
	cal_import_assign(runs->import, CAL_RUNS, id, copied);
	list(runs, CAL_RUNS, copied);
	if (runs->listed && filters)
		cal_array_push(&runs->listed->slices, (struct cal_slice){ copied, filters });
	return copied;
}

struct cal_error *cal_runs_enter(struct cal_runs *runs)
{
	const struct cal_tables *from = runs->import->from;
	CAL_AUTO_ARRAY struct cal_buffer key = { 0 };
	for (uint64_t id = runs->runs.count; id <= cal_count(from, CAL_RUNS); id++) {
		const struct cal_run *row = cal_run_at(from, id);
		struct cal_bytes uuid = cal_string_bytes(from, row->uuid);
		if (cal_strings_find(row->filters ? &runs->ledger : &runs->sliced, uuid.data, uuid.size))
			return cal_fail("run %s comes both whole and filtered, so its samples would count twice",
					uuid_text(runs, id).text);
		if (row->filters)
			cal_strings_intern(&runs->sliced, uuid.data, uuid.size);

		key.count = 0;
		cal_buffer_append(&key, uuid.data, uuid.size);
		cal_buffer_append_text(&key, cal_string(from, row->filters));
		size_t known = runs->ledger.entries.count;
		struct cal_part_run run = { .entry = cal_strings_intern(&runs->ledger, key.items, key.count) };
		run.is_repeated = run.entry && run.entry <= known;
		run.id = run.is_repeated ? 0 : copy_run(runs, id);
		cal_array_push(&runs->runs, run);
	}
	return NULL;
}

void cal_runs_add(struct cal_runs *runs, enum cal_table table, uint64_t run, uint64_t metric, uint64_t value)
{
	uint64_t row = cal_rows_intern(&runs->amounts, &(struct amount_key){ table, run, metric });
	cal_array_at(&runs->values, row) += value;
}

bool cal_runs_drop_totals(const struct cal_runs *runs)
{
	return runs->filter && (runs->filter->has_times || cal_filter_has(runs->filter, CAL_MODULE_PATTERN));
}

bool cal_runs_keep_metric(const struct cal_runs *runs, uint64_t metric)
{
	bool is_total = cal_is_total(cal_metric_at(runs->import->from, metric));
	return !runs->filter || (cal_filter_keeps_metric(runs->filter, runs->import->from, metric) &&
				 !(is_total && cal_runs_drop_totals(runs)));
}

static bool is_still_true(const struct cal_runs *runs, enum cal_table table, const uint64_t *row)
{
	if (table == CAL_MEASURES)
		return cal_runs_keep_metric(runs, ((const struct cal_measure *)row)->metric);
	if (table != CAL_TOTALS)
		return true;
	// Once samples of many runs are summed, nothing says which runs lose those that a filter leaves out.
	return cal_runs_keep_metric(runs, ((const struct cal_amount *)row)->metric) &&
	       !(runs->filter && cal_filter_needed_keys(runs->filter));
}

static void settle_row(struct cal_runs *runs, enum cal_table table, uint64_t id)
{
	const uint64_t *row = cal_rows_at(&runs->import->from->rows[table], id);
	struct cal_part_run *run = &runs->runs.items[row[0]];
	run->is_complete |= table == CAL_ENDINGS;
	if (run->is_repeated || !is_still_true(runs, table, row))
		return;
	if (table == CAL_OMISSIONS) { // ours are added to them
		const struct cal_amount *omission = (const void *)row;
		cal_runs_add(runs, table, omission->run, omission->metric, omission->value);
	} else {
		list(runs, table, cal_import_row(runs->import, table, id));
	}
}

void cal_runs_settle(struct cal_runs *runs)
{
	for (enum cal_table table = CAL_FIRST_ANNOTATION; table < CAL_TABLE_COUNT; table++)
		while (cal_schemas[table].fields[0].table == CAL_RUNS &&
		       runs->copied[table] < cal_count(runs->import->from, table))
			settle_row(runs, table, ++runs->copied[table]);
}

// What has been added cannot be taken back, so some repeats can only be refused.
static struct cal_error *check_repeats(struct cal_runs *runs, bool has_sums, bool is_damaged)
{
	size_t repeated_count = 0;
	uint64_t repeated_id = 0;
	size_t summed_counts[2] = { 0 }; // of new runs, and of repeated ones
	for (uint64_t id = 1; id < runs->runs.count; id++) {
		const struct cal_part_run *run = &runs->runs.items[id];
		bool *was_complete = &cal_array_at(&runs->is_complete, run->entry);
		if (run->is_repeated && run->is_complete && !is_damaged && !*was_complete)
			return cal_fail("run %s came cut short before it came whole; leave out the cut copy",
					uuid_text(runs, id).text);
		*was_complete |= run->is_complete && !is_damaged;
		summed_counts[run->is_repeated] += has_sums && !run->has_own_threads;
		repeated_count += run->is_repeated;
		repeated_id = run->is_repeated ? id : repeated_id;
	}
	if (summed_counts[0] && summed_counts[1])
		return cal_fail("run %s was given before, and cal-aggregate has summed it with others",
				uuid_text(runs, repeated_id).text);
	if (repeated_count == 1)
		cal_console_say(runs->console, "run %s was given twice, and counts once",
				uuid_text(runs, repeated_id).text);
	else if (repeated_count)
		cal_console_say(runs->console, "%zu runs were given twice, and count once", repeated_count);
	return NULL;
}

struct cal_error *cal_runs_end(struct cal_runs *runs, bool has_sums, const char *damage)
{
	for (uint64_t row = 1; row <= runs->amounts.count; row++) {
		const struct amount_key *key = (const void *)cal_rows_at(&runs->amounts, row);
		uint64_t metric = cal_import_row(runs->import, CAL_METRICS, key->metric);
		add_row(runs, (enum cal_table)key->table,
			&(struct cal_amount){ runs->runs.items[key->run].id, metric, runs->values.items[row] });
	}
	cal_array_each(run, &runs->runs)
		if (damage && (run->id || runs->runs.count == 1 || run->is_repeated))
			add_row(runs, CAL_NOTES,
				&(struct cal_note){ run->id, CAL_DAMAGE, cal_string_id(runs->import->to, damage) });
	return check_repeats(runs, has_sums, damage);
}
