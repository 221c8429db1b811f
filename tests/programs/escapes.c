// escapes WHAT: calls before() 10 times, does what cannot be translated while another thread is busy, calls after() 10
// times, and prints the result.
#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile int is_over;

static __attribute__((noinline)) void before(void)
{
	__asm__ volatile("nop");
}

static __attribute__((noinline)) void after(void)
{
	__asm__ volatile("nop; nop");
}

static void *stay_busy(void *context)
{
	while (!is_over)
		free(malloc((size_t)is_over + 1));
	return context;
}

static long use_gs(void)
{
	static long value = 42;
	long result = syscall(SYS_arch_prctl, ARCH_SET_GS, &value);
	__asm__ volatile("mov %%gs:0, %0" : "=r"(result));
	return result;
}

static long filter_calls(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &allow });
}

static long limit_memory(void)
{
	setrlimit(RLIMIT_AS, &(struct rlimit){ 2UL << 30, 2UL << 30 });
	return mmap(NULL, 1UL << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static long take_addresses(void)
{
	void *low = (void *)0x70000000; // NOLINT(performance-no-int-to-ptr)
	return mmap(low, 0x10000000, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == low;
}

static volatile long trap_count;

static void on_trap(int number)
{
	trap_count += number == SIGTRAP;
}

static long step_self(void)
{
	signal(SIGTRAP, on_trap);
	__asm__ volatile("pushf; orl $0x100, (%%rsp); popf; nop; nop; pushf; andl $~0x100, (%%rsp); popf" ::
				 : "cc", "memory");
	return trap_count;
}

// Long after counting has ended.
static long limit_memory_later(void)
{
	usleep(1000000);
	return limit_memory();
}

// Its parent does not wait for its stops, and it has none.
static long trace_self(void)
{
	return ptrace(PTRACE_TRACEME, 0, NULL, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		long (*run)(void);
	} ways[] = { { "gs", use_gs },
		     { "seccomp", filter_calls },
		     { "limit", limit_memory },
		     { "fixed", take_addresses },
		     { "ptrace", trace_self },
		     { "step", step_self },
		     { "later", limit_memory_later } };
	pthread_t thread;
	pthread_create(&thread, NULL, stay_busy, NULL);
	for (int i = 0; i < 10; i++)
		before();
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
		if (argc > 1 && !strcmp(argv[1], ways[i].name))
			printf("%ld\n", ways[i].run());
	for (int i = 0; i < 10; i++)
		after();
	is_over = 1;
	return pthread_join(thread, NULL);
}
