// stacks CASE: spends 150 ms under a stack of a kind that unwinders get wrong.
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "spin.h"

DISTINCT static void leaf(void)
{
	SPIN_MS(150);
}

DISTINCT static void recurse(int depth, size_t frame_size) // NOLINT(misc-no-recursion)
{
	void *frame = memset(alloca(frame_size), 1, frame_size);
	__asm__ volatile("" : : "r"(frame) : "memory");
	if (depth)
		recurse(depth - 1, frame_size);
	else
		leaf();
}

DISTINCT static void handler(int signal_number)
{
	(void)signal_number;
	leaf();
}

DISTINCT static void interrupted(int flags)
{
	static char other_stack[1 << 16];
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
	raise(SIGUSR1);
}

DISTINCT static _Noreturn void never_returns(void)
{
	leaf();
	exit(0);
}

// Its return address is the first byte of whatever comes next.
DISTINCT static void ends_in_call(void)
{
	never_returns();
}

// Nearly all of its time is prologue and epilogue.
DISTINCT static void saves_registers(void)
{
	__asm__ volatile("" : : : "rbx", "r12", "r13", "r14", "r15");
}

DISTINCT static void calls_often(void)
{
	char text[] = "some text";
	for (double end_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID) + 150; clock_ms(CLOCK_THREAD_CPUTIME_ID) < end_ms;) {
		for (int i = 0; i < 20000; i++) {
			saves_registers();
			__asm__ volatile("" : : "r"(text) : "memory");
			__asm__ volatile("" : : "r"(strlen(text)), "r"(i % 16 ? 0 : (long)clock_ms(CLOCK_MONOTONIC)));
		}
	}
}

// It has no unwind rules and no frame, so the frame pointer that it finds is its caller's.
void bare_loop(long turns);
__asm__(".text\n.type bare_loop, @function\nbare_loop:\n1: dec %rdi\njnz 1b\nret\n.size bare_loop, . - bare_loop");

DISTINCT static void calls_bare_code(void)
{
	for (double end_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID) + 150; clock_ms(CLOCK_THREAD_CPUTIME_ID) < end_ms;)
		bare_loop(1000000);
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	if (!strcmp(name, "recursion"))
		recurse(3, 16);
	else if (!strcmp(name, "deep"))
		recurse(100, 4000);
	else if (!strcmp(name, "signal"))
		interrupted(0);
	else if (!strcmp(name, "other-stack"))
		interrupted(SA_ONSTACK);
	else if (!strcmp(name, "last-call"))
		ends_in_call();
	else if (!strcmp(name, "calls"))
		calls_often();
	else if (!strcmp(name, "bare"))
		calls_bare_code();
	else
		leaf();
	return 0;
}
