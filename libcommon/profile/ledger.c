#include "ledger.h"

#include "cal/text.h"

void cal_ledger_release(struct cal_ledger *ledger)
{
	cal_strings_release(&ledger->slices);
	cal_strings_release(&ledger->sliced);
}

struct cal_error *cal_ledger_enter(struct cal_ledger *ledger, const struct cal_tables *tables, uint64_t run,
				   const struct cal_numbers *filters, bool *is_repeated)
{
	struct cal_bytes uuid = cal_string_bytes(tables, cal_run_at(tables, run)->uuid);
	bool overlaps = cal_strings_find(filters->count ? &ledger->slices : &ledger->sliced, uuid.data, uuid.size);
	if (filters->count)
		cal_strings_intern(&ledger->sliced, uuid.data, uuid.size);

	size_t count = CAL_MAX(filters->count, 1);
	size_t before = ledger->slices.entries.count;
	CAL_AUTO_ARRAY struct cal_buffer key = { 0 };
	for (size_t i = 0; i < count; i++) {
		key.count = 0;
		cal_buffer_append(&key, uuid.data, uuid.size);
		cal_buffer_append_text(&key, filters->count ? cal_string(tables, filters->items[i]) : "");
		cal_strings_intern(&ledger->slices, key.items, key.count);
	}
	size_t new_count = ledger->slices.entries.count - before;
	*is_repeated = !new_count;
	if (overlaps || (new_count && new_count < count))
		return cal_fail("run %s comes twice, in parts that overlap, so its samples would count twice",
				cal_text_uuid(uuid).text);
	return NULL;
}
