#include "marks.h"

#include <linux/hw_breakpoint.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "registers.h"

// A socket's address in the abstract namespace.
struct name {
	uint32_t family;
	uint32_t signature;
	uint32_t number; // our token, or a caller's tid
};

struct cal_error *cal_marks_arm(pid_t pid, uint32_t token)
{
	const struct rlimit limit = { (uint64_t)CAL_CONTROL_SIGNATURE << 32 | token, RLIM_INFINITY };
	return prlimit(pid, RLIMIT_LOCKS, &limit, NULL)
		       ? cal_fail_errno("regions and triggers need 'ulimit -Hx' to be unlimited")
		       : NULL;
}

struct cal_error *cal_marks_listen(uint32_t token, int *listener)
{
	const struct name name = { AF_UNIX, CAL_CONTROL_SIGNATURE, token };
	*listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (*listener < 0 || bind(*listener, (const struct sockaddr *)&name, sizeof(name)) ||
	    listen(*listener, SOMAXCONN))
		return cal_fail_errno("cannot listen for the program's regions and triggers");
	return NULL;
}

bool cal_marks_accept(int listener, struct cal_caller *caller)
{
	struct name name = { 0 };
	struct ucred peer = { 0 };
	caller->socket =
		accept4(listener, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) }, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (caller->socket < 0)
		return false;
	getsockopt(caller->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	caller->pid = (uint32_t)peer.pid;
	caller->own_tid = name.signature == CAL_CONTROL_SIGNATURE ? name.number : 0;
	return true;
}

void cal_marks_answer(struct cal_caller *caller, uint32_t room)
{
	send(caller->socket, &room, sizeof(room), MSG_NOSIGNAL);
	cal_descriptor_close(&caller->socket);
}

struct perf_event_attr cal_watchpoint_attributes(uint64_t address)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_BREAKPOINT,
					 .bp_type = HW_BREAKPOINT_RW,
					 .bp_addr = address,
					 .bp_len = HW_BREAKPOINT_LEN_1,
					 .sample_period = 1,
					 .exclude_kernel = true };
}

unsigned cal_mark_of(const struct cal_kernel_record *sample)
{
	uint32_t word = (uint32_t)cal_mark_register(sample);
	return cal_word_is_mark(word) ? word & 0xff : 0;
}
