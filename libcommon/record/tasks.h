// Follows processes and threads through the kernel's records, in order of time, and gives them their rows.
// A process here is one image: executing a program ends one and starts the next.
#pragma once

#include "cal/map.h"
#include "cal/tables.h"
#include "cal/target.h"
#include "kernel_record.h"

struct cal_live_process {
	struct cal_process row;
	uint64_t id; // 0 until something needs the row
	struct cal_space space;
	size_t thread_count; // that have not exited
	size_t users;	     // threads that point here
	bool is_loading;     // no instruction of its program has been sampled yet
	bool leader_has_exited;
	bool awaits_exec; // the root, before it executes the program
	uint64_t command_read_ns;
};

struct cal_live_thread {
	struct cal_live_process *process;
	struct cal_thread row;
	uint64_t id;
	bool has_exited;
	uint64_t sampled_ns;  // under this row
	uint64_t credited_ns; // to the rows that it had before, under other names and in other images
	uint64_t measured_ns; // of its whole life, on `measured_cpus` of the CPUs
	size_t measured_cpus;
	uint64_t earlier_id; // its row in the image before, or 0
	uint64_t end_ns;
	uint64_t creator_tid;
	int anchor; // see cal_anchor_open(); -1 for none
};

struct cal_tasks {
	// Set by the caller.
	struct cal_tables *tables;
	struct cal_mapped_files *files;
	uint64_t run;
	uint64_t start_ns; // on the monotonic clock
	size_t cpu_count;
	uint64_t sealed_processes;					 // the rows up to this id have been written
	void (*credit)(void *context, uint64_t thread, uint64_t cpu_ns); // at least once for each thread row
	void *context;

	struct cal_map processes; // by pid
	struct cal_map threads;	  // by tid
	uint64_t root_pid;
	struct cal_exit root_exit; // it waits for the status
};

void cal_tasks_add_root(struct cal_tasks *tasks, pid_t pid, pid_t ppid, uint64_t command);

// Takes any record but a sample.
void cal_tasks_update(struct cal_tasks *tasks, const struct cal_kernel_record *record);

struct cal_live_thread *cal_tasks_thread(struct cal_tasks *tasks, const struct cal_kernel_record *record);
uint64_t cal_tasks_thread_id(struct cal_tasks *tasks, struct cal_live_thread *thread);

// Accounts for what still runs, gives the root the run's outcome, and frees everything.
void cal_tasks_finish(struct cal_tasks *tasks, const struct cal_ending *ending);
