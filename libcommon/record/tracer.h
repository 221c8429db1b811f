// Traces threads and all that they start, for what perf events cannot tell or where there are none. All calls come
// from one thread, and the kernel lets the tracees go when that ends: no stop is needed, or left behind.
#pragma once

#include "cal/file.h"
#include "chunk.h"
#include "plan.h"

struct cal_tracer;

// SIGCHLD must be blocked in all threads. The tracer lasts as long as the process.
CAL_CHECKED struct cal_error *cal_tracer_new(const struct cal_plan *plan, struct cal_tracer **out);

// Nothing happens if the thread is traced already, or has ended. It is not stopped before cal_tracer_work().
CAL_CHECKED struct cal_error *cal_tracer_seize(struct cal_tracer *tracer, pid_t pid, pid_t tid);
// The same for a process that waits to execute the program, which is where its measuring starts.
CAL_CHECKED struct cal_error *cal_tracer_add_root(struct cal_tracer *tracer, pid_t pid);
// Serves that process until it has executed the program, or `descriptor` is readable.
void cal_tracer_await(struct cal_tracer *tracer, int descriptor);

void cal_tracer_add_waits(const struct cal_tracer *tracer, struct cal_waits *waits);
// Serves the threads that have stopped, and looks at all if that is due. Returns when it next is.
uint64_t cal_tracer_work(struct cal_tracer *tracer);
// The size of the records so far.
size_t cal_tracer_backlog(const struct cal_tracer *tracer);
// Hands them over.
struct cal_chunk *cal_tracer_take(struct cal_tracer *tracer);
// Makes the last records.
void cal_tracer_finish(struct cal_tracer *tracer);
// Leaves no thread with a stop to come, or with a call that we have changed. It sees such calls to their end, until
// `descriptor` is readable; if that is -1, only briefly.
void cal_tracer_leave(struct cal_tracer *tracer, int descriptor);
