// Runs numbered jobs in forked processes. That is how code which is not thread-safe runs in parallel, and how a crash
// or an endless loop on a bad file costs one job and no more. The caller must have no other threads.
#pragma once

#include <sys/types.h>

#include "cal/array.h"
#include "cal/error.h"

// Like fork(), and gives each side its end of a close-on-exec socket of the given type.
pid_t cal_fork_connected(int socket_type, int *socket);

// Waits for a child, and returns its wait status.
int cal_reap(pid_t pid);

struct cal_jobs {
	size_t count;
	void *context;

	// In a worker, which sees the caller's memory as it was at the start. Appends the job's result.
	struct cal_error *(*run)(void *context, size_t job, struct cal_buffer *result);

	// In the caller, once for each job, in any order. `failure` is NULL or says why there is no result.
	// Both are borrowed; the result is aligned for any type.
	void (*collect)(void *context, size_t job, struct cal_bytes result, const char *failure);
};

void cal_jobs_run(const struct cal_jobs *jobs);
