// A selection as a stage of a recorder.
#include "selection.h"

struct filter_stage {
	struct cal_stage stage;
	struct cal_inputs inputs;
	struct cal_tables *tables;
	struct cal_selection *selection;
};

static const struct cal_tables *open_stage(void *context, const struct cal_tables *source)
{
	struct filter_stage *stage = context;
	cal_selection_begin(stage->selection, source);
	return stage->tables;
}

static struct cal_error *pass(void *context, struct cal_batch *batch)
{
	const struct filter_stage *stage = context;
	return cal_selection_pass(stage->selection, batch);
}

static struct cal_error *settle(void *context, bool is_last)
{
	const struct filter_stage *stage = context;
	if (!is_last)
		return cal_selection_settle(stage->selection);
	CAL_TRY(cal_selection_end(stage->selection, NULL));
	cal_filter_report_unmatched(stage->inputs.filter, stage->inputs.console);
	return NULL;
}

struct cal_stage *cal_filter_stage_new(struct cal_filter *filter, struct cal_console *console)
{
	if (!cal_filter_is_active(filter))
		return NULL;
	struct filter_stage *stage = CAL_NEW(struct filter_stage);
	stage->stage = (struct cal_stage){ stage, open_stage, pass, settle };
	stage->inputs = (struct cal_inputs){ .filter = filter, .console = console, .lists_unmeasured = true };
	stage->tables = cal_tables_new();
	stage->selection = cal_selection_new(&stage->inputs, stage->tables);
	return &stage->stage;
}

void cal_stage_free(struct cal_stage *stage)
{
	if (!stage)
		return;
	struct filter_stage *whole = stage->context;
	cal_selection_free(whole->selection);
	cal_tables_free(whole->tables);
	free(whole);
}
