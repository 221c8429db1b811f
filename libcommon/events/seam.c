// Nothing else is in this file, so that a test program can bring its own.
#include "cal/events.h"

#include <sys/syscall.h>
#include <unistd.h>

int cal_perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu)
{
	attributes->size = sizeof(*attributes);
	return (int)syscall(SYS_perf_event_open, attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

const char *cal_sysfs_path(void)
{
	return "/sys";
}
