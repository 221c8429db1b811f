// shapes ROUNDS [storm|threads|marked]: runs every shape of code that a translator treats specially, and prints a sum
// that depends on every register and flag that must survive.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))
#define FUNCTION(name) ".type " #name ", @function\n" #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n"

uint64_t carries(uint64_t value);
uint64_t loops(uint64_t value);
uint64_t keeps_red_zone(uint64_t value);
uint64_t pops_arguments(uint64_t value);
uint64_t calls_kernel(uint64_t value);
extern const char generated_start[], generated_number[], generated_end[];

// clang-format off
__asm__(".text\n"
	// Flags live across branches, calls, returns and indirect jumps.
	FUNCTION(leaves_flags) "ret\n" END(leaves_flags)
	FUNCTION(carries)
	"mov %rdi, %rax; shl $62, %rdi; add %rdi, %rdi; jo 1f; jz 1f; call leaves_flags\n"
	"1: lea 2f(%rip), %rcx; jmp *%rcx\n"
	"2: lea leaves_flags(%rip), %rdx; call *%rdx; seto %cl; adc $0, %rax; movzbl %cl, %ecx; add %rcx, %rax; ret\n"
	END(carries)
	FUNCTION(loops)
	"mov %edi, %ecx; and $3, %ecx; xor %eax, %eax; jrcxz 2f\n"
	"1: add %rcx, %rax; loop 1b; clc; jnc 2f; .byte 0xc5, 0xf8, 0x85, 0, 0, 0, 0\n" // data that looks like a branch
	"2: lea -64(%rsp), %rdi; mov $9, %ecx; rep stosb; add -64(%rsp), %rax; ret\n"
	END(loops)
	FUNCTION(keeps_red_zone)
	"mov %rdi, -8(%rsp); mov %rdi, -128(%rsp); lea 1f(%rip), %rax; mov %rax, -16(%rsp); mov %rdi, %rcx; jmp *-16(%rsp)\n"
	"1: jmp 2f\n"
	"2: sub -16(%rsp), %rax; add -8(%rsp), %rax; add -128(%rsp), %rax; add %rcx, %rax; ret\n"
	END(keeps_red_zone)
	FUNCTION(takes_two) "mov 8(%rsp), %rax; add 16(%rsp), %rax; ret $16\n" END(takes_two)
	FUNCTION(pops_arguments) "mov %rdi, %rcx; push %rdi; push $5; call takes_two; add %rcx, %rax; ret\n" END(pops_arguments)
	// sched_yield and an munmap of nothing. Each leaves the next address in rcx.
	FUNCTION(calls_kernel)
	"mov %rdi, %r8; mov $24, %eax; syscall\n"
	"1: lea 1b(%rip), %rdx; sub %rdx, %rcx; add %rcx, %r8; mov $11, %eax; mov $4096, %edi; mov %edi, %esi; stc; syscall\n"
	"adc %r8, %rax; ret\n"
	END(calls_kernel)
	// It is copied to where no translation can be near, with its data.
	"generated_start: mov %rdi, %rsi; stc; mov $0, %eax\n"
	"generated_number: jmp 1f\n"
	"1: adc 3f(%rip), %rax; push 3f(%rip); pop %rdx; test $1, %dil; jz 2f; call 2f; add %rdx, %rax\n"
	"2: add %rsi, %rax; ret\n"
	"3: .quad 77\n"
	"generated_end:\n");
// clang-format on

static volatile uint64_t global = 3;
static _Thread_local uint64_t (*generated)(uint64_t);

static _Thread_local uint64_t (*thread_method)(uint64_t) = pops_arguments;

static KEPT uint64_t leaf(uint64_t value)
{
	return value * 3 + global;
}

static KEPT uint64_t by_tail_call(uint64_t value)
{
	return leaf(value + 1);
}

static KEPT uint64_t recursive(uint64_t depth) // NOLINT(misc-no-recursion)
{
	return depth < 2 ? depth : recursive(depth - 1) * global ^ recursive(depth - 2);
}

static KEPT uint64_t by_table(uint64_t value)
{
	switch (value % 7) {
	case 0:
		return value + global;
	case 1:
		return value * 5;
	case 2:
		return leaf(value);
	case 3:
		return value >> 2;
	case 4:
		return ~value;
	case 5:
		return value - global;
	default:
		return 9;
	}
}

static KEPT void jumps_back(jmp_buf place)
{
	_longjmp(place, 1);
}

static KEPT uint64_t by_long_jump(uint64_t value)
{
	jmp_buf place;
	if (!_setjmp(place))
		jumps_back(place);
	return value;
}

static KEPT uint64_t rewrites_code(uint64_t value)
{
	((volatile uint8_t *)generated)[generated_number - generated_start - 4] = (uint8_t)(value >> 10);
	uint64_t result = generated(value);
	__asm__ volatile("call *%1" : "=a"(value) : "m"(thread_method), "D"(value) : "rcx", "rdx", "memory", "cc");
	return result + value;
}

static uint64_t (*const shapes[])(uint64_t) = { carries,      loops,	keeps_red_zone, pops_arguments,
						by_tail_call, by_table, by_long_jump,	rewrites_code };

static KEPT uint64_t one_round(uint64_t round)
{
	uint64_t sum = recursive(round % 4) + (round % 64 ? 0 : calls_kernel(round));
	for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
		sum = sum * 31 + shapes[i](round);
	return sum;
}

static void *work(void *context)
{
	uint64_t *sum = context;
	void *far = (void *)0x200000000000; // NOLINT(performance-no-int-to-ptr)
	generated = mmap(far, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(generated, generated_start, (size_t)(generated_end - generated_start));
	for (uint64_t round = 0, rounds = *sum; round < rounds; round++)
		*sum = *sum * 33 + one_round(round);
	return NULL;
}

static volatile uint64_t signal_count;

static void on_signal(int number)
{
	(void)number;
	signal_count++;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[2] : "";
	uint64_t sums[8];
	pthread_t threads[8];
	size_t thread_count = strcmp(mode, "threads") ? 0 : 8;
	for (size_t i = 0; i < 8; i++)
		sums[i] = strtoull(argv[1], NULL, 10);
	signal(SIGALRM, on_signal);
	signal(SIGUSR1, on_signal);
	if (!strcmp(mode, "storm"))
		setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 400 }, { 0, 400 } }, NULL);
	if (!strcmp(mode, "marked"))
		raise(SIGUSR2);
	for (size_t i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, work, &sums[i]);
	for (size_t i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	if (!thread_count)
		work(sums);
	if (!strcmp(mode, "marked"))
		raise(SIGUSR2);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("%lx\n", sums[0]);
	if (!strcmp(mode, "storm"))
		fprintf(stderr, "%lu\n", signal_count);
	return 0;
}
