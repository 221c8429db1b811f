#include "load.h"

#include "selection.h"

struct loading {
	const struct cal_load *load;
	struct cal_selection *selection;
	bool is_in_part;
};

static struct cal_error *end_part(struct loading *loading, const char *damage)
{
	CAL_AUTO(cal_tables) nothing = loading->is_in_part ? NULL : cal_tables_new();
	if (nothing)
		cal_selection_begin(loading->selection, nothing);
	loading->is_in_part = false;
	return cal_selection_end(loading->selection, damage);
}

static struct cal_error *handle(void *context, const struct cal_tables *tables, struct cal_record *record,
				const char *damage)
{
	struct loading *loading = context;
	const struct cal_load *load = loading->load;
	switch (record ? record->type : CAL_END_RECORD) {
	case CAL_PART_RECORD:
		cal_selection_begin(loading->selection, tables);
		loading->is_in_part = true;
		return NULL;
	case CAL_SAMPLES_RECORD:
		CAL_TRY(cal_selection_pass(loading->selection, &record->batch));
		return record->batch.count ? load->add(load->context, &record->batch) : NULL;
	case CAL_PAUSE:
		if (loading->is_in_part)
			CAL_TRY(cal_selection_settle(loading->selection));
		return load->pause(load->context);
	case CAL_END_RECORD:
		return end_part(loading, damage);
	default:
		return NULL;
	}
}

struct cal_error *cal_load(struct cal_inputs *inputs, const struct cal_load *load)
{
	CAL_AUTO(cal_selection) selection = cal_selection_new(inputs, load->tables);
	if (load->listed_rows)
		cal_selection_list_rows(selection, load->listed_rows);
	return cal_inputs_scan(inputs, handle, &(struct loading){ .load = load, .selection = selection });
}
