#include "census.h"

static bool is_change(const struct cal_kernel_record *record)
{
	return record->type == PERF_RECORD_FORK || record->type == CAL_RECORD_THREAD ||
	       record->type == PERF_RECORD_EXIT || cal_is_exec(record);
}

// A thread that executes a program takes over the id of its process.
void cal_census_update(struct cal_census *census, const struct cal_chunk *chunk)
{
	census->changes.count = 0;
	cal_chunk_select(chunk, is_change, &census->changes);
	cal_array_each(change, &census->changes) {
		const struct cal_kernel_record *record = &chunk->records.items[change->place];
		if (record->type == PERF_RECORD_EXIT)
			cal_map_remove(&census->pids, record->tid);
		else if (record->pid)
			cal_map_set(&census->pids, record->tid, record->pid);
	}
}

void cal_census_release(struct cal_census *census)
{
	cal_map_release(&census->pids);
	free(census->changes.items);
}
