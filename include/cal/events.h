// Events by name, and the one door to perf_event_open.
#pragma once

#include <linux/perf_event.h>
#include <sched.h>
#include <sys/types.h>

#include "cal/arena.h"
#include "cal/array.h"
#include "cal/error.h"

// The seam: tests link their own of these two, to stand in for hardware.

// Returns a close-on-exec descriptor, or -1 with errno set.
struct cal_perf_target {
	pid_t pid;	// a thread; 0 for this one, or -1 for all
	int cpu;	// or -1 for any
	bool is_cgroup; // `pid` is the descriptor of one
};
int cal_perf_open(struct perf_event_attr *attributes, struct cal_perf_target target, int leader);
#define CAL_THREAD_TARGET(tid) ((struct cal_perf_target){ .pid = (tid), .cpu = -1 })
// Where sysfs is.
const char *cal_sysfs_path(void);

// Says why the kernel refused to open the named event with errno `cause`, and what would help.
CAL_CHECKED struct cal_error *cal_perf_explain(const struct perf_event_attr *attributes, const char *name, int cause)
	__attribute__((returns_nonnull));

enum cal_event_source {
	CAL_GENERIC_EVENT,
	CAL_SYSFS_EVENT,
	CAL_LIBRARY_EVENT,
	CAL_TRACEPOINT
};

struct cal_event_entry {
	enum cal_event_source source;
	const char *name;
	const char *other_name; // or NULL
	const char *unit;	// the PMU, or for a generic event its kind
	const char *meaning;
	const char *initials; // with a number if an earlier entry has the same
	int index;	      // in its source
};

// The events that have names. It is read from the sources as far as a search needs. There is one at a time.
struct cal_catalog {
	const char *other_processor; // set by the caller: libpfm4's name of one to list instead of this; or NULL
	CAL_ARRAY(struct cal_event_entry) entries;
	unsigned read_sources; // how many
	bool has_library;
	struct cal_arena arena;
};

// Reads all sources, the tracepoints only if asked. It moves the entries.
CAL_CHECKED struct cal_error *cal_catalog_read(struct cal_catalog *catalog, bool with_tracepoints);
void cal_catalog_release(struct cal_catalog *catalog);

// Whether this user may read tracefs.
bool cal_tracepoints_are_visible(void);

enum cal_level {
	CAL_BEST_LEVEL,
	CAL_USER_CODE,
	CAL_KERNEL_CODE,
	CAL_ALL_CODE
};

// How one kind of core counts an event.
struct cal_encoding {
	uint32_t type;
	uint64_t configs[3];
	uint64_t leader_config; // if it is not 0, the event works only in a group under this one of its unit
	bool is_for_some_cpus;
	cpu_set_t cpus;
};

enum {
	CAL_MAX_CORE_TYPES = 3,
	CAL_TRIAL_PERIOD = 1 << 20, // any unit that samples at all takes it
};

struct cal_event {
	char name[128];		      // as reports show it
	struct cal_event_entry entry; // zeroed for a code; its texts are the catalog's
	size_t encoding_count;
	struct cal_encoding encodings[CAL_MAX_CORE_TYPES];
	enum cal_level level;
	unsigned precision;
	bool is_clock;		// it counts nanoseconds of CPU time
	bool is_only_in_kernel; // so in user code it would count nothing
	bool is_foreign;	// it is another processor's
};

// Takes a name, a unique prefix, initials, rCODE, PMU/TERMS/, SYSTEM:TRACEPOINT or libpfm4's NAME:MASK, each
// perhaps followed by :user, :kernel or :all. If only the masks are wrong, `out` still gets its name and entry.
CAL_CHECKED struct cal_error *cal_event_resolve(struct cal_catalog *catalog, const char *text, struct cal_event *out);

// The name in reports of the generic event that the text stands for, in the same way; or NULL.
const char *cal_event_full_name(const char *text);
// With the first of its unit masks, if it needs one. Not for tracepoints.
CAL_CHECKED struct cal_error *cal_event_of_entry(struct cal_catalog *catalog, const struct cal_event_entry *entry,
						 struct cal_event *out);

// `base` with the event's selection, level and precision.
struct perf_event_attr cal_event_attributes(const struct cal_event *event, size_t encoding,
					    struct perf_event_attr base);

// Opens one of its encodings alone. If that needs a leader, *leader gets a descriptor to keep open; otherwise -1.
int cal_event_open(const struct cal_encoding *encoding, struct perf_event_attr *attributes,
		   struct cal_perf_target target, int *leader);
// Finds out whether this user can open the event with `base`, here, and settles its level.
CAL_CHECKED struct cal_error *cal_event_try(struct cal_event *event, struct perf_event_attr base);

// The encoding for a CPU; `encoding_count` if it has none.
size_t cal_event_encoding_for(const struct cal_event *event, int cpu);

// Whether the processor counts it, on a counter that others may have to share.
bool cal_event_needs_counter(const struct cal_event *event);
// Sets the name, level and kind of an event that perf has recorded. `perf_name` may be empty.
void cal_event_of_attributes(const struct perf_event_attr *attributes, const char *perf_name, struct cal_event *out);

// A list is events and the names of sets, separated by commas; formats/settings.md has the syntax.
struct cal_event_choice {
	struct cal_catalog *catalog;
	const struct cal_words *sets; // each "NAME: LIST"
	// Takes the event, each of which counts for `factor`, or says why it cannot be had.
	struct cal_error *(*take)(void *context, struct cal_event *event, uint64_t factor);
	void *context;
	struct cal_buffer *left_out; // gets the names of the optional items that could not be had
};
CAL_CHECKED struct cal_error *cal_events_choose(const struct cal_event_choice *choice, const char *list);

// Calls `found` for each of the unit masks and modifiers of an entry of libpfm4's.
void cal_event_each_attribute(const struct cal_event_entry *entry,
			      void (*found)(void *context, bool is_mask, const char *name, const char *meaning),
			      void *context);

void cal_online_cpus(struct cal_numbers *cpus);
