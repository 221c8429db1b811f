// The view of each process's memory over time. An overview has only the moment at which each had the most.
#include "views.h"

#include "groups.h"

struct reading {
	uint64_t process;
	uint64_t time_ns;
	uint64_t sum;
};

struct readings {
	CAL_ARRAY_FIELDS(struct reading);
};

static const char *const names[] = { "resident_bytes", "shared_bytes", "private_bytes", "peak_bytes" };

static int compare_in_time(const void *left_item, const void *right_item)
{
	const struct reading *left = left_item;
	const struct reading *right = right_item;
	return CAL_COMPARE(left->process, right->process) ?: CAL_COMPARE(left->time_ns, right->time_ns);
}

static int compare_sizes(const void *left_item, const void *right_item, void *series)
{
	return CAL_COMPARE(cal_series_value(series, ((const struct reading *)right_item)->sum),
			   cal_series_value(series, ((const struct reading *)left_item)->sum))
		       ?: compare_in_time(left_item, right_item);
}

static void keep_largest(struct readings *readings, const struct cal_series *resident)
{
	CAL_SCOPED(cal_map) seen = { 0 };
	if (readings->count)
		qsort_r(readings->items, readings->count, sizeof(*readings->items), compare_sizes, (void *)resident);
	cal_array_each(reading, readings) {
		if (cal_map_get(&seen, reading->process))
			continue;
		readings->items[seen.count] = *reading;
		cal_map_set(&seen, reading->process, true);
	}
	readings->count = seen.count;
}

struct cal_error *cal_build_memory(struct cal_analysis *analysis, const struct cal_cut *cut,
				   struct cal_view_table *table)
{
	const struct cal_column columns[] = {
		{ "time_ns", CAL_TIME_COLUMN, .title = "time",
		  .meaning = "when it was read, from the start of its run" },
		CAL_PID_COLUMN,
		CAL_COMMAND_COLUMN,
		{ names[0], CAL_SIZE_COLUMN, .title = "resident",
		  .meaning = "the process's pages that were in memory" },
		{ names[1], CAL_SIZE_COLUMN, .title = "shared", .meaning = "those of files and of shared memory" },
		{ names[2], CAL_SIZE_COLUMN, .title = "private", .meaning = "the rest" },
		{ names[3], CAL_SIZE_COLUMN, .title = "peak",
		  .meaning = "the most that it had had resident, also between readings" },
		{ 0 },
	};
	const struct cal_profile *profile = analysis->profile;
	cal_table_add_columns(table, columns);
	CAL_SCOPED(cal_metrics) metrics = { 0 };
	cal_metrics_apart(profile, analysis->side_count, CAL_MEMORY_VARIANT, &metrics);
	const struct cal_series *series[CAL_COUNT(names)];
	for (size_t i = 0, index = 0; i < CAL_COUNT(names); i++) {
		series[i] = cal_metrics_find(&metrics, analysis->tables, names[i], &index)
				    ? metrics.items[index].series[CAL_CURRENT]
				    : NULL;
		table->footnote = series[i] ? NULL : "Memory was not read; --memory-usage does that.";
		if (!series[i])
			return NULL;
	}

	CAL_AUTO_ARRAY struct readings readings = { 0 };
	for (size_t sum = 0; sum < series[0]->values.count; sum++)
		if (series[0]->values.items[sum])
			cal_array_push(&readings,
				       (struct reading){
					       cal_thread_at(profile->tables, profile->sums.items[sum].thread)->process,
					       cal_sum_time(profile, sum), sum });
	cal_array_sort(&readings, compare_in_time);
	if (table->is_brief) {
		keep_largest(&readings, series[0]);
		table->title = "Memory, at its most";
	}
	for (size_t row = 0; row < CAL_MIN(readings.count, cut->top ?: SIZE_MAX); row++) {
		struct reading reading = readings.items[row];
		cal_table_put_number(table, reading.time_ns == CAL_NO_TIME ? NAN : (double)reading.time_ns);
		cal_table_put_id(table, cal_process_at(profile->tables, reading.process)->pid);
		cal_put_command(analysis, reading.process, true, table);
		for (size_t i = 0; i < CAL_COUNT(names); i++)
			cal_table_put_number(table, (double)cal_series_value(series[i], reading.sum));
	}
	return NULL;
}
