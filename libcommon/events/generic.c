// The events that the kernel names for every processor, and its own software events.
#include "sources.h"

struct generic {
	const char *names[2];
	uint32_t type;
	uint64_t config;
	const char *meaning;
};

// clang-format off
#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define CACHE(cache, operation, result) PERF_TYPE_HW_CACHE, \
	PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | PERF_COUNT_HW_CACHE_RESULT_##result << 16

// Where initials collide the earlier event gets them, so add only at the end.
static const struct generic generics[] = {
	{ { "cycles", "cpu-cycles" }, HARDWARE(CPU_CYCLES), "Processor cycles, at whatever clock rate" },
	{ { "instructions" }, HARDWARE(INSTRUCTIONS), "Instructions retired" },
	{ { "cache-references" }, HARDWARE(CACHE_REFERENCES), "Accesses to the last-level cache, on most processors" },
	{ { "cache-misses" }, HARDWARE(CACHE_MISSES), "Misses in the last-level cache, on most processors" },
	{ { "branches", "branch-instructions" }, HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired" },
	{ { "branch-misses" }, HARDWARE(BRANCH_MISSES), "Branches mispredicted" },
	{ { "bus-cycles" }, HARDWARE(BUS_CYCLES), "Cycles of the bus clock" },
	{ { "stalled-cycles-frontend", "idle-cycles-frontend" }, HARDWARE(STALLED_CYCLES_FRONTEND), "Cycles in which nothing was decoded" },
	{ { "stalled-cycles-backend", "idle-cycles-backend" }, HARDWARE(STALLED_CYCLES_BACKEND), "Cycles in which nothing could execute" },
	{ { "ref-cycles" }, HARDWARE(REF_CPU_CYCLES), "Cycles at the nominal clock rate" },
	{ { "cpu-clock" }, SOFTWARE(CPU_CLOCK), "CPU time in nanoseconds, by the CPU's timer" },
	{ { "task-clock" }, SOFTWARE(TASK_CLOCK), "CPU time in nanoseconds, by the task's clock" },
	{ { "page-faults", "faults" }, SOFTWARE(PAGE_FAULTS), "Page faults" },
	{ { "context-switches" }, SOFTWARE(CONTEXT_SWITCHES), "Times that a thread left its CPU" },
	{ { "cpu-migrations", "migrations" }, SOFTWARE(CPU_MIGRATIONS), "Times that a thread moved to another CPU" },
	{ { "minor-faults" }, SOFTWARE(PAGE_FAULTS_MIN), "Page faults that needed no disk" },
	{ { "major-faults" }, SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that waited for a disk" },
	{ { "alignment-faults" }, SOFTWARE(ALIGNMENT_FAULTS), "Unaligned accesses that the kernel fixed; none on x86" },
	{ { "emulation-faults" }, SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated" },
	{ { "l1-dcache-loads" }, CACHE(L1D, READ, ACCESS), "Loads from the first-level data cache" },
	{ { "l1-dcache-load-misses" }, CACHE(L1D, READ, MISS), "Loads that missed the first-level data cache" },
	{ { "l1-dcache-stores" }, CACHE(L1D, WRITE, ACCESS), "Stores to the first-level data cache" },
	{ { "l1-dcache-store-misses" }, CACHE(L1D, WRITE, MISS), "Stores that missed the first-level data cache" },
	{ { "l1-dcache-prefetches" }, CACHE(L1D, PREFETCH, ACCESS), "Prefetches into the first-level data cache" },
	{ { "l1-icache-loads" }, CACHE(L1I, READ, ACCESS), "Fetches from the instruction cache" },
	{ { "l1-icache-load-misses" }, CACHE(L1I, READ, MISS), "Fetches that missed the instruction cache" },
	{ { "llc-loads" }, CACHE(LL, READ, ACCESS), "Loads from the last-level cache" },
	{ { "llc-load-misses" }, CACHE(LL, READ, MISS), "Loads that missed the last-level cache" },
	{ { "llc-stores" }, CACHE(LL, WRITE, ACCESS), "Stores to the last-level cache" },
	{ { "llc-store-misses" }, CACHE(LL, WRITE, MISS), "Stores that missed the last-level cache" },
	{ { "dtlb-loads" }, CACHE(DTLB, READ, ACCESS), "Loads that looked in the data TLB" },
	{ { "dtlb-load-misses" }, CACHE(DTLB, READ, MISS), "Loads that missed the data TLB" },
	{ { "dtlb-stores" }, CACHE(DTLB, WRITE, ACCESS), "Stores that looked in the data TLB" },
	{ { "dtlb-store-misses" }, CACHE(DTLB, WRITE, MISS), "Stores that missed the data TLB" },
	{ { "itlb-loads" }, CACHE(ITLB, READ, ACCESS), "Fetches that looked in the instruction TLB" },
	{ { "itlb-load-misses" }, CACHE(ITLB, READ, MISS), "Fetches that missed the instruction TLB" },
	{ { "branch-loads" }, CACHE(BPU, READ, ACCESS), "Look-ups in the branch predictor" },
	{ { "branch-load-misses" }, CACHE(BPU, READ, MISS), "Look-ups that the branch predictor got wrong" },
	{ { "node-loads" }, CACHE(NODE, READ, ACCESS), "Loads from memory" },
	{ { "node-load-misses" }, CACHE(NODE, READ, MISS), "Loads from another NUMA node's memory" },
};
// clang-format on

void cal_generic_list(struct cal_catalog *catalog)
{
	for (const struct generic *generic = generics; generic < generics + CAL_COUNT(generics); generic++)
		cal_array_push(&catalog->entries,
			       (struct cal_event_entry){
				       .source = CAL_GENERIC_EVENT,
				       .name = generic->names[0],
				       .other_name = generic->names[1],
				       .unit = generic->type == PERF_TYPE_SOFTWARE ? "software" : "hardware",
				       .meaning = generic->meaning,
				       .index = (int)(generic - generics),
			       });
}

void cal_generic_encode(const struct cal_event_entry *entry, struct cal_event *event)
{
	const struct generic *generic = &generics[entry->index];
	event->encodings[0] = (struct cal_encoding){ .type = generic->type, .configs = { generic->config } };
	event->encoding_count = 1;
	if (generic->type != PERF_TYPE_SOFTWARE)
		cal_sysfs_spread_over_cores(event);
}

void cal_generic_classify(struct cal_event *event)
{
	uint64_t config = event->encodings[0].configs[0];
	if (event->encodings[0].type != PERF_TYPE_SOFTWARE)
		return;
	event->is_clock = config == PERF_COUNT_SW_CPU_CLOCK || config == PERF_COUNT_SW_TASK_CLOCK;
	event->is_only_in_kernel = config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS;
}

// The upper half of a generic hardware event's code names a kind of core.
const char *cal_generic_name(uint32_t type, uint64_t config)
{
	for (const struct generic *generic = generics; generic < generics + CAL_COUNT(generics); generic++)
		if (generic->type == type && generic->config == (uint32_t)config)
			return generic->names[0];
	return NULL;
}
