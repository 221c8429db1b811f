// Nothing else is in this file, so that a test program can bring its own.
#include "cal/events.h"

#include <sys/syscall.h>
#include <unistd.h>

int cal_perf_open(struct perf_event_attr *attributes, struct cal_perf_target target, int leader)
{
	attributes->size = sizeof(*attributes);
	return (int)syscall(SYS_perf_event_open, attributes, target.pid, target.cpu, leader,
			    PERF_FLAG_FD_CLOEXEC | (target.is_cgroup ? PERF_FLAG_PID_CGROUP : 0));
}

const char *cal_sysfs_path(void)
{
	return "/sys";
}
