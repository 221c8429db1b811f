#include "tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/proc.h"
#include "cal/tracing.h"
#include "registers.h"

enum {
	UNKNOWN_STACK_SIZE = 64 << 10,
	MAX_STACK_SIZE = 1 << 30,
	PAGE_BYTES = 4096,
	MAX_GUARD_SIZE = 1 << 20,
	MAX_TRANSFER = 0x7ffff000,
	MAX_TIMEOUT_S = INT_MAX
};

enum {
	DIRECT_CALL = 0xe8,
	DIRECT_CALL_SIZE = 5,
	INDIRECT_GROUP = 0xff,
	INDIRECT_CALL = 2, // within that group
	LONGEST_CALL_SIZE = 7
};

enum {
	NARROW_CLOSE = 6,
	NARROW_EPOLL_WAIT = 256,
	NARROW_EPOLL_PWAIT = 319
};

// io_uring_enter's flags up to IORING_ENTER_EXT_ARG_REG that bear on its timeout, and those of a relative one.
enum {
	RING_TIMEOUT_FLAGS = 0x68,
	RING_RELATIVE_TIMEOUT = 0x08
};

size_t cal_tracee_read(const struct cal_tracee *tracee, uint64_t address, void *data, size_t size)
{
	struct iovec theirs = { (void *)address, size }; // NOLINT(performance-no-int-to-ptr)
	ssize_t count = process_vm_readv(tracee->tid, &(struct iovec){ data, size }, 1, &theirs, 1, 0);
	return (size_t)CAL_MAX(count, 0);
}

// The C library keeps a thread's own data just above its stack. Other stacks, such as a coroutine's, have no known top.
static size_t stack_size(struct cal_tracee *tracee, const struct user_regs_struct *registers)
{
	tracee->main_stack_top = tracee->main_stack_top ?: cal_proc_random_bytes(tracee->tid);
	uint64_t size = CAL_MIN(tracee->main_stack_top - registers->rsp,
				tracee->tid == tracee->pid ? UINT64_MAX : registers->fs_base - registers->rsp);
	return size < MAX_STACK_SIZE ? size : UNKNOWN_STACK_SIZE;
}

// The pointer of a stack that has overflowed lies below its memory. Zeros stand for the gap.
static size_t read_stack(const struct cal_tracee *tracee, uint64_t address, uint8_t *stack, size_t size)
{
	for (size_t gap = 0; gap < CAL_MIN(size, MAX_GUARD_SIZE); gap += PAGE_BYTES - (address + gap) % PAGE_BYTES) {
		size_t count = cal_tracee_read(tracee, address + gap, stack + gap, size - gap);
		if (count) {
			memset(stack, 0, gap);
			return gap + count;
		}
	}
	return 0;
}

void cal_tracee_capture(struct cal_tracee *tracee, const struct user_regs_struct *registers, bool has_all, size_t limit,
			struct cal_buffer *storage, struct cal_kernel_record *sample)
{
	storage->count = 0;
	sample->sample.ip = registers->rip;
	sample->sample.register_abi =
		has_all && registers->cs != CAL_CODE_SEGMENT_64 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
	sample->sample.register_mask = cal_registers_pack(registers, has_all, storage);
	sample->sample.is_past = (int64_t)registers->orig_rax >= 0 && (!has_all || registers->rcx == registers->rip);
	size_t size = limit ? CAL_MIN(limit, stack_size(tracee, registers)) : 0;
	cal_array_reserve(storage, storage->count + size);
	sample->pieces[CAL_PIECE_REGISTERS] = cal_buffer_bytes(storage);
	uint8_t *stack = storage->items + storage->count;
	sample->pieces[CAL_PIECE_STACK] = (struct cal_bytes){ stack, read_stack(tracee, registers->rsp, stack, size) };
}

uint64_t cal_tracee_return_address(const struct cal_tracee *tracee, const struct user_regs_struct *registers)
{
	uint64_t address = 0;
	uint8_t code[LONGEST_CALL_SIZE] = { 0 };
	cal_tracee_read(tracee, registers->rsp, &address, sizeof(address));
	cal_tracee_read(tracee, address - sizeof(code), code, sizeof(code));
	bool is_call = code[sizeof(code) - DIRECT_CALL_SIZE] == DIRECT_CALL;
	for (size_t i = 0; i + 1 < sizeof(code); i++)
		is_call |= code[i] == INDIRECT_GROUP && (code[i + 1] >> 3 & 7) == INDIRECT_CALL;
	return is_call ? address : 0;
}

