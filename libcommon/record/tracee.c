#include "tracee.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "cal/proc.h"
#include "registers.h"

// The kernel's own results, for a call that it will start again.
enum {
	FIRST_RESTART = 512,
	RESTART_UNLESS_HANDLED = 514,
	LAST_RESTART = 516
};

enum {
	CODE_SEGMENT_64 = 0x33,
	UNKNOWN_STACK_SIZE = 64 << 10,
	MAX_STACK_SIZE = 1 << 30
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

void cal_tracee_capture(struct cal_tracee *tracee, const struct user_regs_struct *registers, bool has_all, size_t limit,
			struct cal_buffer *storage, struct cal_kernel_record *sample)
{
	storage->count = 0;
	sample->sample.ip = registers->rip;
	sample->sample.register_abi =
		has_all && registers->cs != CODE_SEGMENT_64 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
	sample->sample.register_mask = cal_registers_pack(registers, has_all, storage);
	sample->sample.is_past = (int64_t)registers->orig_rax >= 0 && (!has_all || registers->rcx == registers->rip);
	size_t size = limit ? CAL_MIN(limit, stack_size(tracee, registers)) : 0;
	cal_array_reserve(storage, storage->count + size);
	sample->pieces[CAL_PIECE_REGISTERS] = cal_buffer_bytes(storage);
	uint8_t *stack = storage->items + storage->count;
	sample->pieces[CAL_PIECE_STACK] =
		(struct cal_bytes){ stack, size ? cal_tracee_read(tracee, registers->rsp, stack, size) : 0 };
}

static struct cal_blocked_call call_of(const struct user_regs_struct *registers)
{
	return (struct cal_blocked_call){ registers->cs == CODE_SEGMENT_64 ? (int64_t)registers->orig_rax : -1,
					  { registers->rdi, registers->rsi, registers->rdx, registers->r10,
					    registers->r8, registers->r9 },
					  registers->rsp,
					  registers->rip };
}

bool cal_interrupted_call(const struct user_regs_struct *registers, struct cal_blocked_call *call)
{
	int64_t cause = -(int64_t)registers->rax;
	*call = call_of(registers);
	return (int64_t)registers->orig_rax >= 0 &&
	       (cause == EINTR || (cause >= FIRST_RESTART && cause <= LAST_RESTART));
}

static bool has_timeout_in_ms(const struct cal_blocked_call *call)
{
	return (call->number == SYS_epoll_wait || call->number == SYS_epoll_pwait) && (int)call->arguments[3] > 0;
}

// It returns early, when interrupted, with the part that it has transferred. Its buffer and size are its second and
// third arguments.
static bool is_plain_transfer(const struct cal_blocked_call *call)
{
	return call->number == SYS_write || call->number == SYS_sendto ||
	       (call->number == SYS_recvfrom && call->arguments[3] & MSG_WAITALL);
}

bool cal_call_must_not_stop(const struct cal_blocked_call *call, bool is_age_known)
{
	switch (call->number) {
	case SYS_writev:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_recvmmsg:
	case SYS_sendfile:
	case SYS_splice:
	case SYS_io_uring_enter:
	case SYS_io_getevents:
	case SYS_semtimedop:
	case SYS_epoll_pwait2:
	case SYS_connect:
	case SYS_close:
	case SYS_vfork:
	case SYS_clone:
	case SYS_clone3:
	case -1:
		return true;
	case SYS_recvmsg:
		return call->arguments[2] & MSG_WAITALL;
	case SYS_rt_sigtimedwait:
		return call->arguments[2];
	default:
		return is_plain_transfer(call) || (has_timeout_in_ms(call) && !is_age_known);
	}
}

// The call would start its timeout again, so it gets what is left.
static void shorten_timeout(struct cal_tracee *tracee, struct user_regs_struct *registers)
{
	uint64_t now_ns = cal_monotonic_ns();
	if (!tracee->deadline_ns) {
		const struct cal_watch *watch = &tracee->watch;
		bool is_known = watch->is_blocked && watch->blocked_since_ns &&
				watch->call.stack_pointer == registers->rsp &&
				watch->call.arguments[3] == registers->r10;
		tracee->deadline_ns =
			(is_known ? watch->blocked_since_ns : now_ns) + (uint32_t)registers->r10 * CAL_NS_PER_MS;
	}
	tracee->timeout_ms = tracee->is_shortened ? tracee->timeout_ms : registers->r10;
	tracee->is_shortened = true;
	registers->r10 =
		(tracee->deadline_ns - CAL_MIN(tracee->deadline_ns, now_ns) + CAL_NS_PER_MS - 1) / CAL_NS_PER_MS;
}

// The rest of the transfer is a call of its own, from the same instruction. If the first stopped short by itself, that
// fails at once, as the program's next would have.
static void complete_transfer(struct cal_tracee *tracee, struct user_regs_struct *registers)
{
	uint64_t done = registers->rax;
	if (!tracee->is_completing) {
		tracee->cut_short = *registers;
		tracee->cut_short.rax = 0;
	}
	tracee->is_completing = true;
	tracee->cut_short.rax += done;
	registers->rsi += done;
	registers->rdx -= done;
	registers->rax = (uint64_t)-RESTART_UNLESS_HANDLED;
}

void cal_tracee_undo_interruption(struct cal_tracee *tracee, struct user_regs_struct *registers)
{
	struct cal_blocked_call call = call_of(registers);
	if (call.number < 0 || call.number == SYS_close || call.number == SYS_rt_sigreturn)
		return;
	if ((int64_t)registers->rax == -EINTR) {
		registers->rax = (uint64_t)-RESTART_UNLESS_HANDLED;
		if (has_timeout_in_ms(&call))
			shorten_timeout(tracee, registers);
	} else if (is_plain_transfer(&call) && registers->rax && registers->rax < registers->rdx) {
		complete_transfer(tracee, registers);
	} else {
		return;
	}
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, registers);
}

// The kernel starts a call that has been interrupted again by itself, unless a stop comes at which we give up.
void cal_tracee_mend(struct cal_tracee *tracee, bool gives_up)
{
	struct user_regs_struct registers;
	struct cal_blocked_call call;
	if (ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		return;
	int64_t result = (int64_t)registers.orig_rax >= 0 ? (int64_t)registers.rax : 0;
	if (!gives_up && result != -EINTR && cal_interrupted_call(&registers, &call))
		return;
	if (tracee->is_completing) {
		tracee->cut_short.rax += (uint64_t)CAL_MAX(result, 0);
		registers = tracee->cut_short;
	} else {
		registers.r10 = tracee->timeout_ms;
	}
	tracee->is_completing = tracee->is_shortened = false;
	tracee->deadline_ns = result == -EINTR && !gives_up ? tracee->deadline_ns : 0;
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, &registers);
}
