// The process that does the recording. It has a session of its own, so that the scheduler does not starve it among the
// program's threads, and so that it outlives a killed tool for long enough to end the stream.
#pragma once

#include "cal/file.h"
#include "cal/program.h"
#include "cal/stream.h"
#include "intake.h"

struct cal_helper_job {
	const struct cal_plan *plan;
	const struct cal_stage *stage;
	const struct cal_subject *subject;
	struct cal_bytes command; // what the run is called: arguments, each ended by a zero

	struct cal_output *output;
};

struct cal_helper {
	pid_t pid;  // 0 if there is none
	int socket; // readable once the recording has ended
};

// Returns when the subject is being measured, or this process may make the one that is to be.
CAL_CHECKED struct cal_error *cal_helper_start(struct cal_helper *helper, const struct cal_helper_job *job);

// Returns when that may execute its program.
CAL_CHECKED struct cal_error *cal_helper_introduce(const struct cal_helper *helper, pid_t pid);
// From now on it writes. The pid is 0 if no program was started.
void cal_helper_tell_started(const struct cal_helper *helper, pid_t pid, uint64_t start_ns);
// With no `end`, the user has asked it to stop.
void cal_helper_tell_ended(const struct cal_helper *helper, const struct cal_program_end *end);

// Waits for the end of the recording, and says how it went.
CAL_CHECKED struct cal_error *cal_helper_result(const struct cal_helper *helper);

// Ends the helper, if need be, and waits for it.
void cal_helper_release(struct cal_helper *helper);
