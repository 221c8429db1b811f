#include "intake.h"

#include <sched.h>

#include "commands.h"
#include "followers.h"
#include "sampler.h"

#define TICK_NS (100 * CAL_NS_PER_MS)
// While a command line cannot be read yet, we look again, ever less often.
#define FIRST_RECHECK_NS (200 * CAL_NS_PER_US)

enum {
	CROWD_PER_CPU = 8
};

struct cal_intake {
	const struct cal_plan *plan;
	struct cal_sampler *sampler;
	struct cal_followers *followers; // or NULL
	struct cal_census census;
	struct cal_commands commands;
	struct cal_losses losses;

	struct cal_waits waits; // the caller's comes first
	uint64_t next_drain_ns;
	uint64_t next_interval_ns;
	struct cal_reading last_interval[CAL_MAX_EVENTS];
	bool is_urgent;
};

void cal_intake_free(struct cal_intake *intake)
{
	if (!intake)
		return;
	cal_followers_free(intake->followers);
	cal_sampler_free(intake->sampler);
	cal_census_release(&intake->census);
	cal_error_free(intake->losses.damage);
	free(intake->commands.items);
	free(intake->waits.items);
	free(intake);
}

struct cal_error *cal_intake_open(const struct cal_plan *plan, pid_t launcher, struct cal_intake **out)
{
	CAL_AUTO(cal_intake) intake = CAL_NEW(struct cal_intake);
	intake->plan = plan;
	cal_array_push(&intake->waits, (struct pollfd){ .events = POLLIN });
	CAL_TRY(cal_sampler_open(plan, launcher, &intake->sampler));
	cal_sampler_add_waits(intake->sampler, &intake->waits);
	if (cal_plan_follows_threads(plan)) {
		CAL_TRY(cal_followers_new(plan, &intake->losses, &intake->followers));
		cal_followers_add_waits(intake->followers, &intake->waits);
	}
	*out = CAL_TAKE(intake);
	return NULL;
}

struct cal_error *cal_intake_add_root(struct cal_intake *intake, pid_t pid)
{
	return intake->followers ? cal_followers_add_root(intake->followers, pid) : NULL;
}

void cal_intake_begin(struct cal_intake *intake, struct cal_run_start *start)
{
	uint64_t interval_ns = intake->plan->measurement->interval_ns;
	intake->next_interval_ns = interval_ns ? start->start_ns + interval_ns : UINT64_MAX;
	start->origin = cal_run_origin_here(start->start_ns, cal_sampler_cpu_count(intake->sampler));
	start->reads_per_thread = cal_sampler_reads_per_thread(intake->sampler);
}

// At real-time priority this thread would wake on the program's CPU even while another is idle. So it takes that
// priority, where allowed, only once it has been late or has a crowd of threads to compete with.
static void keep_up(struct cal_intake *intake, const struct cal_chunk *chunk)
{
	bool is_crowded = intake->census.pids.count > CROWD_PER_CPU * cal_sampler_cpu_count(intake->sampler);
	if (!intake->is_urgent && (chunk->was_late || is_crowded)) {
		intake->is_urgent = true;
		sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	}
}

static void read_interval(struct cal_intake *intake, struct cal_chunk *chunk)
{
	struct cal_reading totals[CAL_MAX_EVENTS] = { 0 };
	struct cal_reading changes[CAL_MAX_EVENTS];
	if (intake->followers)
		cal_followers_read(intake->followers, totals);
	else
		cal_sampler_read(intake->sampler, totals);
	for (size_t i = 0; i < intake->plan->counted.count; i++) {
		changes[i] = cal_reading_since(totals[i], intake->last_interval[i]);
		cal_reading_add(&intake->last_interval[i], changes[i]);
	}
	cal_chunk_add_readings(chunk,
			       (struct cal_kernel_record){ .type = CAL_RECORD_INTERVAL, .time_ns = chunk->horizon_ns },
			       changes, intake->plan->counted.count);
	while (intake->next_interval_ns <= chunk->horizon_ns)
		intake->next_interval_ns += intake->plan->measurement->interval_ns;
}

struct cal_chunk *cal_intake_drain(struct cal_intake *intake)
{
	if (intake->followers)
		cal_followers_accept(intake->followers);
	struct cal_chunk *chunk = CAL_NEW(struct cal_chunk);
	chunk->horizon_ns = cal_monotonic_ns();
	cal_sampler_drain(intake->sampler, chunk);
	cal_census_update(&intake->census, chunk);
	cal_commands_read(&intake->commands, chunk);
	if (intake->followers)
		cal_followers_drain(intake->followers, &intake->census, chunk);
	if (chunk->horizon_ns >= intake->next_interval_ns)
		read_interval(intake, chunk);
	keep_up(intake, chunk);

	uint64_t pause_ns = TICK_NS;
	cal_array_each(exec, &intake->commands)
		pause_ns = CAL_MIN(pause_ns, FIRST_RECHECK_NS + chunk->horizon_ns - exec->exec_ns);
	intake->next_drain_ns = CAL_MIN(chunk->horizon_ns + pause_ns, intake->next_interval_ns);
	return chunk;
}

bool cal_intake_wait(struct cal_intake *intake, int descriptor, uint64_t deadline_ns)
{
	struct pollfd *callers = intake->waits.items;
	callers->fd = descriptor;
	return cal_poll_until(intake->waits.items, intake->waits.count, CAL_MIN(deadline_ns, intake->next_drain_ns)) >
		       0 &&
	       callers->revents;
}

struct cal_chunk *cal_intake_finish(struct cal_intake *intake, struct cal_run_end *end)
{
	cal_sampler_stop(intake->sampler);
	intake->next_interval_ns = UINT64_MAX;
	struct cal_chunk *chunk = cal_intake_drain(intake);
	if (intake->followers)
		cal_followers_finish(intake->followers, chunk);
	if (intake->plan->measurement->interval_ns)
		read_interval(intake, chunk);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	end->cpu_ns = cal_sampler_finish(intake->sampler, chunk, &intake->losses);
	end->losses = intake->losses;
	intake->losses.damage = NULL;
	return chunk;
}
