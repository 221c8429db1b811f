// A new thread inherits the events that its parent has at that moment: all, none, or while they are being opened some.
// So /proc is listed again until each thread is known to have all. One born to a parent that was being opened costs
// that parent its events, and both are opened anew.
#include "attach.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/map.h"
#include "cal/proc.h"
#include "existing.h"

enum {
	MAX_ROUNDS = 64,
	SPARE_DESCRIPTORS = 8,
	MAX_TELLING_FAMILIES = 16,
	THREADS_PER_DRAIN = 32
};

// How long after a thread has inherited its events the record of its birth may come. It halves with each round, since
// a parent may never rest for so long.
#define BIRTH_NS (800 * CAL_NS_PER_US)

struct found_thread {
	uint32_t founder;    // whose events it has; 0 if none's
	uint64_t opening_ns; // for a founder: when that began and ended
	uint64_t opened_ns;
	bool is_described;
};

struct attaching {
	const struct cal_attachment *attachment;
	struct cal_chunk *chunk;
	struct cal_numbers pids;
	struct cal_map known_pids;
	struct cal_map described_pids;
	struct cal_map threads; // by tid
	size_t seen_records;
	size_t founder_count;
};

static void attaching_release(struct attaching *attaching)
{
	size_t at = 0;
	for (struct found_thread *thread; (thread = cal_map_next_pointer(&attaching->threads, &at));)
		free(thread);
	cal_map_release(&attaching->threads);
	cal_map_release(&attaching->described_pids);
	cal_map_release(&attaching->known_pids);
	free(attaching->pids.items);
}

static struct found_thread *thread_of(struct attaching *attaching, uint64_t tid)
{
	if (!cal_map_get(&attaching->threads, tid))
		cal_map_set(&attaching->threads, tid, (uintptr_t)CAL_NEW(struct found_thread));
	return cal_map_get_pointer(&attaching->threads, tid);
}

static bool has_pid(const struct cal_numbers *pids, uint64_t pid)
{
	cal_array_each(known, pids)
		if (*known == pid)
			return true;
	return false;
}

static void add_pid(struct attaching *attaching, uint64_t pid)
{
	if (!cal_map_get(&attaching->known_pids, pid))
		cal_array_push(&attaching->pids, pid);
	cal_map_set(&attaching->known_pids, pid, true);
}

// Parents come before their children. Our own pipeline may be among the target's descendants, but we are left out.
static void find_descendants(struct attaching *attaching)
{
	CAL_AUTO_ARRAY struct cal_numbers all = { 0 };
	cal_proc_list_processes(&all);
	cal_array_each(pid, &all)
		*pid = cal_pair(cal_proc_status((pid_t)*pid, "PPid"), *pid);
	cal_array_sort(&all, cal_compare_starts);
	for (size_t i = 0; i < attaching->pids.count; i++) {
		uint64_t parent = attaching->pids.items[i];
		for (size_t at = cal_count_at_or_below(all.items, all.count, sizeof(*all.items), cal_pair(parent, 0));
		     at < all.count && all.items[at] >> 32 == parent; at++)
			if ((pid_t)all.items[at] != getppid())
				add_pid(attaching, (uint32_t)all.items[at]);
	}
}

static bool is_birth(const struct cal_kernel_record *record)
{
	return record->type == PERF_RECORD_FORK;
}

static void drain(struct attaching *attaching)
{
	attaching->chunk->horizon_ns = cal_monotonic_ns();
	if (attaching->attachment->sampler)
		cal_sampler_drain(attaching->attachment->sampler, attaching->chunk);
}

static void forget_family(struct attaching *attaching, uint32_t founder)
{
	cal_sampler_drop_thread(attaching->attachment->sampler, (pid_t)founder);
	size_t at = 0;
	for (struct found_thread *thread; (thread = cal_map_next_pointer(&attaching->threads, &at));)
		thread->founder = thread->founder == founder ? 0 : thread->founder;
}

// Returns whether some family has to be opened anew.
static bool read_births(struct attaching *attaching, uint64_t birth_ns)
{
	drain(attaching);
	CAL_AUTO_ARRAY struct cal_timed_places births = { 0 };
	struct cal_chunk unseen = { .records.count = attaching->chunk->records.count - attaching->seen_records };
	if (!unseen.records.count)
		return false;
	unseen.records.items = attaching->chunk->records.items + attaching->seen_records;
	cal_chunk_select(&unseen, is_birth, &births);
	bool has_doubt = false;
	cal_array_each(birth, &births) {
		const struct cal_kernel_record *record = &unseen.records.items[birth->place];
		const struct found_thread *parent = thread_of(attaching, record->parent.tid);
		struct found_thread *child = thread_of(attaching, record->tid);
		if (child->founder == record->tid)
			continue;
		child->is_described = true;
		if (record->pid == record->tid) {
			add_pid(attaching, record->pid);
			cal_map_set(&attaching->described_pids, record->pid, true);
		}
		bool is_founder = parent->founder == record->parent.tid;
		child->founder = !is_founder || record->time_ns > parent->opening_ns ? parent->founder : 0;
		if (is_founder && child->founder && birth_ns && record->time_ns < parent->opened_ns + birth_ns) {
			forget_family(attaching, parent->founder);
			has_doubt = true;
		}
	}
	attaching->seen_records = attaching->chunk->records.count;
	return has_doubt;
}

