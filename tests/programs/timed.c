// timed unwind|regions|rewrite: what a timer's signals, or rewritten code, could disturb.
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "../../include/caliper_control.h"

static volatile int signal_count;
static volatile int sink;

static void on_timer(int number)
{
	void *frames[16];
	signal_count += backtrace(frames, 16) > 2 && number;
}

static __attribute__((noinline)) void inside(void)
{
	sink = 1;
}

static __attribute__((noinline)) void outside(void)
{
	sink = 2;
}

// By turns "xor %eax, %eax; nop; ret" and "setz %al; ret", entered with the zero flag set.
static int rewrite(void)
{
	static const unsigned char versions[][4] = { { 0x31, 0xc0, 0x90, 0xc3 }, { 0x0f, 0x94, 0xc0, 0xc3 } };
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int sum = 0;
	for (int i = 0; i < 60000; i++) {
		int result = 0;
		memcpy(code, versions[i % 2], sizeof(*versions));
		__asm__ volatile("xor %%eax, %%eax; call *%1" : "=&a"(result) : "r"(code) : "cc", "memory");
		sum += result;
	}
	return sum;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	if (!strcmp(mode, "rewrite"))
		return printf("%d\n", rewrite()) < 0;
	on_timer(0);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_timer, .sa_flags = SA_RESTART }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 700 }, { 0, 700 } }, NULL);
	while (!strcmp(mode, "unwind") && signal_count < 600)
		inside();
	for (int i = 0; !strcmp(mode, "regions") && i < 5000; i++) {
		CALIPER_PMU_ENABLE();
		inside();
		CALIPER_PMU_DISABLE();
		outside();
	}
	return 0;
}
