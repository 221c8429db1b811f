// Makes the records that the kernel would have written, from what /proc says of a process now.
#pragma once

#include <sys/types.h>

#include "chunk.h"

// Each takes the time, pid and tid of its records from `model`.

// A CAL_RECORD_THREAD, which must come before the others of its process. False if the thread has ended.
bool cal_describe_thread(struct cal_chunk *chunk, struct cal_kernel_record model);
// A PERF_RECORD_COMM.
void cal_describe_name(struct cal_chunk *chunk, struct cal_kernel_record model);
// Its command line and its executable.
void cal_describe_program(struct cal_chunk *chunk, struct cal_kernel_record model);
// Its mappings of code, and `with_data` the rest. It adds nothing if those of code still have the hash in *known,
// which it updates.
void cal_describe_mappings(struct cal_chunk *chunk, struct cal_kernel_record model, bool with_data, uint64_t *known);

// All processes, with all their threads.
void cal_describe_system(struct cal_chunk *chunk, uint64_t time_ns, bool with_data);
