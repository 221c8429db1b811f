#include "cal/workers.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cal/file.h"

enum {
	MAX_WORKERS = 8,
	JOB_CPU_LIMIT_S = 120,
	// A worker has its next job at hand when it finishes one, so it never waits for the caller.
	JOBS_AHEAD = 2,
};

struct reply {
	uint64_t size;
	uint64_t failed; // the bytes that follow are a message
};

struct worker {
	pid_t pid; // 0 while there is no process
	int socket;
	size_t jobs[JOBS_AHEAD]; // given to it and not yet answered, oldest first
	size_t job_count;
};

struct pool {
	const struct cal_jobs *jobs;
	struct worker workers[MAX_WORKERS];
	size_t size;
	size_t next_job;
	size_t collected;
	struct cal_buffer result;
};

pid_t cal_fork_connected(int socket_type, int *socket)
{
	int sockets[2];
	if (socketpair(AF_UNIX, socket_type | SOCK_CLOEXEC, 0, sockets))
		return -1;
	CAL_AUTO_CLOSE int parents = sockets[0];
	CAL_AUTO_CLOSE int childs = sockets[1];
	pid_t pid = fork();
	if (pid >= 0)
		*socket = cal_descriptor_take(pid ? &parents : &childs);
	return pid;
}

int cal_reap(pid_t pid)
{
	int status = 0;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return status;
}

static _Noreturn void serve(const struct cal_jobs *jobs, int socket)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(SIGINT, SIG_IGN);
	signal(SIGPROF, SIG_DFL);

	struct cal_buffer result = { 0 };
	size_t job = 0;
	while (cal_read_all(socket, &job, sizeof(job))) {
		setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = JOB_CPU_LIMIT_S }, NULL);
		result.count = 0;
		CAL_AUTO(cal_error) error = jobs->run(jobs->context, job, &result);
		if (error) {
			result.count = 0;
			cal_buffer_append_text(&result, error->message);
		}
		struct reply reply = { result.count, error != NULL };
		if (!cal_write_all(socket, &reply, sizeof(reply)) || !cal_write_all(socket, result.items, result.count))
			break;
	}
	_exit(0);
}

// If the worker has died this fails, and reading its reply finds out why.
static void send_job(const struct worker *worker, size_t job)
{
	send(worker->socket, &job, sizeof(job), MSG_NOSIGNAL);
}

static bool start(const struct pool *pool, struct worker *worker)
{
	pid_t pid = cal_fork_connected(SOCK_STREAM, &worker->socket);
	if (pid < 0)
		return false;
	if (!pid)
		serve(pool->jobs, worker->socket);
	worker->pid = pid;
	for (size_t i = 0; i < worker->job_count; i++)
		send_job(worker, worker->jobs[i]);
	return true;
}

// Returns the wait status.
static int stop(struct worker *worker)
{
	shutdown(worker->socket, SHUT_RDWR); // its siblings hold copies of this end
	cal_descriptor_close(&worker->socket);
	int status = cal_reap(worker->pid);
	worker->pid = 0;
	return status;
}

static void collect_oldest(struct pool *pool, struct worker *worker, const char *failure)
{
	size_t job = worker->jobs[0];
	memmove(worker->jobs, worker->jobs + 1, --worker->job_count * sizeof(job));
	pool->collected++;
	struct cal_bytes result = { pool->result.items, failure ? 0 : pool->result.count };
	pool->jobs->collect(pool->jobs->context, job, result, failure);
}

static void receive(struct pool *pool, struct worker *worker)
{
	struct reply reply;
	if (cal_read_all(worker->socket, &reply, sizeof(reply))) {
		cal_array_reserve(&pool->result, reply.size);
		pool->result.count = reply.size;
		if (cal_read_all(worker->socket, pool->result.items, reply.size)) {
			collect_oldest(pool, worker, reply.failed ? cal_buffer_text(&pool->result) : NULL);
			return;
		}
	}
	int status = stop(worker);
	bool timed_out = WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF;
	collect_oldest(pool, worker, timed_out ? "reading it took too long" : "the process that read it died");
}

// Deals one more job to each worker that holds fewer than `depth`.
static void deal(struct pool *pool, size_t depth)
{
	for (struct worker *worker = pool->workers; worker < pool->workers + pool->size; worker++) {
		if (worker->job_count >= depth || pool->next_job == pool->jobs->count)
			continue;
		worker->jobs[worker->job_count++] = pool->next_job;
		if (worker->pid)
			send_job(worker, pool->next_job);
		pool->next_job++;
	}
}

static void await_replies(struct pool *pool)
{
	struct pollfd waits[MAX_WORKERS];
	bool any_busy = false;
	for (size_t i = 0; i < pool->size; i++) {
		struct worker *worker = &pool->workers[i];
		if (worker->job_count && !worker->pid && !start(pool, worker)) {
			CAL_AUTO(cal_error) error = cal_fail_errno("cannot start a process to read it");
			collect_oldest(pool, worker, error->message);
		}
		bool busy = worker->pid && worker->job_count;
		waits[i] = (struct pollfd){ .fd = busy ? worker->socket : -1, .events = POLLIN };
		any_busy |= busy;
	}
	if (!any_busy || poll(waits, pool->size, -1) <= 0)
		return;
	for (size_t i = 0; i < pool->size; i++)
		if (waits[i].revents)
			receive(pool, &pool->workers[i]);
}

static size_t usable_cpus(void)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_WORKERS : (size_t)CPU_COUNT(&cpus);
}

void cal_jobs_run(const struct cal_jobs *jobs)
{
	size_t cpus = usable_cpus();
	struct pool pool = { .jobs = jobs, .size = CAL_MIN(cpus, MAX_WORKERS) };
	while (pool.collected < jobs->count) {
		for (size_t depth = 1; depth <= JOBS_AHEAD; depth++)
			deal(&pool, depth);
		await_replies(&pool);
	}
	for (size_t i = 0; i < pool.size; i++)
		if (pool.workers[i].pid)
			stop(&pool.workers[i]);
	free(pool.result.items);
}
