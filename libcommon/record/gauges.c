#include "gauges.h"

#include <unistd.h>

#include "cal/file.h"
#include "cal/intern.h"
#include "cal/proc.h"

enum {
	KILOBYTE = 1024,
	MAX_STATISTICS_SIZE = 16 << 20
};

// A process whose first thread has exited tells of its memory through the others.
void cal_gauges_read_memory(struct cal_gauges *gauges, const struct cal_census *census, struct cal_chunk *chunk)
{
	struct cal_map hashes = { 0 };
	CAL_AUTO_ARRAY struct cal_buffer status = { 0 };
	for (size_t i = 0; i < census->pids.capacity; i++) {
		uint32_t tid = (uint32_t)census->pids.slots[i].key;
		uint32_t pid = (uint32_t)census->pids.slots[i].value;
		bool speaks = tid == pid || !cal_map_get(&census->pids, pid);
		if (!pid || !speaks || cal_map_get(&hashes, pid) || !cal_proc_read((pid_t)tid, "status", &status))
			continue;
		struct cal_memory_usage usage = {
			.resident_bytes = KILOBYTE * cal_status_field(&status, "VmRSS"),
			.shared_bytes = KILOBYTE *
					(cal_status_field(&status, "RssFile") + cal_status_field(&status, "RssShmem")),
			.private_bytes = KILOBYTE * cal_status_field(&status, "RssAnon"),
			.peak_bytes = KILOBYTE * cal_status_field(&status, "VmHWM"),
		};
		uint64_t hash = cal_hash(&usage, sizeof(usage)) | 1;
		cal_map_set(&hashes, pid, hash);
		if (usage.resident_bytes && hash != cal_map_get(&gauges->memory_hashes, pid))
			cal_chunk_add_readings(chunk,
					       (struct cal_kernel_record){ .type = CAL_RECORD_MEMORY,
									   .time_ns = chunk->horizon_ns,
									   .pid = pid,
									   .tid = tid },
					       &usage, sizeof(usage));
	}
	cal_map_release(&gauges->memory_hashes);
	gauges->memory_hashes = hashes;
}

// After "cpuN" come the ticks of user, nice, system, idle, iowait, irq, softirq and steal.
static struct cal_cpu_use parse_ticks(char *at)
{
	uint64_t times_ns[8];
	for (size_t i = 0; i < CAL_COUNT(times_ns); i++)
		times_ns[i] = strtoull(at, &at, 10) * (CAL_NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
	return (struct cal_cpu_use){ times_ns[0] + times_ns[1], times_ns[2] + times_ns[5] + times_ns[6],
				     times_ns[3] + times_ns[4], times_ns[7] };
}

static uint64_t advance(uint64_t *last, uint64_t now)
{
	uint64_t change = now - CAL_MIN(now, *last);
	*last += change;
	return change;
}

void cal_gauges_read_cpus(struct cal_gauges *gauges, struct cal_chunk *chunk)
{
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	cal_read_file("/proc/stat", MAX_STATISTICS_SIZE, &text);
	for (char *at = cal_buffer_text(&text); (at = strstr(at, "\ncpu"));) {
		at += strlen("\ncpu");
		uint32_t cpu = (uint32_t)strtoul(at, &at, 10);
		struct cal_cpu_use now = parse_ticks(at);
		struct cal_cpu_use *last = &cal_array_at(&gauges->cpus, cpu);
		bool is_first = !(last->user_ns + last->kernel_ns + last->idle_ns);
		struct cal_cpu_use use = { advance(&last->user_ns, now.user_ns),
					   advance(&last->kernel_ns, now.kernel_ns),
					   advance(&last->idle_ns, now.idle_ns),
					   advance(&last->stolen_ns, now.stolen_ns) };
		if (!is_first)
			cal_chunk_add_readings(chunk,
					       (struct cal_kernel_record){ .type = CAL_RECORD_CPU_USE,
									   .time_ns = chunk->horizon_ns,
									   .cpu = cpu },
					       &use, sizeof(use));
	}
}