// A thread that has ended needs nothing.
static struct cal_error *open_thread(struct attaching *attaching, uint32_t pid, uint32_t tid)
{
	const struct cal_attachment *attachment = attaching->attachment;
	struct found_thread *thread = thread_of(attaching, tid);
	thread->founder = tid;
	CAL_TRY(attachment->tracer ? cal_tracer_seize(attachment->tracer, (pid_t)pid, (pid_t)tid) : NULL);
	int cause = 0;
	CAL_AUTO(cal_error) error = NULL;
	thread->opening_ns = cal_monotonic_ns();
	if (attachment->sampler)
		error = cal_sampler_add_thread(attachment->sampler, (pid_t)tid,
					       attaching->founder_count++ < MAX_TELLING_FAMILIES, &cause);
	if (cause == ENOMEM) {
		cal_error_free(error);
		error = cal_sampler_add_thread(attachment->sampler, (pid_t)tid, false, &cause);
	}
	thread->opened_ns = cal_monotonic_ns();
	if (error && cause != ESRCH && cal_proc_is_alive((pid_t)tid))
		return cal_error_first(cause == EACCES || cause == EPERM ? cal_proc_explain((pid_t)pid, false) : NULL,
				       CAL_TAKE(error));
	if (attaching->founder_count % THREADS_PER_DRAIN == 0)
		drain(attaching);
	return NULL;
}

static struct cal_error *open_process(struct attaching *attaching, uint32_t pid, const struct cal_numbers *tids,
				      bool *has_opened)
{
	const struct cal_attachment *attachment = attaching->attachment;
	struct cal_kernel_record model = { .time_ns = attachment->start_ns, .pid = pid };
	model.thread.ppid = (uint32_t)cal_proc_status((pid_t)pid, "PPid");
	model.thread.is_root = has_pid(attachment->pids, pid);
	uint32_t speaker = 0;
	cal_array_each(tid, tids) {
		struct found_thread *thread = thread_of(attaching, *tid);
		if (thread->founder)
			continue;
		*has_opened = true;
		model.tid = (uint32_t)*tid;
		CAL_TRY(open_thread(attaching, pid, model.tid));
		bool is_zombie = model.tid == pid && !cal_proc_is_alive((pid_t)pid);
		if (!thread->is_described && !is_zombie && cal_describe_thread(attaching->chunk, model))
			speaker = speaker ?: model.tid;
		thread->is_described = true;
	}
	if (speaker && !cal_map_get(&attaching->described_pids, pid)) {
		model.tid = speaker;
		cal_describe_program(attaching->chunk, model);
		cal_describe_mappings(attaching->chunk, model, cal_plan_samples_data(attachment->plan),
				      &(uint64_t){ 0 });
		cal_map_set(&attaching->described_pids, pid, true);
	}
	return NULL;
}

// A thread is listed before the births are read, so that one which has inherited is not taken for one which has not.
static struct cal_error *run_round(struct attaching *attaching, uint64_t birth_ns, bool *is_settled)
{
	if (attaching->attachment->with_descendants)
		find_descendants(attaching);
	bool has_changed = false;
	for (size_t i = 0; i < attaching->pids.count; i++) {
		CAL_AUTO_ARRAY struct cal_numbers tids = { 0 };
		cal_proc_list_threads((pid_t)attaching->pids.items[i], &tids);
		has_changed |= read_births(attaching, birth_ns);
		CAL_AUTO(cal_error) error =
			open_process(attaching, (uint32_t)attaching->pids.items[i], &tids, &has_changed);
		if (error &&
		    (i < attaching->attachment->pids->count || cal_proc_random_bytes((pid_t)attaching->pids.items[i])))
			return CAL_TAKE(error); // rather than of a descendant that has become another user's
	}
	*is_settled = !has_changed;
	return NULL;
}

// Reading /proc and the programs' files takes a few.
static bool has_spare_descriptors(void)
{
	int spares[SPARE_DESCRIPTORS];
	for (size_t i = 0; i < CAL_COUNT(spares); i++)
		spares[i] = open("/", O_PATH | O_CLOEXEC);
	bool has_all = spares[CAL_COUNT(spares) - 1] >= 0;
	for (size_t i = 0; i < CAL_COUNT(spares); i++)
		cal_descriptor_close(&spares[i]);
	return has_all;
}

// Without events, the tracer tells of the threads that start later, and one of those may be found here first.
struct cal_error *cal_attach(const struct cal_attachment *attachment, struct cal_chunk *chunk)
{
	CAL_SCOPED(attaching) attaching = { .attachment = attachment, .chunk = chunk };
	cal_array_each(pid, attachment->pids)
		add_pid(&attaching, *pid);
	bool is_settled = false;
	for (unsigned round = 0; round < MAX_ROUNDS && !is_settled; round++) {
		CAL_TRY(run_round(&attaching, BIRTH_NS >> round / 2, &is_settled));
		if (!is_settled)
			nanosleep(&(struct timespec){ .tv_nsec = (long)(BIRTH_NS >> round / 2) }, NULL);
	}
	if (!has_spare_descriptors())
		return cal_fail("too few descriptors for so many threads; raise 'ulimit -n'");
	cal_array_each(pid, attachment->pids)
		if (!cal_map_get(&attaching.described_pids, *pid))
			return cal_fail("process %lu exited while we were attaching to it", *pid);
	return NULL;
}
