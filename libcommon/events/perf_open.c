// Opens perf events, and explains refusals by their cause.
#include "cal/events.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cal/file.h"

// The highest kernel.perf_event_paranoid at which users may measure their own programs.
enum {
	OWN_PROGRAMS_LEVEL = 2
};

int cal_perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu)
{
	attributes->size = sizeof(*attributes);
	return (int)syscall(SYS_perf_event_open, attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct cal_error *explain_denial(const struct perf_event_attr *attributes, int cause)
{
	int64_t level = cal_read_number("/proc/sys/kernel/perf_event_paranoid", OWN_PROGRAMS_LEVEL);
	int64_t needed = attributes->exclude_kernel ? OWN_PROGRAMS_LEVEL : OWN_PROGRAMS_LEVEL - 1;
	if (cause == EACCES && level > needed)
		return cal_fail("kernel.perf_event_paranoid is %ld, which keeps %s from ordinary users; "
				"allow it with 'sudo sysctl kernel.perf_event_paranoid=%ld'",
				level, attributes->exclude_kernel ? "perf events" : "the kernel's events", needed);
	if (prctl(PR_GET_SECCOMP) > 0)
		return cal_fail("a seccomp filter refuses perf_event_open, as in most containers; start the container "
				"with '--cap-add PERFMON' or with a seccomp profile that allows the call");
	if (cause == ENOSYS)
		return cal_fail("this kernel has no perf events; it needs CONFIG_PERF_EVENTS");
	return cal_fail("a security module such as SELinux refuses perf_event_open (%s); see its log, or run with "
			"CAP_PERFMON",
			strerror(cause));
}

struct cal_error *cal_perf_explain(const struct perf_event_attr *attributes, const char *name, int cause)
{
	if (cause == EACCES || cause == EPERM || cause == ENOSYS)
		return explain_denial(attributes, cause);
	if (cause == EMFILE)
		return cal_fail("too few descriptors for an event on every CPU; raise 'ulimit -n'");
	if (attributes->type != PERF_TYPE_SOFTWARE && (cause == ENOENT || cause == EOPNOTSUPP || cause == ENODEV))
		return cal_fail("this machine cannot sample %s: its processor, or the hypervisor, offers no counter "
				"for it; the default event, cpu-clock, works everywhere",
				name);
	return cal_fail("the kernel cannot open %s: %s", name, strerror(cause));
}
