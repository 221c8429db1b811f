// stepper FILE PROGRAM...: the reference for exact counts. It runs a program of one thread a step at a time, and writes
// "MODULE,OFFSET,NEXT_OFFSET" for each instruction. An offset is from the start of the module's first mapping.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

struct place {
	char module[256];
	unsigned long base, start, end;
};

static void locate(pid_t pid, unsigned long address, struct place *place)
{
	if (address >= place->start && address < place->end)
		return;
	char line[4096];
	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	FILE *maps = fopen(line, "r");
	while (fgets(line, sizeof(line), maps)) {
		char *rest = line;
		place->start = strtoul(rest, &rest, 16);
		place->end = strtoul(rest + 1, &rest, 16);
		line[strcspn(line, "\n")] = 0;
		const char *name = strrchr(line, '/') ? strrchr(line, '/') + 1 : "[unknown]";
		place->base = strcmp(name, place->module) ? place->start : place->base;
		snprintf(place->module, sizeof(place->module), "%s", name);
		if (address < place->end)
			break;
	}
	fclose(maps);
}

int main(int argc, char **argv)
{
	pid_t pid = argc > 2 ? fork() : -1;
	if (!pid) {
		personality(ADDR_NO_RANDOMIZE);
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		execv(argv[2], argv + 2);
		_exit(127);
	}
	FILE *out = fopen(argv[1], "we");
	struct place place = { 0 };
	unsigned long last = 0;
	int status = 0;
	while (waitpid(pid, &status, 0) > 0 && WIFSTOPPED(status)) {
		struct user_regs_struct registers;
		ptrace(PTRACE_GETREGS, pid, NULL, &registers);
		if (registers.rip != last) { // a string instruction stops at each repetition
			locate(pid, registers.rip, &place);
			if (last)
				fprintf(out, "%llu\n", registers.rip - place.base);
			fprintf(out, "%s,%llu,", place.module, registers.rip - place.base);
		}
		last = registers.rip;
		ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL);
	}
	fputs("0\n", out);
	return fclose(out) ? 1 : WEXITSTATUS(status);
}
