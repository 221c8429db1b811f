// Four threads, one after another, each in step with the clock: of every millisecond, the first 30% goes to early()
// and the rest to late(). A sampler with a fixed period of 1 ms sees only one of the two.
#include <pthread.h>

#include "spin.h"

static double phase(void)
{
	double now_ms = clock_ms(CLOCK_MONOTONIC);
	return now_ms - (double)(long)now_ms;
}

DISTINCT static void early(void)
{
	while (phase() < 0.3)
		continue;
}

DISTINCT static void late(void)
{
	while (phase() >= 0.3)
		continue;
}

static void *follow_clock(void *unused)
{
	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < 400) {
		early();
		late();
	}
	return unused;
}

int main(void)
{
	for (int i = 0; i < 4; i++) {
		pthread_t thread;
		pthread_create(&thread, NULL, follow_clock, NULL);
		pthread_join(thread, NULL);
	}
	return 0;
}
