// Decodes the records that the kernel writes to perf rings.
#pragma once

#include <linux/perf_event.h>

#include "cal/arena.h"
#include "cal/array.h"

// Records of our own, which take their place among the kernel's.
enum {
	CAL_RECORD_COMMAND = 1000, // its name is a command line, and its count the time by which that was read
};

struct cal_kernel_record {
	uint64_t time_ns;
	uint64_t order; // of arrival, to break ties
	uint32_t type;	// PERF_RECORD_*
	uint16_t misc;
	uint32_t pid;
	uint32_t tid;
	uint64_t event_id;

	// What these hold depends on the type, as below. Each is borrowed.
	struct cal_bytes pieces[3];
	union {
		struct {
			uint64_t ip;
			uint64_t period;
			uint64_t register_abi;
			uint64_t register_mask;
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
		uint64_t count; // read, or lost
	};
};

enum {
	CAL_PIECE_CALL_CHAIN,
	CAL_PIECE_REGISTERS,
	CAL_PIECE_STACK
}; // of a sample; the stack's used part only
enum {
	CAL_PIECE_NAME,
	CAL_PIECE_BUILD_ID
}; // of a mapping or a command name

// `bytes` are one whole record of an event with these attributes. False if it is malformed.
bool cal_kernel_record_decode(const struct perf_event_attr *attributes, struct cal_bytes bytes,
			      struct cal_kernel_record *out);

// The records of a stretch of time, which all come after those of the chunk before.
struct cal_chunk {
	CAL_ARRAY(struct cal_kernel_record) records;
	struct cal_arena arena;
	size_t size;
	bool was_late;	     // a ring was more than half full
	uint64_t horizon_ns; // where the stretch ends
	int64_t births;	     // of threads, less their exits
};

// Copies the pieces too, each with a zero after it.
void cal_chunk_add(struct cal_chunk *chunk, struct cal_kernel_record record);
void cal_chunk_sort(struct cal_chunk *chunk);
void cal_chunk_free(struct cal_chunk *chunk);
CAL_DEFINE_AUTO(cal_chunk)
