// Facts from /proc, and from the processor.
#include "cal/target.h"

#include <cpuid.h>
#include <elf.h>

#include "cal/cursor.h"
#include "cal/file.h"

enum {
	MAX_FILE_SIZE = 1 << 20
};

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

uint64_t cal_proc_random_bytes(pid_t tid)
{
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/auxv", tid);
	CAL_AUTO_ARRAY struct cal_buffer vector = { 0 };
	cal_read_file(path, MAX_FILE_SIZE, &vector);
	for (struct cal_cursor cursor = cal_cursor_over(cal_buffer_bytes(&vector)); cal_cursor_left(&cursor);) {
		uint64_t type = cal_cursor_u64(&cursor);
		uint64_t value = cal_cursor_u64(&cursor);
		if (type == AT_RANDOM)
			return value;
	}
	return 0;
}

uint64_t cal_proc_status(pid_t tid, const char *field)
{
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/status", tid);
	CAL_AUTO_FREE char *label = cal_format("\n%s:", field);
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	const char *line = cal_read_file(path, MAX_FILE_SIZE, &text) ? strstr(cal_buffer_text(&text), label) : NULL;
	const char *last = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
	return last ? strtoull(last, NULL, 10) : 0;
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
