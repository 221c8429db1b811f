// Samples traced threads by looking at each, now and then. The scheduler's statistics say how long a thread has run,
// been runnable and been blocked since the last look; that time goes to the next stack that is seen in the same state.
#pragma once

#include "cal/map.h"
#include "plan.h"
#include "tracee.h"

struct cal_poller {
	const struct cal_plan *plan;
	const struct cal_map *tracees; // by tid
	struct cal_chunk *chunk;
	struct cal_buffer storage;
	struct cal_buffer texts;
};

// With `is_new`, the thread has only now been started.
void cal_watch_open(struct cal_tracee *tracee, bool is_new);
void cal_watch_close(struct cal_watch *watch);
// Whether a stop now would leave the thread's call as it is, however long that has lasted.
bool cal_watch_allows_stop(struct cal_tracee *tracee);

enum cal_look {
	CAL_NOTHING_NEW,
	CAL_NEW_STACK, // it has been recorded
	CAL_MUST_STOP, // and then be given to cal_poller_sample()
};

enum cal_look cal_poller_look(struct cal_poller *poller, struct cal_tracee *tracee, uint64_t now_ns,
			      uint64_t interval_ns);
void cal_poller_sample(struct cal_poller *poller, struct cal_tracee *tracee, const struct user_regs_struct *registers);
// At the end of the thread, its program or the recording.
void cal_poller_settle(struct cal_poller *poller, struct cal_tracee *tracee);
