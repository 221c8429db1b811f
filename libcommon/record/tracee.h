// One thread under ptrace: its registers, its stack, and what an interruption does to its system calls.
#pragma once

#include <sys/user.h>

#include "cal/translator.h"
#include "chunk.h"

enum {
	CAL_NO_CALL = -1,
	CAL_NARROW_CALL = -2 // any of a 32-bit program
};

// A system call that a thread is blocked in.
struct cal_blocked_call {
	int64_t number;
	uint64_t arguments[6];
	uint64_t stack_pointer;
	uint64_t program_counter;
};

// What the poller keeps.
struct cal_watch {
	int statistics; // descriptors under /proc, or -1
	int call_file;
	uint64_t looked_ns;
	uint64_t cpu_ns;
	uint64_t delay_ns;
	uint64_t turns; // on a CPU

	// Time that has passed, and that the next stack of its kind stands for.
	struct cal_wall_times owed_running;
	uint64_t blocked_looks;
	int64_t owed_blocked_ns; // negative when time has turned out to be runnable
	uint64_t paid_ns;
	uint64_t in_calls_ns; // that stops in system calls have stood for
	uint64_t kernel_ns;   // as last read
	bool has_run;	      // it has a stack of that kind

	bool is_fresh; // it was there before us, and has not been looked at
	bool is_blocked;
	bool was_woken;		   // by us, for its registers
	uint64_t blocked_since_ns; // at the latest; 0 if it already was when we came
	uint64_t switches;	   // voluntary ones until then, if the call has a timeout
	struct cal_blocked_call call;
	uint64_t thread_data; // its address, as last seen
};

struct cal_tracee {
	pid_t pid;
	pid_t tid;
	bool is_interrupted; // and has not stopped yet
	bool has_stopped;    // ever
	bool is_suspended;   // by job control
	bool has_ended;
	bool maps_code;		 // in the system call that it is in
	bool is_in_call;	 // by its last stop
	bool awaits_call;	 // it will stop at the start of its next one
	bool is_call_disturbed;	 // an interruption came as it started this one
	uint64_t main_stack_top; // 0 until needed
	uint64_t named_ns;
	enum cal_custody custody;

	uint64_t call_start_ns;	   // 0 unless it has stopped at the start of the call that it is in
	uint64_t guarded_until_ns; // it stops at calls, since ignored signals are interrupting them

	// A call that we have restarted, and with it its timeout: when that was to end; or 0.
	uint64_t deadline_ns;
	// A transfer that we have cut short and are completing: the registers at its first return, with the total so
	// far.
	bool is_completing;
	struct user_regs_struct cut_short;
	bool has_false_sigpipe; // on its way, from that

	struct cal_watch watch;
};

static inline struct cal_kernel_record cal_tracee_record(const struct cal_tracee *tracee, uint32_t type)
{
	return (struct cal_kernel_record){ .type = type,
					   .time_ns = cal_monotonic_ns(),
					   .misc = PERF_RECORD_MISC_USER,
					   .pid = (uint32_t)tracee->pid,
					   .tid = (uint32_t)tracee->tid };
}

// Returns how many bytes could be read.
size_t cal_tracee_read(const struct cal_tracee *tracee, uint64_t address, void *data, size_t size);

// Gives a sample the registers, and up to `limit` bytes of the stack. They lie in `storage`. Without `has_all`, only
// the stack pointer and the program counter are known.
void cal_tracee_capture(struct cal_tracee *tracee, const struct user_regs_struct *registers, bool has_all, size_t limit,
			struct cal_buffer *storage, struct cal_kernel_record *sample);

// The word on top of the stack, if the code before that address looks like a call; or 0.
uint64_t cal_tracee_return_address(const struct cal_tracee *tracee, const struct user_regs_struct *registers);

// False if the registers of a stopped thread show no call that the stop has interrupted.
bool cal_interrupted_call(const struct user_regs_struct *registers, struct cal_blocked_call *call);
// 0 if it has none, or one that the kernel keeps over a restart.
uint64_t cal_call_timeout_ns(const struct cal_tracee *tracee, const struct cal_blocked_call *call);
// Whether stopping a thread in this call could change what the call does.
bool cal_call_must_not_stop(const struct cal_tracee *tracee, const struct cal_blocked_call *call, bool is_age_known);
// Whether it is a wait that fails with EINTR after any signal, handled or not.
bool cal_call_is_fragile(const struct cal_blocked_call *call);

// At a stop that the thread would not have had untraced: undoes what that has done to its system call. Returns whether
// the call will restart, for which the thread has to pass through the kernel's delivery of signals.
bool cal_tracee_undo_interruption(struct cal_tracee *tracee, struct user_regs_struct *registers);
// At one that would have ended the call anyway: keeps later stops from undoing that.
void cal_tracee_keep_result(struct cal_tracee *tracee);
// Whether undoing has left work for the stops at the call's start and end.
static inline bool cal_tracee_is_mending(const struct cal_tracee *tracee)
{
	return tracee->deadline_ns || tracee->is_completing;
}
// Does it, at the call's end. With `gives_up` it may be any stop, and the call returns what it has done so far.
void cal_tracee_mend(struct cal_tracee *tracee, struct user_regs_struct *registers, bool gives_up);
