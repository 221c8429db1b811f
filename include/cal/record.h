// Runs a program and samples it into a stream.
#pragma once

#include "cal/events.h"
#include "cal/stream.h"

struct cal_record_settings {
	struct cal_measurement measurement; // as requested
	const char *output;
	const char *program_output;
	uint64_t duration_ns;	       // 0 for the program's whole life
	uint64_t run_count;	       // 0 for one
	const struct cal_stage *stage; // or NULL
};

// Sets *status, which is 0, to the program's first that is not. This process must have no other threads, and should
// exit afterwards.
CAL_CHECKED struct cal_error *cal_record_program(const struct cal_record_settings *settings, const char *const *argv,
						 struct cal_console *console, int *status);
