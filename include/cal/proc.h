// What /proc says of processes, threads and the machine. A thread's id serves wherever a process's does.
#pragma once

#include <sys/types.h>

#include "cal/array.h"
#include "cal/error.h"

// Replaces the buffer's contents by one of a thread's files, such as "status".
bool cal_proc_read(pid_t tid, const char *name, struct cal_buffer *contents);
// Opens one, to read it again and again; -1 if that fails.
int cal_proc_open(pid_t tid, const char *name);
// Where one of its links leads, such as "exe"; "" if that is not known. The caller frees it.
char *cal_proc_link(pid_t tid, const char *name);

// The last number in a field of a status file, such as "TracerPid"; 0 if there is none.
uint64_t cal_status_field(struct cal_buffer *status, const char *field);
uint64_t cal_proc_status(pid_t tid, const char *field);

// What a thread is called in its own namespace.
static inline uint64_t cal_proc_own_tid(pid_t tid)
{
	return cal_proc_status(tid, "NSpid");
}

// The arguments of a process, each ended by a zero. There are none while it is being executed, and once it has ended.
bool cal_proc_command(pid_t pid, size_t limit, struct cal_buffer *command);
// The CPU time of a live thread.
bool cal_proc_cpu_ns(pid_t tid, uint64_t *cpu_ns);
// The part of it in the kernel, by the scheduler's ticks.
uint64_t cal_proc_kernel_ns(pid_t tid);
// An entry of its auxiliary vector, or 0.
uint64_t cal_proc_auxiliary(pid_t tid, uint64_t type);
// Where the kernel has put the random bytes of a thread's program (AT_RANDOM), at the top of the main stack; or 0.
uint64_t cal_proc_random_bytes(pid_t tid);

struct cal_maps_line {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t inode;
	const char *permissions; // such as "r-xp"
	const char *path;
};

// Cuts the next line off the text of a "maps" file.
bool cal_maps_next(char **rest, struct cal_maps_line *out);

// Each appends ids.
void cal_proc_list_processes(struct cal_numbers *pids);
void cal_proc_list_threads(pid_t pid, struct cal_numbers *tids);

// False for a zombie too.
bool cal_proc_is_alive(pid_t tid);

enum cal_disposition {
	CAL_SIGNAL_IGNORED,
	CAL_SIGNAL_STOPS,
	CAL_SIGNAL_KILLS,
	CAL_SIGNAL_HANDLED
};

// What the signal would do to the thread.
enum cal_disposition cal_proc_disposition(pid_t tid, int signal_number);
// Why this user may not watch a process, or with `traces` trace it; NULL if /proc shows no reason.
CAL_CHECKED struct cal_error *cal_proc_explain(pid_t pid, bool traces);

// The processor's model, or "".
void cal_processor_name(char name[static 49]);
