// Has a stopped thread make system calls for us, and leaves it as it was.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "cal/base.h"

struct cal_injection {
	pid_t tid;
	uint64_t name_address; // of a text that says who we are

	int memory_file;
	struct user_regs_struct registers;
	uint64_t signal_mask;
	uint64_t code_address;
	uint8_t replaced_code[32];
	bool has_ended;
	bool was_stopped;
};

// With `memory_file`, the thread is alone in its process, and borrows some of its code; with -1, the caller sets
// `code_address` to a system call instruction. `is_in_call` says that it has stopped within one.
bool cal_injection_begin(struct cal_injection *injection, pid_t tid, int memory_file, bool is_in_call);
// Returns what the kernel does: a result, or a negative error.
int64_t cal_inject(struct cal_injection *injection, long number, const uint64_t arguments[static 6]);
void cal_injection_end(const struct cal_injection *injection);
