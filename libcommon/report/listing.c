#include "listing.h"

enum {
	BRIEF_HOT_SPOTS = 5
};

// Of a brief listing's function, the least that a line must have.
#define BRIEF_SPOT_SHARE 0.03

static void cal_listing_release(struct cal_listing *listing)
{
	cal_code_view_release(&listing->leaves);
	cal_tally_release(&listing->tally);
	free(listing->spots.items);
	free(listing->shown.items);
	free(listing->rows.items);
}

static void expand_to_location(void *context, uint64_t location, struct cal_numbers *items)
{
	(void)context;
	cal_array_push(items, location);
}

const struct cal_frame *cal_holding_frame(const struct cal_analysis *analysis, uint64_t location)
{
	return cal_frame_at(analysis->tables,
			    cal_outermost_frame(analysis->tables, cal_naming_frame(&analysis->naming, location)));
}

static void listing_init(struct cal_listing *listing, struct cal_analysis *analysis, struct cal_view_table *table)
{
	*listing = (struct cal_listing){ .analysis = analysis, .table = table };
	table->layout = CAL_LISTING;
	cal_tally_init(&listing->tally, &analysis->code_metrics, false);
	cal_code_view_init(&listing->leaves, analysis, CAL_ALL_TOGETHER, false, expand_to_location);
	cal_code_view_tally_items(&listing->leaves);
	for (uint64_t row = 1; row <= listing->leaves.tally.keys.count; row++) {
		uint64_t location = cal_tally_key(&listing->leaves.tally, row).item;
		uint64_t key = analysis->naming.function_keys.items[cal_holding_frame(analysis, location)->function];
		cal_array_push(&listing->spots, (struct cal_listing_spot){ key, location, row });
	}
	cal_array_sort(&listing->spots, cal_compare_starts);
}

static void put_function(void *analysis, struct cal_tally_key key, struct cal_view_table *table)
{
	cal_put_function(analysis, key.item, table);
}

// Their keys, hottest first.
static struct cal_error *rank_functions(struct cal_listing *listing, struct cal_cut cut, struct cal_numbers *keys)
{
	const struct cal_metrics *metrics = &listing->analysis->code_metrics;
	size_t metric = 0;
	CAL_TRY(cal_cut_metric(listing->analysis, metrics, &cut, &metric));
	listing->slot = cal_slot(metrics, metric, CAL_CURRENT);
	CAL_SCOPED(cal_tally) functions;
	cal_tally_init(&functions, metrics, false);
	cal_array_each(spot, &listing->spots) {
		uint64_t row = cal_tally_row(&functions, (struct cal_tally_key){ .item = spot->function_key });
		cal_slots_add(cal_tally_own(&functions, row), cal_tally_own(&listing->leaves.tally, spot->row),
			      metrics->slot_count);
	}
	cut.top = 0; // it counts the functions that can be listed
	const struct cal_tabulation how = { .cut = cut, .context = listing->analysis, .put_keys = put_function };
	CAL_TRY(cal_tally_rank(listing->analysis, &functions, &how, cal_function_columns, keys));
	cal_array_each(key, keys)
		*key = cal_tally_key(&functions, *key).item;
	return NULL;
}

struct cal_listing_placing cal_listing_spots(const struct cal_listing *listing, uint64_t key)
{
	size_t end =
		cal_count_at_or_below(listing->spots.items, listing->spots.count, sizeof(struct cal_listing_spot), key);
	size_t first = cal_count_at_or_below(listing->spots.items, end, sizeof(struct cal_listing_spot), key - 1);
	return (struct cal_listing_placing){ listing->spots.items + first, end - first,
					     cal_allocate(end - first, sizeof(size_t)) };
}

void cal_listing_placing_release(struct cal_listing_placing *placing)
{
	free(placing->places);
}

