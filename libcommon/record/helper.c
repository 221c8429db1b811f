// The main thread only drains the rings. A second one collects, and a third writes, so that neither unwinding a new
// library nor a slow reader downstream costs samples.
#include "helper.h"

#include <errno.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cal/queue.h"
#include "cal/workers.h"
#include "intake.h"

enum {
	QUEUE_SIZE = 256 << 20,
	HIGHEST_PRIORITY = -20
};

// From the tool.
struct news {
	pid_t pid;
	uint64_t time_ns;
	struct cal_program_end end;
};

// To the tool: when ready for a process, when ready for its program, and when done.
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

static uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * CAL_NS_PER_S + (uint64_t)time.tv_usec * CAL_NS_PER_US;
}

// The socket is readable: the program has ended, or the tool has.
static void read_end(int socket, uint64_t start_ns, struct cal_run_end *end)
{
	struct news news;
	if (!cal_read_all(socket, &news, sizeof(news))) {
		cal_losses_add_damage(&end->losses, cal_fail("the recorder was killed"));
		return;
	}
	int status = news.end.wait_status;
	end->ending.wall_ns = news.time_ns - start_ns;
	end->ending.outcome = WIFSIGNALED(status) ? CAL_KILLED : CAL_EXITED;
	end->ending.code = (uint64_t)(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
	end->ending.user_ns = timeval_ns(news.end.usage.ru_utime);
	end->ending.kernel_ns = timeval_ns(news.end.usage.ru_stime);
	end->cpu_ns = CAL_MAX(end->cpu_ns, end->ending.user_ns + end->ending.kernel_ns);
}

static void post_chunk(struct cal_queue *chunks, struct cal_chunk *chunk)
{
	cal_queue_post(chunks, chunk, chunk->size);
}

static struct cal_run_end sample(struct cal_intake *intake, struct cal_queue *chunks, int socket, uint64_t start_ns,
				 uint64_t duration_ns, const struct outlet *outlet)
{
	uint64_t deadline_ns = duration_ns ? start_ns + duration_ns : UINT64_MAX;
	bool has_news = false;
	while (!has_news && cal_monotonic_ns() < deadline_ns && !outlet->has_failed) {
		post_chunk(chunks, cal_intake_drain(intake));
		has_news = cal_intake_wait(intake, socket, deadline_ns);
	}
	struct cal_run_end end = { .ending = { .wall_ns = cal_monotonic_ns() - start_ns,
					       .outcome = CAL_STILL_RUNNING } };
	post_chunk(chunks, cal_intake_finish(intake, &end));
	if (has_news)
		read_end(socket, start_ns, &end);
	return end;
}

static struct cal_error *record(const struct cal_helper_job *job, struct cal_intake *intake,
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
		struct cal_run_end end =
			sample(intake, chunks, socket, start->start_ns, job->plan->measurement->duration_ns, &outlet);
		cal_queue_free(chunks);
		error = cal_collector_finish(collector, &end);
		cal_error_free(end.losses.damage);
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
	CAL_AUTO(cal_intake) intake = NULL;
	answer(socket, cal_intake_open(job->plan, tool, &intake));
	struct news news;
	if (!intake || !cal_read_all(socket, &news, sizeof(news)))
		return;
	answer(socket, cal_intake_add_root(intake, news.pid));
	if (!cal_read_all(socket, &news, sizeof(news)))
		return;

	CAL_AUTO_ARRAY struct cal_buffer command = { 0 };
	for (const char *const *argument = job->argv; *argument; argument++)
		cal_buffer_append(&command, *argument, strlen(*argument) + 1);
	struct cal_run_start start = {
		.plan = job->plan,
		.stage = job->stage,
		.command = cal_buffer_bytes(&command),
		.pid = news.pid,
		.ppid = tool,
		.start_ns = news.time_ns,
	};
	cal_intake_begin(intake, &start);
	answer(socket, record(job, intake, &start, socket));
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

struct cal_error *cal_helper_introduce(const struct cal_helper *helper, pid_t pid)
{
	cal_helper_tell_started(helper, pid, 0);
	return cal_helper_result(helper);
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
