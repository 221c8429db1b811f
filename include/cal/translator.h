// Runs traced x86-64 processes from a cache of translated code, which counts what they do. The caller is their tracer:
// it passes each of their stops on, from one thread.
#pragma once

#include <sys/user.h>

#include "cal/target.h"

// A place is where code comes from, whatever process runs it and whenever: an offset in a file, from that file's first
// place on; or, for generated code, its address, which is below all of those.
#define CAL_PLACES_PER_FILE (UINT64_C(1) << 40)
#define CAL_FIRST_FILE_PLACE (UINT64_C(1) << 47)

// Counts are terms of a sum modulo 2^64: a place may come several times.
struct cal_place_count {
	uint64_t place;
	uint64_t count;
};

struct cal_arc_count {
	uint64_t from; // 0 for the kernel, which starts programs and signal handlers; and for some returns
	uint64_t to;
	uint64_t count;
	uint64_t is_call;
};

// All that one thread has done.
struct cal_harvest {
	CAL_ARRAY(struct cal_place_count) instructions;
	CAL_ARRAY(struct cal_arc_count) arcs;
};

struct cal_translator_host {
	void *context;
	bool has_regions;
	// Whether to count in a module. Any thread may ask.
	bool (*counts_module)(const void *filter, const char *path);
	const void *filter;

	// The notice starts at the file's first place. It comes before any counts there.
	void (*add_file)(void *context, const struct cal_mapping_notice *notice, bool is_counted);
	void (*add_harvest)(void *context, pid_t pid, pid_t tid, const struct cal_harvest *harvest);
	// From now on the process is not counted.
	void (*add_gap)(void *context, pid_t pid, pid_t tid, const char *reason);
};

enum cal_stop_kind {
	CAL_STOP_BIRTH,
	CAL_STOP_EXEC,	 // the thread's last program has had its CAL_STOP_END
	CAL_STOP_SIGNAL, // which has a handler, or is fatal; or the trap that ends a step
	CAL_STOP_PAUSE,	 // after an interruption; with a signal, by job control, and the thread must stay stopped
	CAL_STOP_END,
};

struct cal_stop {
	enum cal_stop_kind kind;
	pid_t pid;
	pid_t tid;
	pid_t parent_pid;		    // at a birth: the process that the thread comes from
	int signal;			    // to be delivered; the translator may clear it
	struct user_regs_struct *registers; // at an end, unless NULL: they become the program's own
};

// How a thread is to go on.
enum cal_custody {
	CAL_NATIVE,
	CAL_TRANSLATED, // it cannot live without the translator
	CAL_STEPPING,	// likewise, and by a single step
	CAL_RELEASED,	// untraced
};

struct cal_translator;

// A table, so that only the tools that translate are linked with the translator.
struct cal_translator_calls {
	struct cal_translator *(*create)(const struct cal_translator_host *host);
	void (*free)(struct cal_translator *translator);
	enum cal_custody (*serve)(struct cal_translator *translator, struct cal_stop *stop);
	// Appends the threads that must be interrupted. The translator raises SIGCHLD when there are new ones.
	void (*work)(struct cal_translator *translator, struct cal_numbers *tids);
	// From now on, all threads return to native code. Returns whether they have.
	bool (*leave)(struct cal_translator *translator);
};

extern const struct cal_translator_calls cal_translator_calls;
