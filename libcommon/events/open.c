// Opens events, and explains refusals by their cause.
#include "cal/events.h"

#include <errno.h>
#include <sys/prctl.h>

#include "cal/file.h"

// The highest kernel.perf_event_paranoid at which users may measure their own programs.
enum {
	OWN_PROGRAMS_LEVEL = 2
};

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
	return cal_fail("perf_event_open is refused (%s), by a security module such as SELinux or since the process is "
			"undumpable; run with CAP_PERFMON",
			strerror(cause));
}

struct cal_error *cal_perf_explain(const struct perf_event_attr *attributes, const char *name, int cause)
{
	if (cause == EACCES || cause == EPERM || cause == ENOSYS)
		return explain_denial(attributes, cause);
	if (cause == EMFILE)
		return cal_fail("too few descriptors for an event on every CPU; raise 'ulimit -n'");
	const char *use = attributes->sample_period ? "sample" : "count";
	bool is_of_processor = attributes->type == PERF_TYPE_HARDWARE || attributes->type == PERF_TYPE_HW_CACHE ||
			       attributes->type == PERF_TYPE_RAW;
	if (is_of_processor && (cause == ENOENT || cause == EOPNOTSUPP || cause == ENODEV))
		return cal_fail(
			"this machine cannot %s %s: its processor, or the hypervisor, offers no counter for it. "
			"Software events such as cpu-clock and page-faults work everywhere; cal-events lists the rest",
			use, name);
	return cal_fail("the kernel cannot %s %s for one program (%s); cal-events lists what it can", use, name,
			strerror(cause));
}

struct perf_event_attr cal_event_attributes(const struct cal_event *event, size_t encoding, struct perf_event_attr base)
{
	base.type = event->encodings[encoding].type;
	base.config = event->encodings[encoding].configs[0];
	base.config1 = event->encodings[encoding].configs[1];
	base.config2 = event->encodings[encoding].configs[2];
	base.exclude_kernel = event->level == CAL_USER_CODE;
	base.exclude_user = event->level == CAL_KERNEL_CODE;
	if (base.branch_sample_type) // left to itself, the kernel would add the hypervisor's, which need privilege
		base.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | (base.exclude_user ? 0 : PERF_SAMPLE_BRANCH_USER) |
					  (base.exclude_kernel ? 0 : PERF_SAMPLE_BRANCH_KERNEL);
	base.precise_ip = base.sample_period ? event->precision & 3 : 0;
	return base;
}

int cal_event_open(const struct cal_encoding *encoding, struct perf_event_attr *attributes,
		   struct cal_perf_target target, int *leader)
{
	struct perf_event_attr head = *attributes;
	head.config = encoding->leader_config;
	head.config1 = head.sample_period = head.sample_type = head.branch_sample_type = 0;
	head.freq = false;
	head.precise_ip = 0;
	if (head.config)
		attributes->pinned = false; // only a leader can be
	*leader = head.config ? cal_perf_open(&head, target, -1) : -1;
	int descriptor = head.config && *leader < 0 ? -1 : cal_perf_open(attributes, target, *leader);
	if (descriptor < 0)
		cal_descriptor_close(leader);
	return descriptor;
}

bool cal_event_needs_counter(const struct cal_event *event)
{
	uint32_t type = event->encodings[0].type;
	return type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_TRACEPOINT && type != PERF_TYPE_BREAKPOINT;
}

// Returns 0, or the cause. A profile of only some of the cores that should have the event would mislead.
static int try_encodings(const struct cal_event *event, struct perf_event_attr base)
{
	for (size_t i = 0; i < event->encoding_count; i++) {
		struct perf_event_attr attributes = cal_event_attributes(event, i, base);
		// Every kernel has these, and patches its own code to switch one on. A clock needs the same permission.
		if (attributes.type == PERF_TYPE_SOFTWARE && attributes.config < PERF_COUNT_SW_DUMMY &&
		    !attributes.precise_ip)
			attributes.config = PERF_COUNT_SW_CPU_CLOCK;
		CAL_AUTO_CLOSE int leader = -1;
		CAL_AUTO_CLOSE int descriptor =
			cal_event_open(&event->encodings[i], &attributes, CAL_THREAD_TARGET(0), &leader);
		if (descriptor < 0)
			return errno;
	}
	return 0;
}

struct cal_error *cal_event_try(struct cal_event *event, struct perf_event_attr base)
{
	if (event->is_foreign)
		return cal_fail("%s is an event of another processor; cal-events lists this one's", event->name);
	if (event->is_only_in_kernel && event->level == CAL_USER_CODE)
		return cal_fail("%s happens only in the kernel, so in user code it would always be 0", event->name);
	base.disabled = true;
	struct cal_event tried = *event;
	tried.level = event->level ?: CAL_ALL_CODE;
	int cause = try_encodings(&tried, base);
	if ((cause == EACCES || cause == EPERM) && !event->level && !event->is_only_in_kernel) {
		tried.level = CAL_USER_CODE;
		int user_cause = try_encodings(&tried, base);
		tried.level = user_cause == EINVAL ? CAL_ALL_CODE : tried.level; // its unit cannot leave the kernel out
		cause = user_cause == EINVAL ? cause : user_cause;
	}
	if (!cause) {
		*event = tried;
		return NULL;
	}
	struct perf_event_attr attributes = cal_event_attributes(&tried, 0, base);
	struct cal_error *error = cal_perf_explain(&attributes, event->name, cause);
	return cause == EACCES && !event->is_clock ? cal_error_wrap(error, "%s", event->name) : error;
}

size_t cal_event_encoding_for(const struct cal_event *event, int cpu)
{
	size_t i = 0;
	while (i < event->encoding_count && event->encodings[i].is_for_some_cpus &&
	       !CPU_ISSET((size_t)cpu, &event->encodings[i].cpus))
		i++;
	return i;
}
