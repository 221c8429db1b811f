// Stands in for a processor's counters, at the seam, with the kernel's software events: cycles are nanoseconds, and
// every other event is a page fault. It has two levels of precision, and no branch records.
//   STANDIN_COUNTERS  how many events can be pinned at once
//   STANDIN_SHARING   if it is set, other events get a counter on CPU 0 only
//   STANDIN_SYSFS     takes the place of /sys
// What it opens for a program is logged to the file standin.log.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cal/events.h"

const char *cal_sysfs_path(void)
{
	return getenv("STANDIN_SYSFS") ?: "/nowhere";
}

int cal_perf_open(struct perf_event_attr *attributes, struct cal_perf_target target, int leader)
{
	static long pinned_count;
	struct perf_event_attr real = *attributes;
	real.size = sizeof(real);
	if (real.type != PERF_TYPE_SOFTWARE && real.type != PERF_TYPE_BREAKPOINT && real.type != PERF_TYPE_TRACEPOINT) {
		errno = EOPNOTSUPP;
		if (real.precise_ip > 2 || real.sample_type & PERF_SAMPLE_BRANCH_STACK)
			return -1;
		if (!target.pid && real.pinned && ++pinned_count > strtol(getenv("STANDIN_COUNTERS") ?: "8", NULL, 10))
			return open("/dev/null", O_RDONLY | O_CLOEXEC);
		CAL_AUTO_CLOSE int log =
			target.pid ? open("standin.log", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
		if (log >= 0)
			dprintf(log, "cpu=%d type=%u config=%llx precise=%d samples=%d member=%d\n", target.cpu,
				real.type, real.config, real.precise_ip, real.sample_period != 0, leader >= 0);

		bool is_cycles = real.type == PERF_TYPE_HARDWARE && (uint32_t)real.config == PERF_COUNT_HW_CPU_CYCLES;
		real.type = PERF_TYPE_SOFTWARE;
		real.config = is_cycles ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_PAGE_FAULTS;
		real.config1 = real.precise_ip = 0;
		if (getenv("STANDIN_SHARING") && !real.pinned && target.cpu > 0)
			real.enable_on_exec = false;
	}
	return (int)syscall(SYS_perf_event_open, &real, target.pid, target.cpu, leader, PERF_FLAG_FD_CLOEXEC);
}
