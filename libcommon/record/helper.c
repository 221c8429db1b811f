// The main thread only drains the rings. A second one collects, and a third writes, so that neither unwinding a new
// library nor a slow reader downstream costs samples.
#include "helper.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cal/queue.h"
#include "cal/workers.h"
#include "collector.h"
#include "commands.h"
#include "sampler.h"

#define TICK_NS (100 * CAL_NS_PER_MS)

// While a command line cannot be read yet, we look again, ever less often.
#define FIRST_RECHECK_NS (200 * CAL_NS_PER_US)

enum {
	QUEUE_SIZE = 256 << 20,
	HIGHEST_PRIORITY = -20,
	CROWD_PER_CPU = 8
};

// From the tool.
struct news {
	pid_t pid;
	uint64_t time_ns;
	struct cal_program_end end;
};

// To the tool: once when ready, once when done.
struct answer {
	bool failed;
	enum cal_error_kind kind;
	char message[1024];
};

struct outlet {
	struct cal_output *output;
	struct cal_queue *frames;
	struct cal_error *error; // the writing thread's, until it has ended
	atomic_bool has_failed;
};

static void answer(int socket, struct cal_error *error)
{
	struct answer answer = { .failed = error, .kind = error ? error->kind : CAL_ERROR_FAILURE };
	snprintf(answer.message, sizeof(answer.message), "%s", error ? error->message : "");
	cal_error_free(error);
	send(socket, &answer, sizeof(answer), MSG_NOSIGNAL);
}

static void write_frame(void *context, void *item)
{
	struct outlet *outlet = context;
	CAL_AUTO_FREE struct cal_buffer *frame = item;
	if (!outlet->error)
		outlet->error = cal_output_write(outlet->output, frame->items, frame->count);
	outlet->has_failed = outlet->error != NULL;
	free(frame->items);
}

static struct cal_error *post_frame(void *context, struct cal_bytes bytes)
{
	struct outlet *outlet = context;
	struct cal_buffer *frame = CAL_NEW(struct cal_buffer);
	cal_buffer_append(frame, bytes.data, bytes.size);
	cal_queue_post(outlet->frames, frame, bytes.size);
	return NULL;
}

static void collect(void *collector, void *item)
{
	CAL_AUTO(cal_chunk) chunk = item;
	cal_collector_add(collector, chunk);
}

struct draining {
	struct cal_sampler *sampler;
	struct cal_queue *chunks;
	int64_t thread_count; // the program's
	bool is_urgent;
	struct cal_commands commands;
	uint64_t pause_ns; // until the next drain
};

// At real-time priority this thread would wake on the program's CPU even while another is idle. So it takes that
// priority, where allowed, only once it has been late or has a crowd of threads to compete with.
static void drain(struct draining *draining)
{
	struct cal_chunk *chunk = cal_sampler_drain(draining->sampler);
	cal_commands_read(&draining->commands, chunk);
	draining->pause_ns = TICK_NS;
	cal_array_each(exec, &draining->commands)
		draining->pause_ns = CAL_MIN(draining->pause_ns, FIRST_RECHECK_NS + chunk->horizon_ns - exec->exec_ns);
	draining->thread_count += chunk->births;
	bool is_crowded = draining->thread_count > CROWD_PER_CPU * (int64_t)cal_sampler_cpu_count(draining->sampler);
	if (!draining->is_urgent && (chunk->was_late || is_crowded)) {
		draining->is_urgent = true;
		sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	}
	cal_queue_post(draining->chunks, chunk, chunk->size);
}

static uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * CAL_NS_PER_S + (uint64_t)time.tv_usec * CAL_NS_PER_US;
}

// The socket is readable: the program has ended, or the tool has.
static void read_end(int socket, uint64_t start_ns, struct cal_run_end *end)
{
	struct news news;
	if (!cal_read_all(socket, &news, sizeof(news))) {
		end->damage = "the recorder was killed";
		return;
	}
	int status = news.end.wait_status;
	end->ending.wall_ns = news.time_ns - start_ns;
	end->ending.outcome = WIFSIGNALED(status) ? CAL_KILLED : CAL_EXITED;
	end->ending.code = (uint64_t)(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
	end->ending.user_ns = timeval_ns(news.end.usage.ru_utime);
	end->ending.kernel_ns = timeval_ns(news.end.usage.ru_stime);
}

static struct cal_run_end sample(struct cal_sampler *sampler, struct cal_queue *chunks, int socket, uint64_t start_ns,
				 uint64_t duration_ns, const struct outlet *outlet)
{
	struct draining draining = { .sampler = sampler, .chunks = chunks };
	uint64_t deadline_ns = duration_ns ? start_ns + duration_ns : UINT64_MAX;
	bool has_news = false;
	for (uint64_t now_ns = start_ns; !has_news && now_ns < deadline_ns && !outlet->has_failed;) {
		drain(&draining);
		has_news = cal_sampler_wait(sampler, socket, CAL_MIN(now_ns + draining.pause_ns, deadline_ns));
		now_ns = cal_monotonic_ns();
	}
	cal_sampler_stop(sampler);
	struct cal_run_end end = { .ending = { .wall_ns = cal_monotonic_ns() - start_ns,
					       .outcome = CAL_STILL_RUNNING } };
	if (has_news)
		read_end(socket, start_ns, &end);
	drain(&draining);
	free(draining.commands.items);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });

	struct cal_sampler_totals totals = cal_sampler_totals(sampler);
	end.cpu_ns = CAL_MAX(totals.cpu_ns, end.ending.user_ns + end.ending.kernel_ns);
	end.ending.lost_samples = totals.lost_samples;
	end.ending.lost_records = totals.lost_records;
	end.ending.throttles = totals.throttles;
	return end;
}

