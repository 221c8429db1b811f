#include "data.h"

#include "cal/resolver.h"
#include "stacks.h"

// The kernel keeps other mappings at least this far below the top of the main stack.
#define STACK_ROOM (UINT64_C(128) << 20)

// A stack's mapping grows only after the fault below it. The kernel does not tell where mremap() has put memory.
uint64_t cal_region_at(struct cal_tables *tables, const struct cal_space *regions, uint64_t address)
{
	const struct cal_mapping *region = cal_space_find(regions, address);
	if (region)
		return region->name;
	size_t next = cal_count_at_or_below(regions->items, regions->count, sizeof(*region), address);
	region = next < regions->count ? &regions->items[next] : NULL;
	if (region && region->end - address < STACK_ROOM && !strcmp(cal_string(tables, region->name), "[stack]"))
		return region->name;
	return cal_string_id(tables, cal_is_kernel_address(address) ? CAL_KERNEL_PATH : CAL_UNKNOWN_NAME);
}

// The kernel has two ways to say it: older processors set only a bit, and newer ones only a number.
const char *cal_memory_level(uint64_t data_source)
{
	static const struct level {
		uint64_t bits;
		uint64_t number;
		const char *name;
		const char *missed_name;
	} levels[] = {
		{ PERF_MEM_LVL_LFB, PERF_MEM_LVLNUM_LFB, "fill buffer", "beyond L1" },
		{ PERF_MEM_LVL_L1, PERF_MEM_LVLNUM_L1, "L1", "beyond L1" },
		{ PERF_MEM_LVL_L2, PERF_MEM_LVLNUM_L2, "L2", "beyond L2" },
		{ PERF_MEM_LVL_L3, PERF_MEM_LVLNUM_L3, "L3", "beyond L3" },
		{ 0, PERF_MEM_LVLNUM_L4, "L4", "beyond L4" },
		{ PERF_MEM_LVL_LOC_RAM, PERF_MEM_LVLNUM_RAM, "RAM", "RAM" },
		{ PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, 0, "remote RAM", "remote RAM" },
		{ PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, PERF_MEM_LVLNUM_ANY_CACHE, "another cache",
		  "another cache" },
		{ 0, PERF_MEM_LVLNUM_PMEM, "persistent memory", "persistent memory" },
		{ PERF_MEM_LVL_IO | PERF_MEM_LVL_UNC, 0, "uncached", "uncached" },
	};
	union perf_mem_data_src source = { .val = data_source };
	if (source.mem_remote && source.mem_lvl_num != PERF_MEM_LVLNUM_NA)
		return source.mem_lvl_num == PERF_MEM_LVLNUM_RAM ? "remote RAM" : "remote cache";
	bool has_missed = (source.mem_lvl & (PERF_MEM_LVL_HIT | PERF_MEM_LVL_MISS)) == PERF_MEM_LVL_MISS;
	for (const struct level *level = levels; level < levels + CAL_COUNT(levels); level++)
		if (source.mem_lvl & level->bits || (level->number && source.mem_lvl_num == level->number))
			return has_missed ? level->missed_name : level->name;
	return source.mem_op & (PERF_MEM_OP_LOAD | PERF_MEM_OP_STORE) ? CAL_UNKNOWN_NAME : "";
}
