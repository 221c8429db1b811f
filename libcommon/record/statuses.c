#include "statuses.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// The first version of linux/pidfd.h's struct pidfd_info.
struct process_info {
	uint64_t mask;
	uint64_t cgroup;
	uint32_t ids[11];
	int32_t wait_status;
};

#define GET_INFO _IOWR(0xff, 11, struct process_info)

enum {
	INFO_EXIT = 1 << 3,
	MAX_WATCHED = 512 // descriptors are needed for more than this
};

static void watch(struct cal_statuses *statuses, uint32_t pid)
{
	if (cal_map_get(&statuses->descriptors, pid) || statuses->descriptors.count == MAX_WATCHED)
		return;
	long descriptor = syscall(SYS_pidfd_open, pid, 0);
	if (descriptor >= 0)
		cal_map_set(&statuses->descriptors, pid, (uint64_t)descriptor + 1);
}

// Returns whether there is no more to learn.
static bool read_status(struct cal_statuses *statuses, uint32_t pid, struct cal_chunk *chunk)
{
	int descriptor = (int)cal_map_get(&statuses->descriptors, pid) - 1;
	struct process_info info = { .mask = INFO_EXIT };
	bool is_told = !ioctl(descriptor, GET_INFO, &info);
	if (is_told && !(info.mask & INFO_EXIT))
		return false;
	if (is_told)
		cal_chunk_add(chunk, &(struct cal_kernel_record){ .type = CAL_RECORD_STATUS,
								  .time_ns = chunk->horizon_ns,
								  .pid = pid,
								  .count = (uint32_t)info.wait_status });
	cal_descriptor_close(&descriptor);
	cal_map_remove(&statuses->descriptors, pid);
	return true;
}

void cal_statuses_read(struct cal_statuses *statuses, const struct cal_census *census, struct cal_chunk *chunk)
{
	cal_array_each(change, &census->changes) {
		const struct cal_kernel_record *record = &chunk->records.items[change->place];
		if (record->pid != record->tid)
			continue;
		if (record->type != PERF_RECORD_EXIT)
			watch(statuses, record->pid);
		else if (cal_map_get(&statuses->descriptors, record->pid))
			cal_array_push(&statuses->ended, record->pid);
	}
	size_t kept = 0;
	cal_array_each(pid, &statuses->ended)
		if (!read_status(statuses, (uint32_t)*pid, chunk))
			statuses->ended.items[kept++] = *pid;
	statuses->ended.count = kept;
}
