// Facts from /proc, and from the processor.
#include "cal/target.h"

#include <cpuid.h>

#include "cal/file.h"

bool cal_proc_command(pid_t pid, size_t limit, struct cal_buffer *command)
{
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/cmdline", pid);
	return cal_read_file(path, limit, command);
}

bool cal_proc_cpu_ns(pid_t pid, pid_t tid, uint64_t *cpu_ns)
{
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/task/%d/schedstat", pid, tid);
	*cpu_ns = (uint64_t)cal_read_number(path, 0);
	return *cpu_ns;
}

// Reading /proc/cpuinfo can take 20 ms, while the kernel measures each CPU's frequency.
void cal_processor_name(char name[static 49])
{
	unsigned words[13] = { 0 };
	for (size_t leaf = 0; leaf < 3; leaf++) {
		unsigned *at = words + 4 * leaf;
		__get_cpuid(0x80000002 + (unsigned)leaf, at, at + 1, at + 2, at + 3);
	}
	const char *text = (const char *)words + strspn((const char *)words, " ");
	size_t length = strlen(text);
	while (length && text[length - 1] == ' ')
		length--;
	memcpy(name, text, length);
	name[length] = 0;
}
