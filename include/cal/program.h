// Starts the program to be measured, as the shell would have, and stays with it: the same process group, signal
// settings and descriptors. Signals sent to us alone are passed on. One program at a time, from the main thread.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "cal/error.h"

struct cal_program;

// From now on, the signals that would end this process are kept for the program.
CAL_CHECKED struct cal_error *cal_program_prepare(struct cal_program **out);
void cal_program_free(struct cal_program *program);
CAL_DEFINE_AUTO(cal_program)

// Makes the program's process, which waits. `output` becomes its standard output, unless it is -1.
// `tracer`, unless it is 0, may trace it.
CAL_CHECKED struct cal_error *cal_program_create(struct cal_program *program, const char *const *argv, int output,
						 pid_t tracer, pid_t *pid);
// Lets it go on, and returns once it has executed the program.
CAL_CHECKED struct cal_error *cal_program_start(struct cal_program *program);

struct cal_program_end {
	int wait_status;
	struct rusage usage;
};

// Waits for the program's end, which sets *end and returns true, or for `descriptor`, unless that is -1.
bool cal_program_wait(struct cal_program *program, int descriptor, struct cal_program_end *end);

// After the end, waits for `descriptor`. False if that takes over a second and a signal then asks us to stop.
bool cal_program_outwait(struct cal_program *program, int descriptor);

// With no program: waits for `descriptor`. False if a signal asks us to stop first.
bool cal_program_idle(struct cal_program *program, int descriptor);

// Whether a signal has asked us to stop.
bool cal_program_was_interrupted(struct cal_program *program);

// Whether the file, or with no slash the program of that name, gains privileges that it would not get while we trace
// it.
bool cal_program_is_privileged(const char *name);

// What a shell would report.
int cal_program_status(int wait_status);
