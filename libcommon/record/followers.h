// Gives followers to the threads that need one: to all in a trace, and otherwise to those that pass a mark.
#pragma once

#include "cal/file.h"
#include "census.h"
#include "losses.h"
#include "plan.h"

struct cal_followers;

// The threads of a program that was already running do not announce themselves, so all of them are followed.
CAL_CHECKED struct cal_error *cal_followers_new(const struct cal_plan *plan, bool is_attached,
						struct cal_losses *losses, struct cal_followers **out);

// For a process that has not yet executed its program.
CAL_CHECKED struct cal_error *cal_followers_add_root(struct cal_followers *followers, pid_t pid);
void cal_followers_add_waits(const struct cal_followers *followers, struct cal_waits *waits);

// Takes in the threads that are waiting. Their births are then in the next chunk, at the latest.
void cal_followers_accept(struct cal_followers *followers);
// So that the next drain has what open regions have counted by now.
void cal_followers_peek(struct cal_followers *followers);
// Adds to the chunk, which the census has seen, and lets the waiting threads go on.
void cal_followers_drain(struct cal_followers *followers, const struct cal_census *census, struct cal_chunk *chunk);
// What regions have counted, as far as it has been drained.
void cal_followers_read(const struct cal_followers *followers, struct cal_reading *readings);
void cal_followers_finish(struct cal_followers *followers, struct cal_chunk *chunk);
