// The counters of one thread alone, as a group that is read whole at each sample and at each of the program's marks.
// They give the rows of a trace, and what was counted in regions.
#pragma once

#include "losses.h"
#include "plan.h"
#include "ring.h"

struct cal_follower {
	const struct cal_plan *plan;
	uint32_t pid;
	uint32_t tid;
	struct cal_ring ring;		   // of the group's leader
	struct cal_record_shape shapes[2]; // of samples, and of marks
	struct cal_map shapes_by_id;
	CAL_ARRAY(int) members;
	int watchpoint; // or -1

	uint64_t depth;			     // in regions
	uint64_t last[CAL_MAX_EVENTS];	     // as they were last read
	uint64_t unspent[CAL_MAX_EVENTS];    // measured since, and not yet in a record
	uint64_t peeked[1 + CAL_MAX_EVENTS]; // as read() gives them
	size_t peeked_size;
};

// With `awaits_exec` it starts when the thread executes a program. *out stays NULL if the thread has ended.
CAL_CHECKED struct cal_error *cal_follower_open(const struct cal_plan *plan, uint32_t pid, uint32_t tid,
						size_t ring_size, bool awaits_exec, struct cal_follower **out);
void cal_follower_free(struct cal_follower *follower);
CAL_DEFINE_AUTO(cal_follower)

// Starts to watch for the marks of the thread's program, if it does not yet.
CAL_CHECKED struct cal_error *cal_follower_watch(struct cal_follower *follower);
// How many marks its ring has room for, once it is drained.
uint32_t cal_follower_room(const struct cal_follower *follower);

// Reads the counters, for the next drain to use after the marks before. False if they have been lost.
bool cal_follower_peek(struct cal_follower *follower);
void cal_follower_drain(struct cal_follower *follower, struct cal_chunk *chunk, uint64_t horizon_ns);
// At the end of the thread's program, or of the recording: drains, ends an open region and stops watching.
void cal_follower_settle(struct cal_follower *follower, struct cal_chunk *chunk, uint64_t time_ns,
			 struct cal_losses *losses);
