#include "intake.h"

#include <sched.h>
#include <sys/wait.h>
#include <time.h>

#include "attach.h"
#include "cal/proc.h"
#include "commands.h"
#include "existing.h"
#include "followers.h"
#include "gauges.h"
#include "statuses.h"

#define TICK_NS (100 * CAL_NS_PER_MS)
#define CPUS_TICK_NS (500 * CAL_NS_PER_MS)
// While a command line cannot be read yet, we look again, ever less often.
#define FIRST_RECHECK_NS (200 * CAL_NS_PER_US)
// Memory is read ever less often too, so that a short program gets some readings.
#define FIRST_MEMORY_NS (2 * CAL_NS_PER_MS)

enum {
	CROWD_PER_CPU = 8,
	TRACER_BACKLOG = 1 << 20
};

// The caller's comes first, and the tracer's next.
enum {
	CALLERS_WAIT,
	TRACERS_WAIT
};

struct cal_intake {
	const struct cal_plan *plan;
	const struct cal_subject *subject;
	size_t cpu_count;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t last_exit_ns;	 // of one of the subject's threads
	uint64_t earlier_cpu_ns; // of the subject's processes
	struct cal_chunk *first; // of what was there before, until it is drained

	// Each of these may be NULL.
	struct cal_sampler *sampler;
	struct cal_followers *followers;
	struct cal_tracer *tracer;

	struct cal_census census;
	struct cal_commands commands;
	struct cal_statuses statuses;
	struct cal_gauges gauges;
	struct cal_losses losses;
	struct cal_reading last_interval[CAL_MAX_EVENTS];

	struct cal_waits waits;
	uint64_t next_drain_ns;
	uint64_t next_interval_ns;
	uint64_t next_memory_ns;
	uint64_t next_cpus_ns;
	uint64_t next_check_ns;
	bool is_urgent;
	bool has_status; // of a subject that is one process
	int wait_status;
};

void cal_intake_leave(struct cal_intake *intake, int descriptor)
{
	if (intake->tracer)
		cal_tracer_leave(intake->tracer, descriptor);
}

// With that of their threads which have ended.
static uint64_t subject_cpu_ns(const struct cal_subject *subject)
{
	uint64_t cpu_ns = 0;
	cal_array_each(pid, &subject->pids) {
		clockid_t clock = 0;
		struct timespec time;
		cpu_ns += clock_getcpuclockid((pid_t)*pid, &clock) || clock_gettime(clock, &time)
				  ? 0
				  : cal_timespec_ns(time);
	}
	return cpu_ns;
}

static struct cal_error *find_existing(struct cal_intake *intake)
{
	const struct cal_subject *subject = intake->subject;
	if (!subject->pids.count && !intake->plan->measurement->scope)
		return NULL;
	intake->first = CAL_NEW(struct cal_chunk);
	if (!subject->pids.count) {
		cal_describe_system(intake->first, intake->start_ns, cal_plan_samples_data(intake->plan));
		cal_gauges_read_cpus(&intake->gauges, intake->first);
		return NULL;
	}
	intake->earlier_cpu_ns = subject_cpu_ns(subject);
	const struct cal_attachment attachment = { intake->plan,    &subject->pids, subject->with_descendants,
						   intake->sampler, intake->tracer, intake->start_ns };
	return cal_attach(&attachment, intake->first);
}

struct cal_error *cal_intake_open(const struct cal_plan *plan, const struct cal_subject *subject,
				  struct cal_intake **out)
{
	struct cal_intake *intake = *out = CAL_NEW(struct cal_intake);
	CAL_AUTO_ARRAY struct cal_numbers cpus = { 0 };
	cal_online_cpus(&cpus);
	*intake = (struct cal_intake){
		.plan = plan, .subject = subject, .cpu_count = cpus.count, .start_ns = cal_monotonic_ns()
	};
	CAL_TRY(cal_plan_traces(plan) ? cal_tracer_new(plan, &intake->tracer) : NULL);
	CAL_TRY(cal_plan_has_events(plan) ? cal_sampler_open(plan, subject->launcher, &intake->sampler) : NULL);
	CAL_TRY(cal_plan_follows_threads(plan)
			? cal_followers_new(plan, !subject->launcher, &intake->losses, &intake->followers)
			: NULL);
	CAL_TRY(find_existing(intake));

	cal_array_push(&intake->waits, (struct pollfd){ .events = POLLIN });
	if (intake->tracer)
		cal_tracer_add_waits(intake->tracer, &intake->waits);
	if (intake->sampler)
		cal_sampler_add_waits(intake->sampler, &intake->waits);
	if (intake->followers)
		cal_followers_add_waits(intake->followers, &intake->waits);
	return NULL;
}