static struct cal_blocked_call call_of(const struct user_regs_struct *registers)
{
	struct cal_blocked_call call = { (int64_t)registers->orig_rax,
					 { registers->rdi, registers->rsi, registers->rdx, registers->r10,
					   registers->r8, registers->r9 },
					 registers->rsp,
					 registers->rip };
	if (registers->cs == CAL_CODE_SEGMENT_64 || call.number < 0)
		return call;
	bool polls = call.number == NARROW_EPOLL_WAIT || call.number == NARROW_EPOLL_PWAIT;
	call.number = polls ? SYS_epoll_wait : call.number == NARROW_CLOSE ? SYS_close : CAL_NARROW_CALL;
	call.arguments[3] = registers->rsi;
	return call;
}

bool cal_interrupted_call(const struct user_regs_struct *registers, struct cal_blocked_call *call)
{
	int64_t cause = -(int64_t)registers->rax;
	*call = call_of(registers);
	return (int64_t)registers->orig_rax >= 0 &&
	       (cause == EINTR || (cause >= CAL_FIRST_RESTART && cause <= CAL_LAST_RESTART));
}

static char *descriptor_path(const struct cal_tracee *tracee, const struct cal_blocked_call *call)
{
	return cal_format("/proc/%d/fd/%d", tracee->tid, (int)call->arguments[0]);
}

// Of the file that is the call's first argument.
static mode_t file_mode(const struct cal_tracee *tracee, const struct cal_blocked_call *call)
{
	CAL_AUTO_FREE char *path = descriptor_path(tracee, call);
	struct statx status; // a remote file system is not asked, as its server may be the one that is stopped
	return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) ? 0 : status.stx_mode;
}

// Whether it blocks for a transfer in parts, and has no messages to keep apart.
static bool is_stream(const struct cal_tracee *tracee, const struct cal_blocked_call *call)
{
	mode_t mode = file_mode(tracee, call);
	if (!S_ISSOCK(mode))
		return S_ISFIFO(mode) || S_ISCHR(mode);
	CAL_AUTO_FREE char *path = descriptor_path(tracee, call);
	char protocol[32] = "";
	getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
	return strstr(protocol, "TCP") || !strcmp(protocol, "UNIX-STREAM");
}

static uint64_t socket_timeout_ns(const struct cal_tracee *tracee, const struct cal_blocked_call *call, int option)
{
	if (!S_ISSOCK(file_mode(tracee, call)))
		return 0;
	CAL_AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, tracee->pid, 0);
	CAL_AUTO_CLOSE int copy = (int)syscall(SYS_pidfd_getfd, process, (int)call->arguments[0], 0);
	struct timeval time = { 0 };
	getsockopt(copy, SOL_SOCKET, option, &time, &(socklen_t){ sizeof(time) });
	return (uint64_t)CAL_MIN(time.tv_sec, MAX_TIMEOUT_S) * CAL_NS_PER_S + (uint64_t)time.tv_usec * CAL_NS_PER_US;
}

static uint64_t read_timeout_ns(const struct cal_tracee *tracee, uint64_t address)
{
	struct timespec time = { 0 };
	cal_tracee_read(tracee, address, &time, sizeof(time));
	time.tv_sec = CAL_MIN(time.tv_sec, MAX_TIMEOUT_S);
	return cal_timespec_ns(time);
}

uint64_t cal_call_timeout_ns(const struct cal_tracee *tracee, const struct cal_blocked_call *call)
{
	uint64_t ring_arguments[3] = { 0 };
	// clang-format off
	switch (call->number) {
	case SYS_epoll_wait: case SYS_epoll_pwait:
		return (uint64_t)CAL_MAX((int)call->arguments[3], 0) * CAL_NS_PER_MS;
	case SYS_rt_sigtimedwait:
		return read_timeout_ns(tracee, call->arguments[2]);
	case SYS_semtimedop: case SYS_epoll_pwait2:
		return read_timeout_ns(tracee, call->arguments[3]);
	case SYS_io_getevents: case SYS_io_pgetevents:
		return read_timeout_ns(tracee, call->arguments[4]);
	case SYS_io_uring_enter:
		if ((call->arguments[3] & RING_TIMEOUT_FLAGS) == RING_RELATIVE_TIMEOUT)
			cal_tracee_read(tracee, call->arguments[4], ring_arguments, sizeof(ring_arguments));
		return read_timeout_ns(tracee, ring_arguments[2]);
	case SYS_read: case SYS_readv: case SYS_recvfrom: case SYS_recvmsg: case SYS_accept: case SYS_accept4:
		return socket_timeout_ns(tracee, call, SO_RCVTIMEO);
	case SYS_write: case SYS_writev: case SYS_sendto: case SYS_sendmsg:
		return socket_timeout_ns(tracee, call, SO_SNDTIMEO);
	default:
		return 0;
	}
	// clang-format on
}

