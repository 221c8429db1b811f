#include "label_view.h"

struct building {
	struct cal_analysis *analysis;
	const struct cal_label_view *view;
	struct cal_groups groups;
	struct cal_rows keys;
	CAL_ARRAY(struct cal_labelled) labelled; // for each of the sums
	struct cal_numbers examples;		 // by item: a place among those, plus 1
	struct cal_numbers sums;
	struct cal_numbers items; // of each of those
	struct cal_metrics metrics;
};

static void building_release(struct building *building)
{
	cal_groups_release(&building->groups);
	cal_rows_release(&building->keys);
	cal_metrics_release(&building->metrics);
	free(building->labelled.items);
	free(building->examples.items);
	free(building->sums.items);
	free(building->items.items);
}

static void find_items(struct building *building)
{
	const struct cal_profile *profile = building->analysis->profile;
	const struct cal_label_view *view = building->view;
	uint64_t labels[CAL_MAX_VIEW_LABELS] = { 0 };
	for (size_t i = 0; i < CAL_MAX_VIEW_LABELS && view->labels[i].name; i++)
		labels[i] = cal_find_label(profile->tables, view->labels[i].name, view->labels[i].type);
	for (size_t sum = 0; sum < profile->sums.count; sum++) {
		struct cal_labelled labelled = { .sum = profile->sums.items[sum] };
		bool has_label = false;
		for (size_t i = 0; i < CAL_MAX_VIEW_LABELS && labelled.sum.tag; i++)
			has_label |= labels[i] && cal_sum_label(profile, sum, labels[i], &labelled.values[i]);
		labelled.location = cal_stack_at(profile->tables, labelled.sum.stack)->location;
		uint64_t key[CAL_ITEM_WIDTH] = { 0 };
		if (!has_label || !view->key_of(building->analysis, &labelled, key))
			continue;
		uint64_t item = cal_rows_intern(&building->keys, key);
		cal_array_push(&building->labelled, labelled);
		cal_array_push(&building->sums, sum);
		cal_array_push(&building->items, item);
	}
}

static void choose_metrics(struct building *building)
{
	const struct cal_analysis *analysis = building->analysis;
	struct cal_metrics *metrics = &building->metrics;
	CAL_SCOPED(cal_metrics) apart = { 0 };
	if (building->view->variant)
		cal_metrics_apart(analysis->profile, analysis->side_count, building->view->variant, &apart);
	cal_metrics_of_sums(analysis->profile, building->view->variant ? &apart : &analysis->code_metrics,
			    &building->sums, metrics);
	for (size_t i = 0; i < metrics->count && building->view->main_metric; i++) {
		struct cal_report_metric *metric = &metrics->items[i];
		if (strcmp(cal_string(analysis->tables, cal_metric_at(analysis->tables, metric->id)->name),
			   building->view->main_metric) != 0)
			continue;
		metrics->main = i;
		if (building->view->main_column) {
			free(metric->name);
			metric->name = cal_format("%s", building->view->main_column);
		}
		break;
	}
}

static uint64_t weight_of(const struct building *building, size_t place)
{
	const struct cal_metrics *metrics = &building->metrics;
	const struct cal_series *series = metrics->count ? metrics->items[metrics->main].series[CAL_CURRENT] : NULL;
	uint64_t label_count = 0;
	for (size_t i = 0; i < CAL_MAX_VIEW_LABELS; i++)
		label_count += building->labelled.items[place].values[i] != 0;
	return label_count << 60 | (series ? cal_series_value(series, building->sums.items[place]) : 0);
}

static void choose_examples(struct building *building)
{
	for (size_t place = 0; place < building->sums.count; place++) {
		uint64_t *example = &cal_array_at(&building->examples, building->items.items[place]);
		if (!*example || weight_of(building, place) > weight_of(building, *example - 1))
			*example = place + 1;
	}
}

static void put_keys(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	struct building *building = context;
	cal_groups_put_cells(building->analysis, &building->groups, key.group, table);
	building->view->put_keys(building->analysis, &building->labelled.items[building->examples.items[key.item] - 1],
				 table);
}

struct cal_error *cal_label_view_build(struct cal_analysis *analysis, const struct cal_label_view *view,
				       const struct cal_cut *cut, struct cal_view_table *table)
{
	CAL_SCOPED(building) building = { .analysis = analysis, .view = view };
	cal_rows_init(&building.keys, CAL_ITEM_WIDTH);
	cal_groups_init(&building.groups, analysis, cal_requested_grouping(analysis->settings));
	find_items(&building);
	choose_metrics(&building);
	choose_examples(&building);

	CAL_SCOPED(cal_tally) tally;
	cal_tally_init(&tally, &building.metrics, false);
	for (size_t i = 0; i < building.sums.count; i++) {
		uint64_t group =
			building.groups.of_thread.items[analysis->profile->sums.items[building.sums.items[i]].thread];
		uint64_t row = cal_tally_row(&tally,
					     (struct cal_tally_key){ .group = group, .item = building.items.items[i] });
		cal_metrics_add_sum(&building.metrics, building.sums.items[i], cal_tally_own(&tally, row));
	}
	table->footnote = building.sums.count ? NULL : view->lack;
	cal_groups_add_columns(&building.groups, table);
	cal_table_add_columns(table, view->columns);
	return cal_tally_tabulate(
		analysis, &tally,
		&(struct cal_tabulation){
			.cut = *cut, .has_no_shares = view->has_no_shares, .context = &building, .put_keys = put_keys },
		table);
}
