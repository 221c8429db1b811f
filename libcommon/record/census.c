#include "census.h"

static bool is_change(const struct cal_kernel_record *record)
{
	return record->type == PERF_RECORD_FORK || record->type == CAL_RECORD_THREAD ||
	       record->type == PERF_RECORD_EXIT || cal_is_exec(record);
}

// A thread that executes a program takes over the id of its process, whose other threads have ended.
static void find_renamed(struct cal_census *census, uint32_t pid)
{
	for (size_t i = 0; i < census->pids.capacity; i++) {
		uint64_t tid = census->pids.slots[i].key;
		if (census->pids.slots[i].value == pid) {
			cal_array_push(&census->renamed, cal_pair(pid, tid));
			cal_map_remove(&census->pids, tid);
			return;
		}
	}
}

void cal_census_update(struct cal_census *census, const struct cal_chunk *chunk)
{
	census->changes.count = census->renamed.count = 0;
	cal_chunk_select(chunk, is_change, &census->changes);
	cal_array_each(change, &census->changes) {
		const struct cal_kernel_record *record = &chunk->records.items[change->place];
		if (cal_is_exec(record) && record->pid && !cal_map_get(&census->pids, record->tid))
			find_renamed(census, record->pid);
		if (record->type == PERF_RECORD_EXIT)
			cal_map_remove(&census->pids, record->tid);
		else if (record->pid)
			cal_map_set(&census->pids, record->tid, record->pid);
	}
}