static bool is_epoll(const struct cal_blocked_call *call)
{
	return call->number == SYS_epoll_wait || call->number == SYS_epoll_pwait || call->number == SYS_epoll_pwait2;
}

static int64_t late_result(const struct cal_blocked_call *call)
{
	if (is_epoll(call) || call->number == SYS_io_getevents || call->number == SYS_io_pgetevents)
		return 0;
	return call->number == SYS_io_uring_enter ? -ETIME : -EAGAIN;
}

bool cal_call_is_fragile(const struct cal_blocked_call *call)
{
	return is_epoll(call) || call->number == SYS_rt_sigtimedwait || call->number == SYS_semop ||
	       call->number == SYS_semtimedop || call->number == SYS_io_getevents || call->number == SYS_io_uring_enter;
}

static bool has_message(const struct cal_blocked_call *call)
{
	return call->number == SYS_sendmsg || call->number == SYS_recvmsg;
}

static bool is_receipt(const struct cal_blocked_call *call)
{
	return call->number == SYS_recvfrom || call->number == SYS_recvmsg;
}

static bool is_write(const struct cal_blocked_call *call)
{
	return call->number == SYS_write || call->number == SYS_writev;
}

static uint32_t transfer_flags(const struct cal_blocked_call *call)
{
	return is_write(call) ? 0 : (uint32_t)call->arguments[has_message(call) ? 2 : 3];
}

// It returns early, when interrupted, with the part that it has transferred.
static bool is_transfer(const struct cal_blocked_call *call)
{
	return is_write(call) || call->number == SYS_sendto || call->number == SYS_sendmsg ||
	       (is_receipt(call) && transfer_flags(call) & MSG_WAITALL);
}

bool cal_call_must_not_stop(const struct cal_tracee *tracee, const struct cal_blocked_call *call, bool is_age_known)
{
	// clang-format off
	switch (call->number) {
	case SYS_pwritev2: case SYS_sendmmsg: case SYS_recvmmsg: case SYS_sendfile: case SYS_splice:
	case SYS_io_uring_enter: case SYS_io_getevents: case SYS_io_pgetevents: case SYS_connect: case SYS_close:
	case SYS_vfork: case SYS_clone: case SYS_clone3: case CAL_NO_CALL: case CAL_NARROW_CALL:
		return true;
	default:
		return is_transfer(call) || (!is_age_known && cal_call_timeout_ns(tracee, call));
	}
	// clang-format on
}

// At the latest. The call that a look has seen is this one if the thread has since blocked only for this stop.
static uint64_t call_start_ns(const struct cal_tracee *tracee)
{
	const struct cal_watch *watch = &tracee->watch;
	if (tracee->call_start_ns)
		return tracee->call_start_ns;
	bool is_seen = watch->is_blocked && watch->blocked_since_ns &&
		       cal_proc_status(tracee->tid, "voluntary_ctxt_switches") == watch->switches + 1;
	return is_seen ? watch->blocked_since_ns : cal_monotonic_ns();
}

// A restart begins the timeout again, so the tracer interrupts the call when the first would have ended.
static bool is_late(struct cal_tracee *tracee, const struct cal_blocked_call *call)
{
	uint64_t timeout_ns = tracee->deadline_ns ? 0 : cal_call_timeout_ns(tracee, call);
	if (timeout_ns)
		tracee->deadline_ns = call_start_ns(tracee) + timeout_ns;
	return tracee->deadline_ns && cal_monotonic_ns() >= tracee->deadline_ns;
}

// What is left of the buffer that a transfer has come to; nothing if it is done, or cannot be taken up again.
static struct iovec next_part(const struct cal_tracee *tracee, const struct cal_blocked_call *call, uint64_t done)
{
	struct iovec parts[IOV_MAX];
	parts[0] =
		(struct iovec){ (void *)call->arguments[1], call->arguments[2] }; // NOLINT(performance-no-int-to-ptr)
	struct msghdr message = { .msg_iov = parts[0].iov_base, .msg_iovlen = parts[0].iov_len };
	if (has_message(call) &&
	    (cal_tracee_read(tracee, call->arguments[1], &message, sizeof(message)) < sizeof(message) ||
	     (is_receipt(call) && message.msg_control)))
		return (struct iovec){ 0 };
	size_t size = sizeof(*parts);
	if (has_message(call) || call->number == SYS_writev)
		size = cal_tracee_read(tracee, (uintptr_t)message.msg_iov, parts,
				       CAL_MIN(message.msg_iovlen, IOV_MAX) * size);
	uint64_t room = MAX_TRANSFER - done;
	for (const struct iovec *part = parts; part < parts + size / sizeof(*parts); done -= part++->iov_len)
		if (done < part->iov_len)
			return (struct iovec){ (char *)part->iov_base + done, CAL_MIN(part->iov_len - done, room) };
	return (struct iovec){ 0 };
}

