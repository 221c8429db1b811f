// The main thread only drains the rings. A second one collects, and a third writes, so that neither unwinding a new
// library nor a slow reader downstream costs samples.
#include "helper.h"

#include <errno.h>

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cal/queue.h"
#include "cal/workers.h"
#include "statuses.h"

enum {
	QUEUE_SIZE = 256 << 20,
	HIGHEST_PRIORITY = -20
};

// From the tool.
struct news {
	pid_t pid;
	uint64_t time_ns;
	bool has_end;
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
	if (!news.has_end)
		return;
	end->ending.wall_ns = news.time_ns - start_ns;
	end->ending.outcome = cal_outcome_of(news.end.wait_status);
	end->ending.code = cal_outcome_code(news.end.wait_status);
	end->ending.user_ns = timeval_ns(news.end.usage.ru_utime);
	end->ending.kernel_ns = timeval_ns(news.end.usage.ru_stime);
	end->cpu_ns = CAL_MAX(end->cpu_ns, end->ending.user_ns + end->ending.kernel_ns);
}

static void post_chunk(struct cal_queue *chunks, struct cal_chunk *chunk)
{
	cal_queue_post(chunks, chunk, chunk->size);
}

// What the thread that measures leaves for the end.
struct recording {
	const struct cal_helper_job *job;
	int socket;
	struct cal_intake *intake;
	struct outlet outlet;
	struct cal_collector *collector;
	struct cal_queue *chunks;
	struct cal_run_end end;
	struct cal_error *error;
	bool outlasts_recording; // the program does, and the tool waits for it
	sem_t is_recorded;
};

// The duration counts from when all threads are being measured.
static void sample(struct recording *recording, uint64_t start_ns, uint64_t ready_ns)
{
	const struct cal_measurement *measurement = recording->job->plan->measurement;
	uint64_t deadline_ns = measurement->has_duration ? ready_ns + measurement->duration_ns : UINT64_MAX;
	struct cal_intake *intake = recording->intake;
	bool has_news = false;
	do {
		post_chunk(recording->chunks, cal_intake_drain(intake));
		has_news = !cal_intake_end_ns(intake) && cal_intake_wait(intake, recording->socket, deadline_ns);
	} while (!has_news && !cal_intake_end_ns(intake) && cal_monotonic_ns() < deadline_ns &&
		 !recording->outlet.has_failed);

	struct cal_run_end *end = &recording->end;
	end->ending.wall_ns = (cal_intake_end_ns(intake) ?: cal_monotonic_ns()) - start_ns;
	end->ending.outcome = cal_intake_end_ns(intake) || (measurement->scope && !recording->job->subject->launcher)
				      ? CAL_OUTCOME_UNKNOWN
				      : CAL_STILL_RUNNING;
	post_chunk(recording->chunks, cal_intake_finish(intake, end));
	if (has_news)
		read_end(recording->socket, start_ns, end);
	recording->outlasts_recording = !has_news && recording->job->subject->launcher;
}

// Returns whether the tool has started the run.
static bool prepare(struct recording *recording, struct news *news)
{
	const struct cal_helper_job *job = recording->job;
	answer(recording->socket, cal_intake_open(job->plan, job->subject, &recording->intake));
	if (!cal_read_all(recording->socket, news, sizeof(*news)))
		return false;
	if (!job->subject->launcher)
		return true;
	answer(recording->socket, cal_intake_add_root(recording->intake, news->pid));
	cal_intake_await_root(recording->intake, recording->socket);
	return cal_read_all(recording->socket, news, sizeof(*news));
}

static void run(struct recording *recording)
{
	const struct cal_helper_job *job = recording->job;
	struct news news;
	if (!prepare(recording, &news))
		return;
	struct cal_run_start start = { .plan = job->plan,
				       .stage = job->stage,
				       .command = job->command,
				       .pid = news.pid,
				       .ppid = job->subject->launcher,
				       .start_ns = news.time_ns };
	cal_intake_begin(recording->intake, &start);
	recording->error = cal_queue_start(write_frame, &recording->outlet, QUEUE_SIZE, &recording->outlet.frames);
	recording->error =
		recording->error ?: cal_collector_new(&start, post_frame, &recording->outlet, &recording->collector);
	recording->error =
		recording->error ?: cal_queue_start(collect, recording->collector, QUEUE_SIZE, &recording->chunks);
	if (!recording->error)
		sample(recording, start.start_ns, news.time_ns);
}

static void *measure(void *context)
{
	struct recording *recording = context;
	run(recording);
	sem_post(&recording->is_recorded);
	cal_intake_leave(recording->intake, recording->outlasts_recording ? recording->socket : -1);
	return NULL;
}

static struct cal_error *finish(struct recording *recording)
{
	struct cal_error *error = recording->error;
	cal_queue_free(recording->chunks);
	if (!error)
		error = cal_collector_finish(recording->collector, &recording->end);
	cal_queue_free(recording->outlet.frames);
	return cal_error_first(error, recording->outlet.error) ?: cal_output_finish(recording->job->output);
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

// The tracees are let go when their tracing thread ends, which must not wait for a slow reader.
static void serve(const struct cal_helper_job *job, int socket)
{
	stand_apart();

	struct recording recording = { .job = job, .socket = socket, .outlet.output = job->output };
	pthread_t thread = 0;
	sem_init(&recording.is_recorded, false, 0);
	if (!cal_plan_traces(job->plan))
		measure(&recording);
	else if (pthread_create(&thread, NULL, measure, &recording))
		recording.error = cal_fail("cannot start a thread");
	else
		sem_wait(&recording.is_recorded);
	if (recording.error || recording.chunks)
		answer(socket, finish(&recording));
	cal_collector_free(recording.collector);
	if (thread)
		pthread_join(thread, NULL);
}

struct cal_error *cal_helper_start(struct cal_helper *helper, const struct cal_helper_job *job)
{

	pid_t pid = cal_fork_connected(SOCK_SEQPACKET, &helper->socket);
	if (pid < 0)
		return cal_fail_errno("cannot start a process");
	if (!pid) {
		serve(job, helper->socket);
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
	struct news news = { .time_ns = cal_monotonic_ns(),
			     .has_end = end,
			     .end = end ? *end : (struct cal_program_end){ 0 } };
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
