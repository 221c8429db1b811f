// Decodes the records that the kernel writes to perf rings, and that perf keeps in its files.
#pragma once

#include <linux/perf_event.h>

#include "cal/array.h"

// Records of our own, which take their place among the kernel's.
enum {
	// Its name is a command line, and its count the time by which that was read. It may have the executable.
	CAL_RECORD_COMMAND = 1000,
	CAL_RECORD_THREAD,   // one that was there before, with its name
	CAL_RECORD_CPU_TIME, // the count is that of the thread's whole life, at the end
	CAL_RECORD_STATUS,   // the count is the wait status of a process that has ended
	CAL_RECORD_REGION,   // the thread enters one if the count is 1, and leaves if it is 0
	CAL_RECORD_MEMORY,   // its readings are a struct cal_memory_usage
	CAL_RECORD_CPU_USE,  // likewise a struct cal_cpu_use, since the CPU's last

	// These are like samples. The first two have a struct cal_wall_times as their values, and no registers if the
	// thread is where it last was.
	CAL_RECORD_RUNNING,
	CAL_RECORD_WAITING, // its raw piece is the kind, the object and the holder, each ended by a zero
	CAL_RECORD_FAILURE, // its period is the signal
	CAL_RECORD_CALLER,  // of the system call that the thread is in
	CAL_RECORD_CALL,    // these two have the raw piece of the tracepoints raw_syscalls:sys_enter and sys_exit
	CAL_RECORD_RETURN,

	// These have a struct cal_reading for each counted event.
	CAL_RECORD_COUNTS,   // more of the thread's
	CAL_RECORD_INTERVAL, // of all threads, since the last
	CAL_RECORD_TOTALS,   // of the family that the tid names, at the end

	// These are the translator's.
	CAL_RECORD_CODE,    // like a mapping, of a file's places; its misc says whether they are counted
	CAL_RECORD_HARVEST, // it has a thread's instructions and arcs
	CAL_RECORD_GAP,	    // its name says why the process is counted no further
};

#define CAL_FORMAT_LOST (1 << 4) // PERF_FORMAT_LOST, since Linux 6.0

// A count, and for how long it was wanted and had a counter.
struct cal_reading {
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
};

struct cal_wall_times {
	uint64_t looks;
	uint64_t running_ns;
	uint64_t runnable_ns;
	uint64_t blocked_ns;
};

struct cal_memory_usage {
	uint64_t resident_bytes;
	uint64_t shared_bytes;
	uint64_t private_bytes;
	uint64_t peak_bytes;
};

struct cal_cpu_use {
	uint64_t user_ns;
	uint64_t kernel_ns;
	uint64_t idle_ns;
	uint64_t stolen_ns;
};

struct cal_raw_call {
	uint64_t common;
	int64_t number;
	int64_t result;
};

// Of a sample.
enum {
	CAL_PIECE_CALL_CHAIN,
	CAL_PIECE_REGISTERS,
	CAL_PIECE_STACK, // its used part only
	CAL_PIECE_BRANCHES,
	CAL_PIECE_VALUES, // of counters, in the kernel's format; in a row of a trace, their changes
	CAL_PIECE_RAW,
	CAL_PIECE_COUNT
};

// Of a mapping or a command name, and of our records of counts.
enum {
	CAL_PIECE_NAME,
	CAL_PIECE_BUILD_ID,
	CAL_PIECE_EXECUTABLE = 1,
	CAL_PIECE_READINGS = 0,
	CAL_PIECE_INSTRUCTIONS = 0,
	CAL_PIECE_ARCS
};

struct cal_kernel_record {
	uint64_t time_ns;
	uint32_t type; // PERF_RECORD_*
	uint16_t misc;
	uint16_t event;	 // its place among the plan's sampled events, or among the counted ones
	uint32_t stream; // samples of one stream come at a steady pace
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	struct cal_bytes pieces[CAL_PIECE_COUNT]; // borrowed
	union {
		struct {
			uint64_t ip;
			uint64_t period;
			uint64_t data_address;
			uint64_t data_source;
			uint64_t register_mask;
			uint32_t latency;
			uint8_t register_abi;
			uint8_t origin; // of a trigger
			bool is_past;	// the instruction before the program counter is the one that counts
		} sample;
		struct {
			uint64_t start;
			uint64_t size;
			uint64_t file_offset;
			uint64_t inode;
		} mapping;
		struct {
			uint32_t pid;
			uint32_t tid;
		} parent;
		struct {
			uint32_t ppid;
			bool is_root;
			uint64_t cpu_ns; // so far
		} thread;
		struct cal_reading reading;
		uint64_t count; // lost
	};
};

// How the records of one of the kernel's events are laid out, and whose they are.
struct cal_record_shape {
	struct perf_event_attr attributes;
	uint16_t event;
	uint32_t stream;
	uint32_t own_type; // what its samples become; or 0
};

// `bytes` are one whole record. False if it is malformed.
bool cal_kernel_record_decode(const struct cal_record_shape *shape, struct cal_bytes bytes,
			      struct cal_kernel_record *out);

// The id of the event that wrote a record, or 0. Events that share a ring or a file keep it in the same place.
uint64_t cal_kernel_record_id(const struct perf_event_attr *attributes, struct cal_bytes bytes);

// One counter in what read() gives, or a sample's values.
struct cal_counter_value {
	struct cal_reading reading;
	uint64_t id;
	uint64_t lost;
};

// False if there are no more than `index`.
bool cal_counter_value_at(uint64_t read_format, struct cal_bytes bytes, size_t index, struct cal_counter_value *out);

// Adds what the same event has counted on another CPU, where it was enabled for the same time.
static inline void cal_reading_add_cpu(struct cal_reading *sum, struct cal_reading part)
{
	sum->value += part.value;
	sum->enabled_ns = CAL_MAX(sum->enabled_ns, part.enabled_ns);
	sum->running_ns += part.running_ns;
}

static inline void cal_reading_add(struct cal_reading *sum, struct cal_reading part)
{
	sum->value += part.value;
	sum->enabled_ns += part.enabled_ns;
	sum->running_ns += part.running_ns;
}

static inline struct cal_reading cal_reading_since(struct cal_reading now, struct cal_reading before)
{
	return (struct cal_reading){ now.value - CAL_MIN(now.value, before.value),
				     now.enabled_ns - CAL_MIN(now.enabled_ns, before.enabled_ns),
				     now.running_ns - CAL_MIN(now.running_ns, before.running_ns) };
}

static inline bool cal_is_in_kernel(const struct cal_kernel_record *record)
{
	return (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

static inline bool cal_is_exec(const struct cal_kernel_record *record)
{
	return record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
}
