#include "inject.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "assembler.h"
#include "cal/file.h"
#include "cal/tracing.h"

// If the thread is killed meanwhile, its tracer gets the news as usual.
static void run_to_call_stop(struct cal_injection *injection)
{
	siginfo_t stop = { 0 };
	while (!injection->has_ended && stop.si_status != CAL_CALL_STOP) {
		injection->has_ended =
			ptrace(PTRACE_SYSCALL, injection->tid, NULL, NULL) ||
			waitid(P_PID, (id_t)injection->tid, &stop, WEXITED | WSTOPPED | WNOWAIT | __WALL) ||
			stop.si_code != CLD_TRAPPED ||
			(stop.si_status != CAL_CALL_STOP && stop.si_status != SIGSTOP &&
			 stop.si_status >> 8 != PTRACE_EVENT_STOP);
		injection->was_stopped |= stop.si_status == SIGSTOP;
	}
	if (!injection->has_ended)
		waitpid(injection->tid, NULL, __WALL | WNOHANG);
}

static bool borrow_code(struct cal_injection *injection)
{
	static const char name[] = "cal-instr";
	uint8_t bytes[sizeof(injection->replaced_code)] = { 0 };
	CAL_SCOPED(cal_shapes) shapes = { 0 };
	injection->code_address &= -sizeof(bytes);
	struct cal_assembler code = { &shapes, injection->code_address, (uintptr_t)bytes - injection->code_address };
	CAL_EMIT(&code, SYSCALL);
	injection->name_address = code.address;
	cal_emit_bytes(&code, name, sizeof(name));
	return cal_read_at(injection->memory_file, injection->replaced_code, sizeof(bytes), injection->code_address) &&
	       pwrite(injection->memory_file, bytes, sizeof(bytes), (off_t)injection->code_address) == sizeof(bytes);
}

bool cal_injection_begin(struct cal_injection *injection, pid_t tid, int memory_file, bool is_in_call)
{
	*injection = (struct cal_injection){ .tid = tid, .memory_file = memory_file };
	if (is_in_call)
		run_to_call_stop(injection);
	injection->has_ended |= ptrace(PTRACE_GETREGS, tid, NULL, &injection->registers) != 0;
	if (injection->has_ended)
		return false;
	injection->code_address = injection->registers.rip;
	if (memory_file >= 0 && !borrow_code(injection))
		return false;
	ptrace(PTRACE_GETSIGMASK, tid, sizeof(injection->signal_mask), &injection->signal_mask);
	ptrace(PTRACE_SETSIGMASK, tid, sizeof(injection->signal_mask), &(uint64_t){ UINT64_MAX });
	return true;
}

int64_t cal_inject(struct cal_injection *injection, long number, const uint64_t arguments[static 6])
{
	struct user_regs_struct registers = injection->registers;
	registers.rip = injection->code_address;
	registers.orig_rax = UINT64_MAX;
	registers.rax = (uint64_t)number;
	registers.rdi = arguments[0];
	registers.rsi = arguments[1];
	registers.rdx = arguments[2];
	registers.r10 = arguments[3];
	registers.r8 = arguments[4];
	registers.r9 = arguments[5];
	injection->has_ended = injection->has_ended || ptrace(PTRACE_SETREGS, injection->tid, NULL, &registers);
	for (int stops = 0; stops < 2; stops++) // at the start of the call, and at its end
		run_to_call_stop(injection);
	return injection->has_ended || ptrace(PTRACE_GETREGS, injection->tid, NULL, &registers)
		       ? -ESRCH
		       : (int64_t)registers.rax;
}

void cal_injection_end(const struct cal_injection *injection)
{
	if (injection->memory_file >= 0)
		(void)!pwrite(injection->memory_file, injection->replaced_code, sizeof(injection->replaced_code),
			      (off_t)injection->code_address);
	ptrace(PTRACE_SETREGS, injection->tid, NULL, &injection->registers);
	ptrace(PTRACE_SETSIGMASK, injection->tid, sizeof(injection->signal_mask), &injection->signal_mask);
	if (injection->was_stopped) // the one signal that cannot be held back
		kill(injection->tid, SIGSTOP);
}