struct cal_error *cal_intake_add_root(struct cal_intake *intake, pid_t pid)
{
	CAL_TRY(intake->followers ? cal_followers_add_root(intake->followers, pid) : NULL);
	return intake->tracer && !intake->subject->is_privileged ? cal_tracer_add_root(intake->tracer, pid) : NULL;
}

void cal_intake_await_root(struct cal_intake *intake, int descriptor)
{
	if (intake->tracer)
		cal_tracer_await(intake->tracer, descriptor);
}

void cal_intake_begin(struct cal_intake *intake, struct cal_run_start *start)
{
	const struct cal_measurement *measurement = intake->plan->measurement;
	start->start_ns = intake->start_ns = intake->first ? intake->start_ns : start->start_ns;
	start->origin = cal_run_origin_here(start->start_ns, intake->cpu_count);
	start->reads_per_thread = intake->sampler ? cal_sampler_reads_per_thread(intake->sampler) : 1;
	intake->next_interval_ns = measurement->interval_ns ? start->start_ns + measurement->interval_ns : UINT64_MAX;
	intake->next_memory_ns = measurement->has_memory_usage ? 0 : UINT64_MAX;
	intake->next_cpus_ns = measurement->scope ? start->start_ns + CPUS_TICK_NS : UINT64_MAX;
}

// At real-time priority this thread would wake on the program's CPU even while another is idle. So it takes that
// priority, where allowed, only once it has been late or has a crowd of threads to compete with. A tracer, which waits
// awake, never does.
static void keep_up(struct cal_intake *intake, const struct cal_chunk *chunk)
{
	bool is_crowded = intake->census.pids.count > CROWD_PER_CPU * intake->cpu_count;
	if (!intake->is_urgent && !intake->tracer && (chunk->was_late || is_crowded)) {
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
			       changes, intake->plan->counted.count * sizeof(*changes));
	while (intake->next_interval_ns <= chunk->horizon_ns)
		intake->next_interval_ns += intake->plan->measurement->interval_ns;
}

static void read_gauges(struct cal_intake *intake, struct cal_chunk *chunk)
{
	uint64_t now_ns = chunk->horizon_ns;

	if (now_ns >= intake->next_memory_ns) {
		cal_gauges_read_memory(&intake->gauges, &intake->census, chunk);
		uint64_t pause_ns = CAL_MIN(FIRST_MEMORY_NS + (now_ns - intake->start_ns) / 4,
					    intake->plan->measurement->interval_ns ?: TICK_NS);
		intake->next_memory_ns = now_ns + CAL_MAX(pause_ns, 10 * (cal_monotonic_ns() - now_ns));
	}
	if (now_ns >= intake->next_cpus_ns) {
		cal_gauges_read_cpus(&intake->gauges, chunk);
		intake->next_cpus_ns = now_ns + CPUS_TICK_NS;
	}
}

static void notice_end(struct cal_intake *intake, const struct cal_chunk *chunk)
{
	uint64_t end_ns = 0;
	cal_array_each(change, &intake->census.changes) {
		const struct cal_kernel_record *record = &chunk->records.items[change->place];
		cal_array_each(pid, &intake->subject->pids)
			end_ns = record->type == PERF_RECORD_EXIT && record->pid == *pid ? record->time_ns : end_ns;
	}
	intake->last_exit_ns = end_ns ?: intake->last_exit_ns;
	bool is_alive = false;
	cal_array_each(pid, &intake->subject->pids)
		is_alive = is_alive || cal_proc_is_alive((pid_t)*pid) || cal_proc_status((pid_t)*pid, "Threads") > 1;
	if (intake->subject->pids.count && !is_alive)
		intake->end_ns = intake->last_exit_ns ?: chunk->horizon_ns;
}

static void notice_status(struct cal_intake *intake, const struct cal_chunk *chunk)
{
	cal_array_each(record, &chunk->records) {
		if (record->type != CAL_RECORD_STATUS || record->pid != intake->subject->pids.items[0])
			continue;
		intake->has_status = true;
		intake->wait_status = (int)record->count;
	}
}

