// idlers THREADS MS: that many threads wait for good, while the main one works for that much CPU time. It prints how
// long that took it. With an MS of 0, it goes on until the file "stop" appears.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "spin.h"

static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

DISTINCT static void *idle(void *unused)
{
	pthread_mutex_lock(&guard);
	for (;;)
		pthread_cond_wait(&never, &guard);
	return unused;
}

DISTINCT static void work(double ms)
{
	SPIN_MS(ms);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	pthread_t thread;
	for (long count = strtol(argv[1], NULL, 10); count > 0; count--)
		if (pthread_create(&thread, NULL, idle, NULL))
			return 1;
	double ms = strtod(argv[2], NULL);
	double start_ms = clock_ms(CLOCK_MONOTONIC);
	do
		work(ms > 0 ? ms : 10);
	while (ms <= 0 && access("stop", F_OK) && clock_ms(CLOCK_MONOTONIC) < start_ms + 300e3);
	return printf("%f\n", (clock_ms(CLOCK_MONOTONIC) - start_ms) / 1e3) < 0;
}