// Each remaining buffer gets a call of its own, from the same instruction. Returns whether there is one.
static bool continue_transfer(struct cal_tracee *tracee, struct user_regs_struct *registers)
{
	struct cal_blocked_call call = call_of(&tracee->cut_short);
	struct iovec part = next_part(tracee, &call, tracee->cut_short.rax);
	if (!part.iov_len)
		return false;
	*registers = tracee->cut_short;
	registers->rip -= CAL_SYSCALL_SIZE;
	registers->orig_rax = (uint64_t)CAL_NO_CALL;
	registers->rax = is_write(&call) ? SYS_write : is_receipt(&call) ? SYS_recvfrom : SYS_sendto;
	registers->rsi = (uintptr_t)part.iov_base;
	registers->rdx = part.iov_len;
	registers->r10 = is_receipt(&call) ? MSG_WAITALL : transfer_flags(&call) | MSG_NOSIGNAL;
	registers->r8 = registers->r9 = 0;
	return true;
}

// If the transfer has stopped short by itself, the next part fails at once.
static void complete_transfer(struct cal_tracee *tracee, struct user_regs_struct *registers)
{
	struct cal_blocked_call call = call_of(registers);
	if (transfer_flags(&call) & ~(uint32_t)(MSG_WAITALL | MSG_NOSIGNAL | MSG_MORE | MSG_CMSG_CLOEXEC) ||
	    !next_part(tracee, &call, registers->rax).iov_len || !is_stream(tracee, &call))
		return;
	tracee->cut_short = *registers;
	tracee->is_completing = !is_late(tracee, &call) && continue_transfer(tracee, registers);
	if (tracee->is_completing)
		ptrace(PTRACE_SETREGS, tracee->tid, NULL, registers);
	else
		tracee->deadline_ns = 0;
}

bool cal_tracee_undo_interruption(struct cal_tracee *tracee, struct user_regs_struct *registers)
{
	struct cal_blocked_call call = call_of(registers);
	int64_t result = (int64_t)registers->rax;
	if (tracee->is_completing || (int64_t)registers->orig_rax < 0 || call.number == SYS_close)
		return false;
	if (result > 0 && is_transfer(&call))
		complete_transfer(tracee, registers);
	if (result != -EINTR && (result != -CAL_RESTART_UNLESS_HANDLED || call.number != SYS_io_pgetevents))
		return false;
	bool restarts = !is_late(tracee, &call);
	tracee->deadline_ns = restarts ? tracee->deadline_ns : 0;
	registers->rax = (uint64_t)(restarts ? -CAL_RESTART_UNLESS_HANDLED : late_result(&call));
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, registers);
	return restarts;
}

void cal_tracee_keep_result(struct cal_tracee *tracee)
{
	struct user_regs_struct registers;
	if (ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		return;
	struct cal_blocked_call call = call_of(&registers);
	if ((int64_t)registers.rax == -CAL_RESTART_UNLESS_HANDLED && cal_call_is_fragile(&call))
		registers.rax = (uint64_t)-EINTR;
	if ((int64_t)registers.rax != -EINTR && ((int64_t)registers.rax <= 0 || !is_transfer(&call)))
		return;
	registers.orig_rax = (uint64_t)CAL_NO_CALL;
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, &registers);
}

// The kernel starts a call that has been interrupted again by itself, unless a stop comes at which we give up.
void cal_tracee_mend(struct cal_tracee *tracee, struct user_regs_struct *registers, bool gives_up)
{
	struct cal_blocked_call call;
	bool is_interrupted = cal_interrupted_call(registers, &call);
	int64_t result = (int64_t)registers->orig_rax >= 0 ? (int64_t)registers->rax : 0;
	if (!gives_up && is_interrupted && (!tracee->is_completing || result != -EINTR))
		return;
	if (tracee->is_completing) {
		tracee->cut_short.rax += (uint64_t)CAL_MAX(result, 0);
		tracee->has_false_sigpipe = result == -EPIPE && is_write(&call) && S_ISSOCK(file_mode(tracee, &call));
		tracee->is_completing = !gives_up && (result > 0 || is_interrupted) && !is_late(tracee, &call) &&
					continue_transfer(tracee, registers);
		if (!tracee->is_completing)
			*registers = tracee->cut_short;
		if (!gives_up) // so that no later stop takes it up again
			registers->orig_rax = (uint64_t)CAL_NO_CALL;
		ptrace(PTRACE_SETREGS, tracee->tid, NULL, registers);
	}
	tracee->deadline_ns = tracee->is_completing ? tracee->deadline_ns : 0;
}
