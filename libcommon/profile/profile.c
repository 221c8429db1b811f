// Sums samples by thread, stack and labels.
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
	cal_strings_release(&profile->tags);
	free(profile->tag_places.items);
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

size_t cal_sum_tag(const struct cal_profile *profile, size_t sum, const struct cal_tag **tag)
{
	struct cal_bytes bytes = cal_strings_bytes(&profile->tags, profile->sums.items[sum].tag);
	*tag = bytes.size ? (const void *)bytes.data : NULL;
	return bytes.size ? (bytes.size - offsetof(struct cal_tag, labels)) / sizeof(*(*tag)->labels) : 0;
}

uint64_t cal_sum_time(const struct cal_profile *profile, size_t sum)
{
	const struct cal_tag *tag = NULL;
	cal_sum_tag(profile, sum, &tag);
	return tag ? tag->time_ns : CAL_NO_TIME;
}

uint64_t cal_find_label(const struct cal_tables *tables, const char *name, enum cal_label_type type)
{
	for (uint64_t id = 1; id <= cal_count(tables, CAL_LABELS); id++)
		if (cal_label_at(tables, id)->type == type &&
		    !strcmp(cal_string(tables, cal_label_at(tables, id)->name), name))
			return id;
	return 0;
}

bool cal_sum_label(const struct cal_profile *profile, size_t sum, uint64_t label, uint64_t *value)
{
	const struct cal_tag *tag = NULL;
	for (size_t i = cal_sum_tag(profile, sum, &tag); i--;) {
		if (tag->labels[i].id == label) {
			*value = tag->labels[i].value;
			return true;
		}
	}
	return false;
}

static uint64_t add_sum(struct cal_profile *profile, const struct cal_batch *batch, size_t row, uint64_t tag)
{
	cal_array_push(&profile->sums, (struct cal_sum){ (uint32_t)batch->threads[row], (uint32_t)batch->stacks[row], 0,
							 (uint32_t)tag });
	return profile->sums.count;
}

// Both return the place of a row's sum, plus 1.
static uint64_t find_plain_sum(struct cal_profile *profile, const struct cal_batch *batch, size_t row)
{
	uint64_t key = cal_pair(batch->threads[row], batch->stacks[row]);
	uint64_t place = cal_map_get(&profile->sum_places, key);
	if (!place) {
		place = add_sum(profile, batch, row, 0);
		cal_map_set(&profile->sum_places, key, place);
	}
	return place;
}

static uint64_t find_tagged_sum(struct cal_profile *profile, const struct cal_batch *batch, size_t row, bool has_time)
{
	struct cal_tag tag;
	tag.thread_and_stack = cal_pair(batch->threads[row], batch->stacks[row]);
	tag.time_ns = has_time ? batch->times[row] * batch->time_unit_ns : CAL_NO_TIME;
	for (size_t i = 0; i < batch->label_count; i++) {
		tag.labels[i].id = batch->labels[i].id;
		tag.labels[i].value = batch->labels[i].cells[row];
	}
	uint64_t id = cal_strings_intern(&profile->tags, &tag,
					 offsetof(struct cal_tag, labels) + batch->label_count * sizeof(*tag.labels));
	uint64_t *place = &cal_array_at(&profile->tag_places, id);
	return *place = *place ?: add_sum(profile, batch, row, id);
}

static bool keeps_times(const struct cal_profile *profile, const struct cal_batch *batch)
{
	bool is_series = batch->count && !batch->stacks[0];
	for (size_t i = 0; i < batch->label_count; i++)
		is_series |= batch->labels[i].id == cal_find_label(profile->tables, CAL_ORIGIN_LABEL, CAL_NUMBER_LABEL);
	return batch->time_unit_ns &&
	       (profile->kept_times == CAL_ALL_TIMES || (profile->kept_times == CAL_TIMES_OF_SERIES && is_series));
}

struct cal_error *cal_profile_add(struct cal_profile *profile, struct cal_batch *batch, enum cal_side side)
{
	uint64_t *places = batch->stacks;
	bool has_time = keeps_times(profile, batch);
	for (size_t row = 0; row < batch->count; row++) {
		places[row] = (has_time || batch->label_count ? find_tagged_sum(profile, batch, row, has_time)
							      : find_plain_sum(profile, batch, row)) -
			      1;
		profile->sums.items[places[row]].sides |= 1U << side;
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

const struct cal_series *cal_find_exact_series(const struct cal_profile *profile, const char *name, enum cal_side side)
{
	cal_array_each(series, &profile->series) {
		const struct cal_metric *metric = cal_metric_at(profile->tables, series->metric);
		if (series->side == side && metric->nature == CAL_EXACT &&
		    !strcmp(cal_string(profile->tables, metric->name), name))
			return series;
	}
	return NULL;
}
