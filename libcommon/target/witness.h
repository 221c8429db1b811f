// A signal sent to the whole process group has reached the program already, and passing it on would deliver it twice.
// Nothing in a signal says whom it was sent to, so an idle process in the group bears witness.
#pragma once

#include <sys/types.h>

#include "cal/error.h"

struct cal_witness {
	pid_t pid; // 0 if there is none
	int socket;
};

// The signals to ask about must be blocked.
CAL_CHECKED struct cal_error *cal_witness_start(struct cal_witness *witness);
void cal_witness_stop(struct cal_witness *witness);

// Whether the witness has received the signal since it was last asked.
bool cal_witness_saw(const struct cal_witness *witness, int signal_number);
