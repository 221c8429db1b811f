#include "tally.h"

void cal_tally_init(struct cal_tally *tally, const struct cal_metrics *metrics, bool has_totals)
{
	*tally = (struct cal_tally){ .metrics = metrics, .has_totals = has_totals };
	cal_rows_init(&tally->keys, CAL_WIDTH(struct cal_tally_key));
	cal_array_extend(&tally->slots, 2 * metrics->slot_count);
}

void cal_tally_release(struct cal_tally *tally)
{
	cal_rows_release(&tally->keys);
	free(tally->slots.items);
}

uint64_t cal_tally_row(struct cal_tally *tally, struct cal_tally_key key)
{
	uint64_t row = cal_rows_intern(&tally->keys, &key);
	cal_array_extend(&tally->slots, 2 * (row + 1) * tally->metrics->slot_count);
	return row;
}
