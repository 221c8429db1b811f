// Follows processes and threads through the kernel's records, in order of time, and gives them their rows.
// A process here is one image: executing a program ends one and starts the next.
#pragma once

#include "cal/map.h"

#include "cal/target.h"
#include "journal.h"
#include "kernel_record.h"

struct cal_live_process {
	struct cal_process row;
	uint64_t id;		  // 0 until something needs the row
	struct cal_space space;	  // of code
	struct cal_space regions; // of data, where their addresses are sampled
	size_t thread_count;	  // that have not exited
	size_t users;		  // threads that point here
	bool is_loading;	  // no instruction of its program has been sampled yet
	bool leader_has_exited;
	bool awaits_exec; // the root, before it executes the program
	uint64_t command_read_ns;
};

// Where a thread was last seen in one state: a stack, and the labels that go with it.
struct cal_sighting {
	uint64_t stack;
	uint64_t labels[4];
};

// The system call that a thread is in.
struct cal_open_call {
	uint64_t name;	   // 0 if there is none
	uint64_t start_ns; // between calls: when the last returned, from where its restart counts
	uint64_t stack;	   // 0 until it is known
	uint64_t last_name;
};

struct cal_live_thread {
	struct cal_live_process *process;
	struct cal_thread row;
	uint64_t id;
	bool has_exited;
	uint64_t sampled_ns;  // under this row
	uint64_t credited_ns; // to the rows that it had before, under other names and in other images
	uint64_t earlier_id;  // its row in the image before, or 0
	uint64_t end_ns;
	uint64_t creator_tid;
	int anchor; // see cal_anchor_open(); -1 for none
	bool is_in_region;
	struct cal_sighting running;
	struct cal_sighting waiting;
	struct cal_open_call call;

	uint64_t family; // the thread whose events it has inherited; 0 for the launcher
	size_t awaited_reads;
	struct cal_reading readings[]; // of its whole life, on the CPUs that have told
};

// Called at least once for each thread row. The last call for a thread's whole life `is_last`.
typedef void cal_task_credit(void *context, const struct cal_live_thread *thread, uint64_t id, uint64_t cpu_ns,
			     bool is_last);

struct cal_tasks {
	// Set by the caller.
	struct cal_journal *journal;
	struct cal_mapped_files *files;
	size_t counter_count;
	size_t reads_per_thread;
	// For records from a file, whose processes are not in /proc.
	bool is_replay;
	bool is_from_elsewhere;
	uint64_t latest_unix_ns; // by which they were all written

	cal_task_credit *credit; // NULL where nothing measures threads
	void *context;

	struct cal_map processes; // by pid
	struct cal_map threads;	  // by tid
	uint64_t root_pid;
	CAL_ARRAY(struct cal_exit) exits; // that wait for their status
	struct cal_map exit_places;	  // by pid, plus 1
};

void cal_tasks_add_root(struct cal_tasks *tasks, pid_t pid, pid_t ppid, uint64_t command);

// Takes any record but a sample.
void cal_tasks_update(struct cal_tasks *tasks, const struct cal_kernel_record *record);

struct cal_live_thread *cal_tasks_thread(struct cal_tasks *tasks, const struct cal_kernel_record *record);
uint64_t cal_tasks_thread_id(struct cal_tasks *tasks, struct cal_live_thread *thread);

// Stops waiting for what should have come by this time, of threads and processes that have ended.
void cal_tasks_sweep(struct cal_tasks *tasks, uint64_t time_ns);

// Accounts for what still runs, gives the root the run's outcome, and frees everything.
void cal_tasks_finish(struct cal_tasks *tasks, const struct cal_ending *ending);
