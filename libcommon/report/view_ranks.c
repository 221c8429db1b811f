// The view of how each function's cost is spread over the ranks of a parallel job.
#include "views.h"

#include "code_view.h"

struct rank {
	uint64_t number; // plus 1
	uint64_t host;
	double run_count;
};

struct spread {
	double least;
	double most;
	double sum;
	size_t count;	// of the ranks that have the function
	size_t slowest; // its place among the ranks
};

struct ranks {
	CAL_ARRAY(struct rank) ranks; // sorted
	struct spread *spreads;	      // by function key
};

static void ranks_release(struct ranks *ranks)
{
	free(ranks->ranks.items);
	free(ranks->spreads);
}

static void list_ranks(const struct cal_analysis *analysis, struct ranks *ranks)
{
	const struct cal_tables *tables = analysis->tables;
	CAL_AUTO_ARRAY CAL_ARRAY(struct rank) runs = { 0 };
	cal_array_each(facts, &analysis->runs[CAL_CURRENT])
		if (cal_run_at(tables, facts->run)->rank)
			cal_array_push(&runs, (struct rank){ cal_run_at(tables, facts->run)->rank,
							     cal_run_at(tables, facts->run)->host, 0 });
	cal_array_sort(&runs, cal_compare_starts);
	cal_array_each(run, &runs) {
		if (run == runs.items || run[-1].number != run->number)
			cal_array_push(&ranks->ranks, *run);
		struct rank *rank = &ranks->ranks.items[ranks->ranks.count - 1];
		rank->host = rank->host == run->host ? rank->host : 0;
		rank->run_count++;
	}
}

static void find_spreads(struct cal_analysis *analysis, size_t metric, struct ranks *ranks)
{
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, CAL_BY_RANK, false, cal_expand_to_functions);
	cal_code_view_tally_items(&view);
	ranks->spreads = cal_allocate(analysis->naming.representatives.count, sizeof(*ranks->spreads));
	for (uint64_t row = 1; row <= view.tally.keys.count; row++) {
		struct cal_tally_key key = cal_tally_key(&view.tally, row);
		uint64_t run = cal_run_of_thread(analysis->tables, view.groups.threads.items[key.group]);
		uint64_t number = cal_run_at(analysis->tables, run)->rank;
		size_t place =
			cal_count_at_or_below(ranks->ranks.items, ranks->ranks.count, sizeof(struct rank), number);
		uint64_t total = cal_tally_own(&view.tally, row)[cal_slot(view.tally.metrics, metric, CAL_CURRENT)];
		if (!total || !place-- || ranks->ranks.items[place].number != number)
			continue;
		double value = (double)total / ranks->ranks.items[place].run_count;
		struct spread *spread = &ranks->spreads[key.item];
		if (value > spread->most || (value == spread->most && place < spread->slowest))
			spread->slowest = place;
		spread->least = spread->count++ ? fmin(spread->least, value) : value;
		spread->most = fmax(spread->most, value);
		spread->sum += value;
	}
}

static void put_spread(struct cal_code_view *view, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct ranks *ranks = view->context;
	const struct spread *spread = &ranks->spreads[key.item];
	const struct rank *slowest = &ranks->ranks.items[spread->slowest];
	cal_put_function(view->analysis, key.item, table);
	cal_table_put_number(table, spread->count ? (double)slowest->number - 1 : NAN);
	cal_table_put_text(table, cal_string(view->analysis->tables, spread->count ? slowest->host : 0));
	cal_table_put_number(table, spread->count == ranks->ranks.count ? spread->least : 0);
	cal_table_put_number(table, spread->sum / (double)ranks->ranks.count);
	cal_table_put_number(table, spread->most);
}

struct cal_error *cal_build_ranks(struct cal_analysis *analysis, const struct cal_cut *cut,
				  struct cal_view_table *table)
{
	CAL_SCOPED(ranks) ranks = { 0 };
	list_ranks(analysis, &ranks);
	bool is_possible = cal_all_runs_have_ranks(analysis) && analysis->code_metrics.count;
	if (table->is_brief && (ranks.ranks.count < 2 || !is_possible))
		return NULL;
	if (!is_possible)
		return cal_fail("the view 'ranks' needs samples, and runs that all have a rank from mpirun or srun");
	uint64_t highest = ranks.ranks.items[ranks.ranks.count - 1].number;
	table->title = highest == ranks.ranks.count
			       ? cal_table_keep(table, "Functions across %zu ranks", ranks.ranks.count)
			       : cal_table_keep(table, "Functions across %zu of at least %lu ranks", ranks.ranks.count,
						highest);
	size_t index = 0;
	CAL_TRY(cal_cut_metric(analysis, &analysis->code_metrics, cut, &index));
	find_spreads(analysis, index, &ranks);

	const struct cal_report_metric *metric = &analysis->code_metrics.items[index];
	enum cal_column_type type = metric->is_time ? CAL_TIME_COLUMN : CAL_COUNT_COLUMN;
	const struct cal_column columns[] = {
		cal_function_columns[0],
		cal_function_columns[1],
		cal_function_columns[2],
		cal_function_columns[3],
		{ "slowest_rank", CAL_ID_COLUMN, .title = "slowest", .meaning = "the rank that has the most" },
		{ "slowest_host", CAL_TEXT_COLUMN, CAL_USEFUL, .title = "slowest host",
		  .meaning = "where that rank ran" },
		{ cal_table_keep(table, "min_%s", metric->name), type, .title = "min",
		  .meaning = "the least of any rank, per run" },
		{ cal_table_keep(table, "mean_%s", metric->name), type, .title = "mean",
		  .meaning = "the mean of all ranks" },
		{ cal_table_keep(table, "max_%s", metric->name), type, .title = "max",
		  .meaning = "the most of any rank" },
		{ 0 },
	};
	CAL_SCOPED(cal_code_view) view;
	cal_code_view_init(&view, analysis, CAL_ALL_TOGETHER, false, cal_expand_to_functions);
	cal_code_view_tally_items(&view);
	view.put_item = put_spread;
	view.context = &ranks;
	return cal_code_view_tabulate(&view, columns, cut, table);
}