// The least weight that makes an entry worth showing.
static uint64_t threshold_of(const struct cal_listing *listing, const struct cal_listing_entries *entries)
{
	CAL_AUTO_ARRAY struct cal_numbers weights = { 0 };
	uint64_t sum = 0;
	cal_array_each(entry, entries) {
		if (entry->weight)
			cal_array_push(&weights, entry->weight);
		sum += entry->weight;
	}
	if (!listing->table->is_brief || !weights.count)
		return 1;
	cal_array_sort(&weights, cal_compare_starts);
	uint64_t least = CAL_MIN((uint64_t)(BRIEF_SPOT_SHARE * (double)sum), weights.items[weights.count - 1]);
	return CAL_MAX(least, weights.items[weights.count - CAL_MIN(weights.count, BRIEF_HOT_SPOTS)]);
}

void cal_listing_show(struct cal_listing *listing, uint64_t key, uint64_t file, struct cal_listing_entries *entries,
		      const struct cal_listing_placing *placing)
{
	const struct cal_tally *leaves = &listing->leaves.tally;
	for (size_t i = 0; i < placing->count; i++) {
		if (placing->places[i] >= entries->count)
			continue;
		entries->items[placing->places[i]].weight +=
			cal_tally_own(leaves, placing->spots[i].row)[listing->slot];
		entries->items[placing->places[i]].location = placing->spots[i].location;
	}
	uint64_t threshold = threshold_of(listing, entries);
	size_t context = CAL_MIN(listing->analysis->settings->context_lines, entries->count);
	CAL_AUTO_FREE uint64_t *rows = cal_allocate(entries->count, sizeof(*rows));
	for (size_t hot = 0, next = 0; hot < entries->count; hot++) {
		if (entries->items[hot].weight < threshold)
			continue;
		size_t first = hot - CAL_MIN(hot, context);
		first = first <= next + 1 && next ? next : first; // a gap of one line saves nothing
		for (size_t i = first; i < CAL_MIN(hot + context + 1, entries->count); i++) {
			struct cal_listing_row shown = { key, file, entries->items[i] };
			shown.entry.text.data =
				cal_arena_copy(&listing->table->arena, shown.entry.text.data, shown.entry.text.size);
			rows[i] =
				cal_tally_row(&listing->tally, (struct cal_tally_key){ .item = listing->shown.count });
			cal_array_push(&listing->shown, shown);
			cal_array_push(&listing->rows, rows[i]);
			cal_array_push(&listing->table->marks,
				       (struct cal_row_marks){ .follows_gap = i != next || !i });
			next = i + 1;
		}
	}
	for (size_t i = 0; i < placing->count; i++)
		if (placing->places[i] < entries->count && rows[placing->places[i]])
			cal_slots_add(cal_tally_own(&listing->tally, rows[placing->places[i]]),
				      cal_tally_own(leaves, placing->spots[i].row), leaves->metrics->slot_count);
}

void cal_listing_put_heading(const struct cal_listing *listing, const struct cal_listing_row *shown,
			     struct cal_view_table *table)
{
	const struct cal_function *function = cal_naming_function(&listing->analysis->naming, shown->function_key);
	cal_table_put_text(table, cal_string(listing->analysis->tables, function->name));
	cal_table_put_text(table, cal_module_name(listing->analysis->tables, function->module));
}

struct cal_error *cal_listing_build(struct cal_analysis *analysis, const struct cal_cut *cut,
				    const struct cal_listing_kind *kind, void *context, struct cal_view_table *table)
{
	CAL_SCOPED(cal_listing) listing;
	listing_init(&listing, analysis, table);
	listing.context = context;
	cal_table_add_columns(table, kind->columns);
	struct cal_tabulation how = {
		.cut = *cut, .rows = &listing.rows, .context = &listing, .put_keys = kind->put_keys
	};
	how.cut.is_lenient = true;
	CAL_AUTO_ARRAY struct cal_numbers keys = { 0 };
	CAL_TRY(rank_functions(&listing, how.cut, &keys));
	if (kind->prepare)
		kind->prepare(&listing, &keys);
	for (size_t i = 0, listed = 0; i < keys.count && (!cut->top || listed < cut->top); i++) {
		size_t before = listing.rows.count;
		kind->list(&listing, keys.items[i]);
		listed += listing.rows.count > before;
	}
	return cal_tally_tabulate(analysis, &listing.tally, &how, table);
}
