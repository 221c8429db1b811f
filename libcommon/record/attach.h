// Gets hold of every thread of processes that are running, and may be starting threads meanwhile.
#pragma once

#include "sampler.h"
#include "tracer.h"

struct cal_attachment {
	const struct cal_plan *plan;
	const struct cal_numbers *pids;
	bool with_descendants;
	struct cal_sampler *sampler; // either may be NULL
	struct cal_tracer *tracer;
	uint64_t start_ns;
};

// The chunk gets what /proc says of the threads, and the records of the time that this takes.
CAL_CHECKED struct cal_error *cal_attach(const struct cal_attachment *attachment, struct cal_chunk *chunk);
