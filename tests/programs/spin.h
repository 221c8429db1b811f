// Spends a known amount of CPU time in the calling function itself.
#pragma once

#include <time.h>

static inline double clock_ms(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#define SPIN_MS(ms)                                                                                                 \
	for (double end_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID) + (ms); clock_ms(CLOCK_THREAD_CPUTIME_ID) < end_ms;) \
		for (int turn = 0; turn < 200000; turn++)                                                           \
	__asm__ volatile("")

// A function that stays one: it is not inlined, cloned, merged or jumped out of.
#ifdef __clang__
#define DISTINCT __attribute__((noinline, disable_tail_calls))
#else
#define DISTINCT __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif
