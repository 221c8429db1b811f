#include "cal/proc.h"

#include <cpuid.h>
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "cal/cursor.h"
#include "cal/file.h"
#include "cal/options.h"

enum {
	MAX_FILE_SIZE = 256 << 20,
	KERNEL_TIME_FIELD = 15,
	YAMA_DESCENDANTS_ONLY = 1
};

static char *path_of(pid_t tid, const char *name)
{
	return cal_format("/proc/%d/task/%d/%s", tid, tid, name);
}

int cal_proc_open(pid_t tid, const char *name)
{
	CAL_AUTO_FREE char *path = path_of(tid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

bool cal_proc_read(pid_t tid, const char *name, struct cal_buffer *contents)
{
	CAL_AUTO_CLOSE int descriptor = cal_proc_open(tid, name);
	contents->count = 0;
	return descriptor >= 0 && cal_read_rest(descriptor, MAX_FILE_SIZE, contents);
}

char *cal_proc_link(pid_t tid, const char *name)
{
	CAL_AUTO_FREE char *path = path_of(tid, name);
	char target[PATH_MAX];
	ssize_t length = readlink(path, target, sizeof(target));
	return cal_format("%.*s", (int)CAL_MAX(length, 0), target);
}

static uint64_t read_field(struct cal_buffer *status, const char *field, int base)
{
	CAL_AUTO_FREE char *label = cal_format("\n%s:", field);
	const char *line = strstr(cal_buffer_text(status), label);
	const char *last = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
	return last ? strtoull(last, NULL, base) : 0;
}

uint64_t cal_status_field(struct cal_buffer *status, const char *field)
{
	return read_field(status, field, 10);
}

enum cal_disposition cal_proc_disposition(pid_t tid, int signal_number)
{
	CAL_AUTO_ARRAY struct cal_buffer status = { 0 };
	cal_proc_read(tid, "status", &status);
	if (read_field(&status, "SigCgt", 16) >> (signal_number - 1) & 1)
		return CAL_SIGNAL_HANDLED;
	if (signal_number == SIGCHLD || signal_number == SIGURG || signal_number == SIGWINCH ||
	    signal_number == SIGCONT || read_field(&status, "SigIgn", 16) >> (signal_number - 1) & 1)
		return CAL_SIGNAL_IGNORED;
	return signal_number >= SIGSTOP && signal_number <= SIGTTOU ? CAL_SIGNAL_STOPS : CAL_SIGNAL_KILLS;
}

uint64_t cal_proc_status(pid_t tid, const char *field)
{
	CAL_AUTO_ARRAY struct cal_buffer status = { 0 };
	cal_proc_read(tid, "status", &status);
	return cal_status_field(&status, field);
}

bool cal_proc_command(pid_t pid, size_t limit, struct cal_buffer *command)
{
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/cmdline", pid);
	return cal_read_file(path, limit, command);
}

bool cal_proc_cpu_ns(pid_t tid, uint64_t *cpu_ns)
{
	CAL_AUTO_CLOSE int descriptor = cal_proc_open(tid, "schedstat");
	char line[64] = { 0 };
	*cpu_ns = descriptor >= 0 && read(descriptor, line, sizeof(line) - 1) > 0 ? strtoull(line, NULL, 10) : 0;
	return *cpu_ns;
}

// The fields are counted from the end of the name, which may hold anything.
uint64_t cal_proc_kernel_ns(pid_t tid)
{
	CAL_AUTO_ARRAY struct cal_buffer line = { 0 };
	const char *at = cal_proc_read(tid, "stat", &line) ? strrchr(cal_buffer_text(&line), ')') : NULL;
	for (int field = 2; at && field < KERNEL_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) * (CAL_NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK)) : 0;
}

uint64_t cal_proc_auxiliary(pid_t tid, uint64_t wanted_type)
{
	CAL_AUTO_ARRAY struct cal_buffer vector = { 0 };
	cal_proc_read(tid, "auxv", &vector);
	for (struct cal_cursor cursor = cal_cursor_over(cal_buffer_bytes(&vector)); cal_cursor_left(&cursor);) {
		uint64_t type = cal_cursor_u64(&cursor);
		uint64_t value = cal_cursor_u64(&cursor);
		if (type == wanted_type)
			return value;
	}
	return 0;
}

uint64_t cal_proc_random_bytes(pid_t tid)
{
	return cal_proc_auxiliary(tid, AT_RANDOM);
}

// A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH".
bool cal_maps_next(char **rest, struct cal_maps_line *out)
{
	if (!*rest || !**rest)
		return false;
	char *line = strsep(rest, "\n");
	out->start = strtoull(cal_next_field(&line, '-'), NULL, 16);
	out->end = strtoull(cal_next_field(&line, ' '), NULL, 16);
	out->permissions = cal_next_field(&line, ' ');
	out->file_offset = strtoull(cal_next_field(&line, ' '), NULL, 16);
	cal_next_field(&line, ' ');
	out->inode = strtoull(cal_next_field(&line, ' '), NULL, 10);
	out->path = cal_next_field(&line, 0);
	return true;
}

static void list_ids(const char *path, struct cal_numbers *ids)
{
	DIR *directory = opendir(path);
	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (strtoull(entry->d_name, NULL, 10))
			cal_array_push(ids, strtoull(entry->d_name, NULL, 10));
	closedir(directory);
}

void cal_proc_list_processes(struct cal_numbers *pids)
{
	list_ids("/proc", pids);
}

void cal_proc_list_threads(pid_t pid, struct cal_numbers *tids)
{
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/task", pid);
	list_ids(path, tids);
}

bool cal_proc_is_alive(pid_t tid)
{
	CAL_AUTO_ARRAY struct cal_buffer status = { 0 };
	return cal_proc_read(tid, "status", &status) && !strstr(cal_buffer_text(&status), "\nState:\tZ") &&
	       !strstr(cal_buffer_text(&status), "\nState:\tX");
}

struct cal_error *cal_proc_explain(pid_t pid, bool traces)
{
	CAL_AUTO_ARRAY struct cal_buffer status = { 0 };
	if (!cal_proc_read(pid, "status", &status) ||
	    (!cal_proc_is_alive(pid) && cal_status_field(&status, "Threads") <= 1))
		return cal_fail("process %d has exited", pid);
	uint64_t tracer = cal_status_field(&status, "TracerPid");
	if (traces && tracer)
		return cal_fail(
			"process %d is already traced, by %lu; scgprof, fprof and ecount do not need to trace it", pid,
			cal_proc_status((pid_t)tracer, "Tgid") ?: tracer);
	if (geteuid() && cal_status_field(&status, "Uid") != geteuid())
		return cal_fail("process %d belongs to another user (uid %lu); run as that user, or as root", pid,
				cal_status_field(&status, "Uid"));
	if (!cal_status_field(&status, "VmSize") && cal_proc_is_alive(pid))
		return traces ? cal_fail("process %d is a thread of the kernel", pid) : NULL;
	if (geteuid() && !cal_proc_random_bytes(pid) && cal_proc_is_alive(pid))
		return cal_fail(
			"process %d has changed its privileges or made itself undumpable, so only root may watch it",
			pid);
	int64_t yama = cal_read_number("/proc/sys/kernel/yama/ptrace_scope", 0);
	if (traces && yama >= YAMA_DESCENDANTS_ONLY)
		return cal_fail("kernel.yama.ptrace_scope is %ld, which forbids tracing process %d; run as root, or "
				"set it to 0",
				yama, pid);
	return NULL;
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