struct cal_chunk *cal_intake_drain(struct cal_intake *intake)
{
	bool is_interval_over = cal_monotonic_ns() >= intake->next_interval_ns;
	if (intake->followers)
		cal_followers_accept(intake->followers);
	if (intake->followers && is_interval_over)
		cal_followers_peek(intake->followers);
	struct cal_chunk *chunk = CAL_TAKE(intake->first)
					  ?: intake->tracer ? cal_tracer_take(intake->tracer)
							    : CAL_NEW(struct cal_chunk);
	chunk->horizon_ns = cal_monotonic_ns();
	if (intake->sampler)
		cal_sampler_drain(intake->sampler, chunk);
	cal_census_update(&intake->census, chunk);
	if (!intake->tracer) {
		cal_commands_read(&intake->commands, chunk);
		cal_statuses_read(&intake->statuses, &intake->census, chunk);
	}
	if (intake->followers)
		cal_followers_drain(intake->followers, &intake->census, chunk);
	if (is_interval_over)
		read_interval(intake, chunk);
	read_gauges(intake, chunk);
	keep_up(intake, chunk);
	if (intake->subject->pids.count == 1)
		notice_status(intake, chunk);
	if (chunk->horizon_ns >= intake->next_check_ns || intake->census.changes.count) {
		notice_end(intake, chunk);
		intake->next_check_ns = chunk->horizon_ns + TICK_NS / 2;
	}

	uint64_t pause_ns = TICK_NS;
	cal_array_each(exec, &intake->commands)
		pause_ns = CAL_MIN(pause_ns, FIRST_RECHECK_NS + chunk->horizon_ns - exec->exec_ns);
	intake->next_drain_ns =
		CAL_MIN(chunk->horizon_ns + pause_ns, CAL_MIN(intake->next_interval_ns, intake->next_memory_ns));
	return chunk;
}

uint64_t cal_intake_end_ns(const struct cal_intake *intake)
{
	return intake->end_ns;
}

// The ring of a family that has ended stays readable for good.
bool cal_intake_wait(struct cal_intake *intake, int descriptor, uint64_t deadline_ns)
{
	struct pollfd *waits = intake->waits.items;
	waits[CALLERS_WAIT].fd = descriptor;
	deadline_ns = CAL_MIN(deadline_ns, intake->next_drain_ns);
	int others = 0;
	do {
		uint64_t next_look_ns = intake->tracer ? cal_tracer_work(intake->tracer) : UINT64_MAX;
		others = cal_poll_until(waits, intake->waits.count, CAL_MIN(deadline_ns, next_look_ns));
		others -= intake->tracer && waits[TRACERS_WAIT].revents;
	} while (intake->tracer && others <= 0 && cal_monotonic_ns() < deadline_ns &&
		 cal_tracer_backlog(intake->tracer) < TRACER_BACKLOG);
	for (size_t i = TRACERS_WAIT; i < intake->waits.count; i++)
		waits[i].fd = waits[i].revents & POLLHUP ? -1 : waits[i].fd;
	return waits[CALLERS_WAIT].revents;
}

static void read_cpu_times(const struct cal_intake *intake, struct cal_chunk *chunk)
{
	for (size_t i = 0; i < intake->census.pids.capacity && !intake->plan->measurement->scope; i++) {
		struct cal_map_slot thread = intake->census.pids.slots[i];
		struct cal_kernel_record record = { .type = CAL_RECORD_CPU_TIME,
						    .time_ns = chunk->horizon_ns,
						    .pid = (uint32_t)thread.value,
						    .tid = (uint32_t)thread.key };
		if (record.pid && cal_proc_cpu_ns((pid_t)record.tid, &record.count))
			cal_chunk_add(chunk, &record);
	}
}

struct cal_chunk *cal_intake_finish(struct cal_intake *intake, struct cal_run_end *end)
{
	const struct cal_measurement *measurement = intake->plan->measurement;
	uint64_t cpu_ns = subject_cpu_ns(intake->subject);
	end->cpu_ns = cpu_ns - CAL_MIN(cpu_ns, intake->earlier_cpu_ns);
	if (intake->sampler)
		cal_sampler_stop(intake->sampler);
	if (intake->tracer)
		cal_tracer_finish(intake->tracer);
	intake->next_interval_ns = UINT64_MAX;
	intake->next_cpus_ns = measurement->scope ? 0 : UINT64_MAX;
	struct cal_chunk *chunk = cal_intake_drain(intake);
	read_cpu_times(intake, chunk);
	if (intake->followers)
		cal_followers_finish(intake->followers, chunk);
	if (measurement->interval_ns)
		read_interval(intake, chunk);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	cpu_ns = intake->sampler ? cal_sampler_finish(intake->sampler, chunk, &intake->losses) : 0;
	end->cpu_ns = CAL_MAX(end->cpu_ns, cpu_ns);
	if (intake->subject->is_privileged)
		end->remark = "nothing was counted, since the program would lose its privileges if it were traced";
	if (intake->has_status) {
		end->ending.outcome = cal_outcome_of(intake->wait_status);
		end->ending.code = cal_outcome_code(intake->wait_status);
	}
	end->losses = intake->losses;
	intake->losses.damage = NULL;
	return chunk;
}
