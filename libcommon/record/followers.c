#include "followers.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "cal/proc.h"
#include "follower.h"
#include "marks.h"

enum {
	FLAT_RING = 256 << 10,
	STACKS_RING = 1 << 20,
	SMALLEST_RING = 8 << 10,
	ALL_RINGS = 2 << 20, // each doubling of the threads takes this much more
	NO_LIMIT = 1 << 30   // of marks
};

struct cal_followers {
	const struct cal_plan *plan;
	struct cal_losses *losses;
	bool is_attached;
	int readiness; // an epoll set of the listener and the rings
	int listener;  // or -1
	int spare;     // a descriptor to give up, so that no thread waits for want of one
	CAL_ARRAY(struct cal_caller) callers;
	struct cal_map by_tid;
	struct cal_reading counted[CAL_MAX_EVENTS]; // in regions
};

static bool wait_on(const struct cal_followers *followers, int descriptor)
{
	return !epoll_ctl(followers->readiness, EPOLL_CTL_ADD, descriptor,
			  &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
}

struct cal_error *cal_followers_new(const struct cal_plan *plan, bool is_attached, struct cal_losses *losses,
				    struct cal_followers **out)
{
	struct cal_followers *followers = *out = CAL_NEW(struct cal_followers);
	*followers = (struct cal_followers){ .plan = plan,
					     .is_attached = is_attached,
					     .losses = losses,
					     .readiness = epoll_create1(EPOLL_CLOEXEC),
					     .listener = -1 };
	followers->spare = dup(followers->readiness);
	CAL_TRY(plan->token ? cal_marks_listen(plan->token, &followers->listener) : NULL);
	if (followers->readiness < 0 || (plan->token && !wait_on(followers, followers->listener)))
		return cal_fail_errno("cannot wait for the program's threads");
	return NULL;
}

// Nothing happens if the thread has a follower, or has ended.
static struct cal_error *follow(struct cal_followers *followers, uint32_t pid, uint32_t tid, bool awaits_exec)
{
	if (cal_map_get(&followers->by_tid, tid))
		return NULL;
	const struct cal_measurement *measurement = followers->plan->measurement;
	size_t size = measurement->is_trace && measurement->has_call_stacks ? STACKS_RING : FLAT_RING;
	while (size > SMALLEST_RING && size * followers->by_tid.count >= ALL_RINGS)
		size /= 2;
	struct cal_follower *follower = NULL;
	CAL_TRY(cal_follower_open(followers->plan, pid, tid, size, awaits_exec, &follower));
	if (follower) {
		wait_on(followers, follower->ring.descriptor);
		cal_map_set(&followers->by_tid, tid, (uintptr_t)follower);
	}
	return NULL;
}

struct cal_error *cal_followers_add_root(struct cal_followers *followers, pid_t pid)
{
	CAL_TRY(followers->plan->token ? cal_marks_arm(pid, followers->plan->token) : NULL);
	return followers->plan->measurement->is_trace ? follow(followers, (uint32_t)pid, (uint32_t)pid, true) : NULL;
}

void cal_followers_add_waits(const struct cal_followers *followers, struct cal_waits *waits)
{
	cal_array_push(waits, (struct pollfd){ .fd = followers->readiness, .events = POLLIN });
}

static void note_failure(const struct cal_followers *followers, struct cal_error *error)
{
	cal_losses_add_damage(followers->losses, cal_error_wrap(error, "some threads were not measured"));
}

static void turn_callers_away(struct cal_followers *followers)
{
	cal_descriptor_close(&followers->spare);
	for (struct cal_caller caller; cal_marks_accept(followers->listener, &caller);) {
		cal_marks_answer(&caller, NO_LIMIT);
		note_failure(followers, cal_fail("too few descriptors; raise 'ulimit -n'"));
	}
	followers->spare = dup(followers->readiness);
}

void cal_followers_accept(struct cal_followers *followers)
{
	struct epoll_event ready[64];
	while (epoll_wait(followers->readiness, ready, CAL_COUNT(ready), 0) == CAL_COUNT(ready))
		continue;
	for (struct cal_caller caller; followers->listener >= 0 && cal_marks_accept(followers->listener, &caller);)
		cal_array_push(&followers->callers, caller);
	if (followers->listener >= 0 && errno == EMFILE)
		turn_callers_away(followers);
}

// Anyone may call, but only the program's threads are in the census. 0 for the rest.
static uint32_t find_thread(const struct cal_census *census, const struct cal_caller *caller)
{
	if (cal_map_get(&census->pids, caller->own_tid) == caller->pid)
		return caller->own_tid;
	for (const struct cal_map_slot *slot = census->pids.slots; slot < census->pids.slots + census->pids.capacity;
	     slot++)
		if (slot->value == caller->pid && cal_proc_own_tid((pid_t)slot->key) == caller->own_tid)
			return (uint32_t)slot->key;
	return 0;
}

static void answer(struct cal_followers *followers, const struct cal_census *census, struct cal_caller *caller)
{
	uint32_t tid = caller->pid ? find_thread(census, caller) : 0;
	struct cal_error *error = tid ? follow(followers, caller->pid, tid, false) : NULL;
	struct cal_follower *follower = cal_map_get_pointer(&followers->by_tid, tid);
	error = follower ? cal_follower_watch(follower) : error;
	cal_marks_answer(caller, follower && !error ? cal_follower_room(follower) : NO_LIMIT);
	note_failure(followers, error);
}

static void settle(struct cal_followers *followers, uint32_t tid, bool is_over, uint64_t time_ns,
		   struct cal_chunk *chunk)
{
	struct cal_follower *follower = cal_map_get_pointer(&followers->by_tid, tid);
	if (follower)
		cal_follower_settle(follower, chunk, time_ns, followers->losses);
	if (follower && is_over) {
		cal_map_remove(&followers->by_tid, tid);
		cal_follower_free(follower);
	}
}

// A trace goes on through an exec, unless that has given the thread another id.
static void apply_change(struct cal_followers *followers, const struct cal_census *census,
			 struct cal_kernel_record record, struct cal_chunk *chunk)
{
	bool is_trace = followers->plan->measurement->is_trace;
	if (record.type == PERF_RECORD_EXIT || cal_is_exec(&record))
		settle(followers, record.tid, record.type == PERF_RECORD_EXIT || !is_trace, record.time_ns, chunk);
	cal_array_each(renamed, &census->renamed)
		if (cal_is_exec(&record) && *renamed >> 32 == record.pid)
			settle(followers, (uint32_t)*renamed, true, record.time_ns, chunk);
	if (record.type != PERF_RECORD_EXIT && (is_trace || followers->is_attached) &&
	    cal_map_get(&census->pids, record.tid))
		note_failure(followers, follow(followers, record.pid, record.tid, false));
}

void cal_followers_peek(struct cal_followers *followers)
{
	size_t at = 0;
	for (struct cal_follower *follower; (follower = cal_map_next_pointer(&followers->by_tid, &at));)
		cal_follower_peek(follower);
}

// Adds up the chunk's counts, from a place on.
static void tally(struct cal_followers *followers, const struct cal_chunk *chunk, size_t first)
{
	for (; first < chunk->records.count; first++) {
		const struct cal_kernel_record *record = &chunk->records.items[first];
		for (size_t i = 0; record->type == CAL_RECORD_COUNTS && i < followers->plan->counted.count; i++)
			cal_reading_add(&followers->counted[i],
					((const struct cal_reading *)record->pieces[CAL_PIECE_READINGS].data)[i]);
	}
}

void cal_followers_read(const struct cal_followers *followers, struct cal_reading *readings)
{
	memcpy(readings, followers->counted, sizeof(followers->counted));
}

void cal_followers_drain(struct cal_followers *followers, const struct cal_census *census, struct cal_chunk *chunk)
{
	size_t first = chunk->records.count;
	cal_array_each(change, &census->changes)
		apply_change(followers, census, chunk->records.items[change->place], chunk);
	size_t at = 0;
	for (struct cal_follower *follower; (follower = cal_map_next_pointer(&followers->by_tid, &at));) {
		cal_follower_drain(follower, chunk, chunk->horizon_ns);
		if (followers->is_attached && followers->plan->token)
			note_failure(followers, cal_follower_watch(follower));
	}
	tally(followers, chunk, first);
	cal_array_each(caller, &followers->callers)
		answer(followers, census, caller);
	followers->callers.count = 0;
}

void cal_followers_finish(struct cal_followers *followers, struct cal_chunk *chunk)
{
	cal_descriptor_close(&followers->listener);
	size_t first = chunk->records.count;
	size_t at = 0;
	for (struct cal_follower *follower; (follower = cal_map_next_pointer(&followers->by_tid, &at));)
		cal_follower_settle(follower, chunk, chunk->horizon_ns, followers->losses);
	tally(followers, chunk, first);
}
