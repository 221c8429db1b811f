// The process that does the recording. It has a session of its own, so that the scheduler does not starve it among the
// program's threads, and so that it outlives a killed tool for long enough to end the stream.
#pragma once

#include "cal/file.h"
#include "cal/program.h"
#include "cal/stream.h"
#include "plan.h"

struct cal_helper_job {
	const struct cal_plan *plan;
	const struct cal_stage *stage;
	const char *const *argv;

	struct cal_output *output;
};

struct cal_helper {
	pid_t pid;  // 0 if there is none
	int socket; // readable once the recording has ended
};

// Returns when this process may make the one that is to be measured.
CAL_CHECKED struct cal_error *cal_helper_start(struct cal_helper *helper, const struct cal_helper_job *job);

// Returns when that may execute its program.
CAL_CHECKED struct cal_error *cal_helper_introduce(const struct cal_helper *helper, pid_t pid);
void cal_helper_tell_started(const struct cal_helper *helper, pid_t pid, uint64_t start_ns);
void cal_helper_tell_ended(const struct cal_helper *helper, const struct cal_program_end *end);

// Waits for the end of the recording, and says how it went.
CAL_CHECKED struct cal_error *cal_helper_result(const struct cal_helper *helper);

// Ends the helper, if need be, and waits for it.
void cal_helper_release(struct cal_helper *helper);
