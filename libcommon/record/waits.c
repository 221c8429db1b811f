#include "waits.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cal/proc.h"

enum {
	LOWEST_ADDRESS = 1 << 16,
	CONTENDED = 2 // a mutex of glibc's that has waiters
};

const char *cal_system_call_name(int64_t number)
{
	static const char *const names[] = {
#include "system_calls.inc"
	};
	return (uint64_t)number < CAL_COUNT(names) ? names[number] : NULL;
}

int64_t cal_restarted_call(const struct cal_blocked_call *call)
{
	uint64_t second = call->arguments[1];
	if (second == FUTEX_WAIT_PRIVATE || (((int)second & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
					     (uint32_t)call->arguments[5] == FUTEX_BITSET_MATCH_ANY))
		return SYS_futex;
	return call->arguments[0] >= LOWEST_ADDRESS && second && second < LOWEST_ADDRESS ? SYS_poll : SYS_nanosleep;
}

static void put(struct cal_buffer *texts, const char *text)
{
	cal_buffer_append(texts, text, strlen(text) + 1);
}

// Appends "NAME (TID)", if that is another thread of the process. The program knows it by its own namespace's id.
static bool put_sibling(const struct cal_tracee *tracee, const struct cal_map *tracees, uint32_t tid,
			struct cal_buffer *texts)
{
	const struct cal_tracee *sibling = cal_map_get_pointer(tracees, tid);
	CAL_AUTO_ARRAY struct cal_buffer name = { 0 };
	if (!sibling || sibling == tracee || sibling->pid != tracee->pid || cal_proc_own_tid(sibling->tid) != tid ||
	    !cal_proc_read(sibling->tid, "comm", &name) || !name.count)
		return false;
	cal_buffer_printf(texts, "%.*s (%u)", (int)name.count - 1, name.items, tid);
	return true;
}

// glibc joins a thread by waiting on its id, and keeps a mutex's owner in its third word.
static uint64_t describe_futex(const struct cal_tracee *tracee, const struct cal_blocked_call *call,
			       const struct cal_map *tracees, struct cal_buffer *texts)
{
	uint64_t address = call->arguments[0];
	int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
	uint32_t expected = (uint32_t)call->arguments[2];
	put(texts, "thread");
	if (!(call->arguments[1] & FUTEX_PRIVATE_FLAG) && operation == FUTEX_WAIT_BITSET &&
	    put_sibling(tracee, tracees, expected, texts))
		return 0;
	texts->count = 0;
	put(texts, "lock");
	cal_buffer_printf(texts, "0x%lx", address);
	put(texts, "");
	uint32_t words[3] = { 0 };
	cal_tracee_read(tracee, address, words, sizeof(words));
	if (operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2)
		put_sibling(tracee, tracees, words[0] & FUTEX_TID_MASK, texts);
	else if (expected == CONTENDED && words[0] == CONTENDED)
		put_sibling(tracee, tracees, words[2], texts);
	return address;
}

static void describe_descriptor(const struct cal_tracee *tracee, uint64_t descriptor, struct cal_buffer *texts)
{
	CAL_AUTO_FREE char *name = cal_format("fd/%d", (int)descriptor);
	CAL_AUTO_FREE char *target = cal_proc_link(tracee->tid, name);
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/%s", tracee->tid, name);
	struct stat status = { 0 };
	stat(path, &status);
	put(texts, S_ISFIFO(status.st_mode) ? "pipe" : S_ISSOCK(status.st_mode) ? "socket" : "file");
	cal_buffer_append_text(texts, target);
}

static void describe_poll(const struct cal_tracee *tracee, const struct cal_blocked_call *call,
			  struct cal_buffer *texts)
{
	struct pollfd only;
	if (call->arguments[1] == 1 && cal_tracee_read(tracee, call->arguments[0], &only, sizeof(only)) == sizeof(only))
		describe_descriptor(tracee, (uint64_t)only.fd, texts);
	else
		put(texts, call->arguments[1] ? "poll" : "sleep");
}

static uint64_t describe(const struct cal_tracee *tracee, const struct cal_blocked_call *call,
			 const struct cal_map *tracees, struct cal_buffer *texts)
{
	if (tracee->is_suspended) {
		put(texts, "stopped");
		return 0;
	}
	// clang-format off
	switch (call->number) {
	case SYS_futex:
		return describe_futex(tracee, call, tracees, texts);
	case SYS_read: case SYS_readv: case SYS_pread64: case SYS_preadv: case SYS_preadv2: case SYS_getdents64:
	case SYS_write: case SYS_writev: case SYS_pwrite64: case SYS_pwritev: case SYS_pwritev2:
	case SYS_recvfrom: case SYS_recvmsg: case SYS_recvmmsg: case SYS_sendto: case SYS_sendmsg: case SYS_sendmmsg:
	case SYS_accept: case SYS_accept4: case SYS_connect: case SYS_sendfile: case SYS_splice:
	case SYS_fsync: case SYS_fdatasync: case SYS_flock: case SYS_fcntl: case SYS_ioctl:
		describe_descriptor(tracee, call->arguments[0], texts);
		break;
	case SYS_poll: case SYS_ppoll:
		describe_poll(tracee, call, texts);
		break;
	case SYS_select: case SYS_pselect6:
		put(texts, (int)call->arguments[0] ? "poll" : "sleep");
		break;
	case SYS_epoll_wait: case SYS_epoll_pwait: case SYS_epoll_pwait2: case SYS_io_uring_enter:
		put(texts, "poll");
		break;
	case SYS_nanosleep: case SYS_clock_nanosleep:
		put(texts, "sleep");
		break;
	case SYS_wait4: case SYS_waitid: case SYS_vfork: case SYS_clone: case SYS_clone3:
		put(texts, "child");
		break;
	case SYS_pause: case SYS_rt_sigsuspend: case SYS_rt_sigtimedwait:
		put(texts, "signal");
		break;
	case CAL_NARROW_CALL:
		put(texts, "other");
		cal_buffer_append_text(texts, "32-bit system call");
		break;
	default:
		put(texts, "other");
		cal_buffer_append_text(texts, call->number < 0 ? "page fault or stop" : cal_system_call_name(call->number) ?: "");
	}
	// clang-format on
	return 0;
}

uint64_t cal_wait_describe(const struct cal_tracee *tracee, const struct cal_blocked_call *call,
			   const struct cal_map *tracees, struct cal_buffer *texts)
{
	uint64_t lock = describe(tracee, call, tracees, texts);
	put(texts, "");
	return lock;
}
