// Sums samples by thread and stack.
#include "sums.h"

#include "load.h"
#include "symbolizer.h"

struct cal_profile *cal_profile_new(const struct cal_symbol_settings *symbols, struct cal_console *console)
{
	struct cal_profile *profile = CAL_NEW(struct cal_profile);
	profile->tables = cal_tables_new();
	profile->symbolizer = symbols ? cal_symbolizer_new(profile->tables, symbols, console) : NULL;
	return profile;
}

void cal_profile_free(struct cal_profile *profile)
{
	if (!profile)
		return;
	cal_array_each(series, &profile->series)
		free(series->values.items);
	for (size_t side = 0; side < CAL_SIDE_COUNT; side++)
		for (size_t table = 0; table < CAL_TABLE_COUNT; table++)
			free(profile->sides[side].ids[table].items);
	free(profile->sides[CAL_CURRENT].slices.items);
	free(profile->sides[CAL_BASELINE].slices.items);
	free(profile->series.items);
	free(profile->sums.items);
	cal_map_release(&profile->sum_places);
	cal_symbolizer_free(profile->symbolizer);
	cal_tables_free(profile->tables);
	free(profile);
}

static struct cal_series *series_of(struct cal_profile *profile, uint64_t metric, enum cal_side side)
{
	cal_array_each(series, &profile->series)
		if (series->metric == metric && series->side == side)
			return series;
	cal_array_push(&profile->series, (struct cal_series){ .metric = metric, .side = side });
	return &profile->series.items[profile->series.count - 1];
}

static void combine(uint64_t *values, const uint64_t *places, const struct cal_batch *batch, const uint64_t *cells,
		    enum cal_combine how)
{
	for (size_t row = 0; row < batch->count; row++) {
		uint64_t *value = &values[places[row]];
		*value = how == CAL_SUM ? *value + cells[row] : CAL_MAX(how == CAL_MAXIMUM ? *value : 0, cells[row]);
	}
}

struct cal_error *cal_profile_add(struct cal_profile *profile, struct cal_batch *batch, enum cal_side side)
{
	uint64_t *places = batch->stacks;
	for (size_t row = 0; row < batch->count; row++) {
		uint64_t key = cal_pair(batch->threads[row], batch->stacks[row]);
		uint64_t place = cal_map_get(&profile->sum_places, key);
		if (!place) {
			cal_array_push(&profile->sums, (struct cal_sum){ (uint32_t)batch->threads[row],
									 (uint32_t)batch->stacks[row], 0 });
			place = profile->sums.count;
			cal_map_set(&profile->sum_places, key, place);
		}
		places[row] = place - 1;
		profile->sums.items[place - 1].sides |= 1U << side;
	}
	for (const struct cal_batch_column *column = batch->metrics; column < batch->metrics + batch->metric_count;
	     column++) {
		struct cal_series *series = series_of(profile, column->id, side);
		if (profile->series.count > CAL_MAX_SERIES)
			return cal_fail("there are more than %d different metrics; choose some with --event",
					CAL_MAX_SERIES);
		cal_array_extend(&series->values, profile->sums.count);
		combine(series->values.items, places, batch, column->cells,
			(enum cal_combine)cal_metric_at(profile->tables, column->id)->combine);
	}
	return NULL;
}

struct reading {
	struct cal_profile *profile;
	enum cal_side side;
};

static struct cal_error *add(void *context, struct cal_batch *batch)
{
	const struct reading *reading = context;
	return cal_profile_add(reading->profile, batch, reading->side);
}

static struct cal_error *pause_reading(void *context)
{
	const struct reading *reading = context;
	if (reading->profile->symbolizer)
		cal_symbolizer_advance(reading->profile->symbolizer);
	return NULL;
}

static void remove_repeats(struct cal_numbers *ids)
{
	cal_array_sort(ids, cal_compare_starts);
	size_t kept = 0;
	cal_array_each(id, ids)
		if (!kept || ids->items[kept - 1] != *id)
			ids->items[kept++] = *id;
	ids->count = kept;
}

struct cal_error *cal_profile_read(struct cal_profile *profile, struct cal_inputs *inputs, enum cal_side side)
{
	struct reading reading = { profile, side };
	CAL_TRY(cal_load(inputs,
			 &(struct cal_load){ profile->tables, &profile->sides[side], &reading, add, pause_reading }));
	for (size_t table = 0; table < CAL_TABLE_COUNT; table++)
		if (table != CAL_TOTALS) // two slices may have equal ones
			remove_repeats(&profile->sides[side].ids[table]);

	// A metric that a run collected is there even if it got no samples.
	cal_array_each(id, &profile->sides[side].ids[CAL_MEASURES])
		if (profile->series.count < CAL_MAX_SERIES)
			series_of(profile, cal_measure_at(profile->tables, *id)->metric, side);
	if (profile->symbolizer)
		cal_symbolizer_finish(profile->symbolizer);
	return NULL;
}
