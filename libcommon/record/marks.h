// The recorder's side of caliper_control.h; formats/control.md is the specification.
#pragma once

#include <sys/types.h>

#include "cal/error.h"
#include "cal/tracing.h"
#include "kernel_record.h"

// Tells a process, and all that it will start, whom to announce their threads to.
CAL_CHECKED struct cal_error *cal_marks_arm(pid_t pid, uint32_t token);
CAL_CHECKED struct cal_error *cal_marks_listen(uint32_t token, int *listener);

// A thread that waits to be watched.
struct cal_caller {
	int socket;
	uint32_t pid;
	uint32_t own_tid; // as its namespace has it
};

// False if there is none.
bool cal_marks_accept(int listener, struct cal_caller *caller);
// Lets it go on, for so many marks.
void cal_marks_answer(struct cal_caller *caller, uint32_t room);

struct perf_event_attr cal_watchpoint_attributes(uint64_t address);
// Of a watchpoint's sample; 0 if something else has read the byte.
unsigned cal_mark_of(const struct cal_kernel_record *sample);
