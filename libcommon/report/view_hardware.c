// The views of what samples tell beyond their code: the data touched, where it was found, and the branches taken.
#include "views.h"

#include "label_view.h"

static bool key_of_data(struct cal_analysis *analysis, const struct cal_labelled *labelled,
			uint64_t key[static CAL_ITEM_WIDTH])
{
	key[0] = labelled->values[0] ? cal_function_key_at(analysis, labelled->values[0]) : 0;
	key[1] = labelled->values[1];
	return key[0] || key[1];
}

static void put_data(struct cal_analysis *analysis, const struct cal_labelled *labelled, struct cal_view_table *table)
{
	cal_table_put_text(table, labelled->values[0] ? "symbol" : "region");
	if (labelled->values[0]) {
		cal_put_module_and_name(analysis, labelled->values[0], table);
	} else {
		cal_table_put_text(table, "");
		cal_table_put_text(table, cal_string(analysis->tables, labelled->values[1]));
	}
}

struct cal_error *cal_build_data(struct cal_analysis *analysis, const struct cal_cut *cut, struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "kind", CAL_TAG_COLUMN, CAL_USEFUL, .meaning = "a symbol of a program or library, or a region" },
		CAL_MODULE_COLUMN(CAL_USEFUL),
		{ "object", CAL_NAME_COLUMN,
		  .meaning = "the variable or function; or [heap], [stack], [anonymous] or a mapped file" },
		{ 0 },
	};
	static const struct cal_label_view view = {
		.labels = { { CAL_DATA_LABEL, CAL_LOCATION_LABEL }, { CAL_REGION_LABEL, CAL_STRING_LABEL } },
		.columns = columns,
		.lack = "No sample tells what data it touched; those of traps do, and on some processors those of "
			"dcache.",
		.key_of = key_of_data,
		.put_keys = put_data,
	};
	return cal_label_view_build(analysis, &view, cut, table);
}

static bool key_of_level(struct cal_analysis *analysis, const struct cal_labelled *labelled,
			 uint64_t key[static CAL_ITEM_WIDTH])
{
	(void)analysis;
	key[0] = labelled->values[0];
	return key[0];
}

static void put_level(struct cal_analysis *analysis, const struct cal_labelled *labelled, struct cal_view_table *table)
{
	cal_table_put_text(table, cal_string(analysis->tables, labelled->values[0]));
}

struct cal_error *cal_build_levels(struct cal_analysis *analysis, const struct cal_cut *cut,
				   struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		{ "level", CAL_TEXT_COLUMN, .meaning = "where the data was found" },
		{ 0 },
	};
	static const struct cal_label_view view = {
		.labels = { { CAL_LEVEL_LABEL, CAL_STRING_LABEL } },
		.columns = columns,
		.main_metric = CAL_LATENCY,
		.lack = "No sample tells where its data was found; on some processors, those of dcache do.",
		.key_of = key_of_level,
		.put_keys = put_level,
	};
	return cal_label_view_build(analysis, &view, cut, table);
}

static bool key_of_arc(struct cal_analysis *analysis, const struct cal_labelled *labelled,
		       uint64_t key[static CAL_ITEM_WIDTH])
{
	const uint64_t ends[] = { labelled->location, labelled->values[0] };
	for (size_t i = 0; i < CAL_COUNT(ends); i++) {
		const struct cal_location *location = cal_location_at(analysis->tables, ends[i]);
		key[2 * i] = cal_pair(analysis->naming.module_keys.items[location->module],
				      cal_module_at(analysis->tables, location->module)->identity);
		key[2 * i + 1] = location->address;
	}
	return true;
}

static void put_arc(struct cal_analysis *analysis, const struct cal_labelled *labelled, struct cal_view_table *table)
{
	cal_put_module_and_name(analysis, labelled->location, table);
	cal_table_put_address(table, cal_location_at(analysis->tables, labelled->location)->address);
	cal_table_put_address(table, cal_location_at(analysis->tables, labelled->values[0])->address);
	cal_put_module_and_name(analysis, labelled->values[0], table);
}

struct cal_error *cal_build_arcs(struct cal_analysis *analysis, const struct cal_cut *cut, struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		CAL_MODULE_COLUMN(CAL_USEFUL),
		CAL_FUNCTION_COLUMN,
		{ "from", CAL_ADDRESS_COLUMN, .meaning = "the branch's address" },
		{ "to", CAL_ADDRESS_COLUMN, .meaning = "where it went" },
		{ "to_module", CAL_TEXT_COLUMN, CAL_DETAIL, .meaning = "the executable or library there" },
		{ "to_function", CAL_NAME_COLUMN, CAL_USEFUL, .meaning = "the function there" },
		{ 0 },
	};
	static const struct cal_label_view view = {
		.labels = { { CAL_TARGET_LABEL, CAL_LOCATION_LABEL } },
		.columns = columns,
		.main_metric = CAL_TAKEN_COUNT,
		.main_column = "count",
		.lack = "There are no branches; cal-instr counts them, and on some processors the measurement branch "
			"samples them.",
		.key_of = key_of_arc,
		.put_keys = put_arc,
	};
	return cal_label_view_build(analysis, &view, cut, table);
}
