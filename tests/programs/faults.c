// faults [crash|killed]: checks what signal handlers see and may change, and prints what it finds; or fails.
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))

static volatile greg_t expected_address, resume_address, seen_rax;
static volatile int was_exact;
static int ends[2];
static sigjmp_buf escape;

static void on_fault(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	was_exact = registers[REG_RIP] == expected_address &&
		    ((number != SIGFPE && number != SIGILL) || (greg_t)info->si_addr == expected_address);
	seen_rax = registers[REG_RAX];
	registers[REG_RIP] = resume_address;
}

// The handler must see label 1, and goes on at label 2.
#define TRY(name, code)                                                                                          \
	do {                                                                                                     \
		was_exact = 0;                                                                                   \
		__asm__ volatile("lea 1f(%%rip), %%rax; mov %%rax, %0; lea 2f(%%rip), %%rax; mov %%rax, %1\n"    \
				 "mov $42, %%eax; xor %%ecx, %%ecx; jmp 0f; 0: " code "; 2:"                     \
				 : "=m"(expected_address), "=m"(resume_address)::"rax", "rcx", "rdx", "memory"); \
		printf("%s %d %lld\n", name, was_exact, seen_rax);                                               \
	} while (0)

static void on_alarm(int number)
{
	(void)number;
	(void)!write(ends[1], "x", 1);
}

static void on_escape(int number)
{
	siglongjmp(escape, number);
}

static KEPT int overflow(volatile const char *above) // NOLINT(misc-no-recursion)
{
	volatile char here[8] = { 1 };
	return *above ? overflow(here) + *here : 0;
}

static KEPT void crash(volatile int *place)
{
	*place = 1;
}

static KEPT void before_crash(void)
{
	__asm__ volatile("");
}

static void read_with_alarm(int flags)
{
	char byte = 0;
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = flags }, NULL);
	(void)!pipe(ends);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { 0, 300000 } }, NULL);
	ssize_t count = read(ends[0], &byte, 1);
	printf("read %zd %d\n", count, count < 0 && errno == EINTR);
}

static ucontext_t contexts[2];

static void coroutine(void)
{
	for (int i = 0; i < 3; i++)
		swapcontext(&contexts[1], &contexts[0]);
}

static void run_coroutine(void)
{
	static char stack[1 << 16];
	getcontext(&contexts[1]);
	contexts[1].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	contexts[1].uc_link = &contexts[0];
	makecontext(&contexts[1], coroutine, 0);
	for (int i = 0; i < 4; i++)
		printf("coroutine %d\n", swapcontext(&contexts[0], &contexts[1]));
}

// mov $NUMBER, %eax; ret. It is writable or executable, never both.
static void run_generated(void)
{
	unsigned char *code = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (unsigned char number = 1; number < 4; number++) {
		mprotect(code, 4096, PROT_READ | PROT_WRITE);
		memcpy(code, (unsigned char[]){ 0xb8, number, 0, 0, 0, 0xc3 }, 6);
		mprotect(code, 4096, PROT_READ | PROT_EXEC);
		printf("generated %d\n", ((int (*)(void))code)());
	}
	mprotect(code, 4096, PROT_READ);
	if (!sigsetjmp(escape, 1))
		printf("wrongly ran %d\n", ((int (*)(void))code)());
}

int main(int argc, char **argv)
{
	static char stack[1 << 16];
	for (int i = 0; argc > 1 && i < 5; i++)
		before_crash();
	if (argc > 1 && !strcmp(argv[1], "killed"))
		raise(SIGKILL);
	if (argc > 1)
		crash(NULL);

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	const int numbers[] = { SIGSEGV, SIGFPE, SIGILL, SIGTRAP };
	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		sigaction(numbers[i],
			  &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK }, NULL);
	TRY("load", "1: mov (%%rcx), %%rax");
	TRY("divide", "1: div %%rcx");
	TRY("undefined", "1: ud2");
	TRY("breakpoint", "int3; 1: nop");
	TRY("jump", "1: jmp *(%%rcx)");
	TRY("call", "1: call *(%%rcx)");
	read_with_alarm(SA_RESTART);
	read_with_alarm(0);
	run_coroutine();
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_escape, .sa_flags = SA_ONSTACK }, NULL);
	run_generated();
	printf("overflow %d\n", sigsetjmp(escape, 1) ? 1 : overflow("x"));
	return 0;
}