static struct cal_error *record(const struct cal_helper_job *job, struct cal_sampler *sampler,
				const struct cal_run_start *start, int socket)
{
	struct outlet outlet = { .output = job->output };
	CAL_TRY(cal_queue_start(write_frame, &outlet, QUEUE_SIZE, &outlet.frames));
	CAL_AUTO(cal_collector) collector = NULL;
	struct cal_queue *chunks = NULL;
	struct cal_error *error = cal_collector_new(start, post_frame, &outlet, &collector);
	if (!error)
		error = cal_queue_start(collect, collector, QUEUE_SIZE, &chunks);
	if (!error) {
		struct cal_run_end end = sample(sampler, chunks, socket, start->start_ns, job->duration_ns, &outlet);
		cal_queue_free(chunks);
		error = cal_collector_finish(collector, &end);
	}
	cal_queue_free(outlet.frames);
	return cal_error_first(error, outlet.error) ?: cal_output_finish(job->output);
}

static void stand_apart(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	setpriority(PRIO_PROCESS, 0, HIGHEST_PRIORITY); // where allowed
	cal_detach_descriptor(STDIN_FILENO);
	cal_detach_descriptor(STDOUT_FILENO);

	struct rlimit files;
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static void serve(const struct cal_helper_job *job, pid_t tool, int socket)
{
	stand_apart();
	CAL_AUTO(cal_sampler) sampler = NULL;
	answer(socket, cal_sampler_open(job->plan, tool, &sampler));
	struct news news;
	if (!sampler || !cal_read_all(socket, &news, sizeof(news)))
		return;
	const struct cal_run_start start = {
		.plan = job->plan,
		.stage = job->stage,
		.sees_kernel = cal_sampler_sees_kernel(sampler),
		.cpu_count = cal_sampler_cpu_count(sampler),
		.argv = job->argv,
		.pid = news.pid,
		.ppid = tool,
		.start_ns = news.time_ns,
	};
	answer(socket, record(job, sampler, &start, socket));
}

struct cal_error *cal_helper_start(struct cal_helper *helper, const struct cal_helper_job *job)
{
	pid_t tool = getpid();
	pid_t pid = cal_fork_connected(SOCK_SEQPACKET, &helper->socket);
	if (pid < 0)
		return cal_fail_errno("cannot start a process");
	if (!pid) {
		serve(job, tool, helper->socket);
		_exit(0);
	}
	helper->pid = pid;
	return cal_helper_result(helper);
}

void cal_helper_tell_started(const struct cal_helper *helper, pid_t pid, uint64_t start_ns)
{
	send(helper->socket, &(struct news){ .pid = pid, .time_ns = start_ns }, sizeof(struct news), MSG_NOSIGNAL);
}

void cal_helper_tell_ended(const struct cal_helper *helper, const struct cal_program_end *end)
{
	struct news news = { .time_ns = cal_monotonic_ns(), .end = *end };
	send(helper->socket, &news, sizeof(news), MSG_NOSIGNAL);
}

struct cal_error *cal_helper_result(const struct cal_helper *helper)
{
	// A helper that has ended with our last news unread resets the connection, but its answer is still there.
	struct answer answer;
	bool has_answer = cal_read_all(helper->socket, &answer, sizeof(answer));
	if (!has_answer && errno == ECONNRESET)
		has_answer = cal_read_all(helper->socket, &answer, sizeof(answer));
	if (!has_answer)
		return cal_fail("the recording process has died, so the stream is cut short");
	return answer.failed ? cal_error_new(answer.kind, "%s", answer.message) : NULL;
}

void cal_helper_release(struct cal_helper *helper)
{
	if (!helper->pid)
		return;
	cal_descriptor_close(&helper->socket);
	cal_reap(helper->pid);
	helper->pid = 0;
}
