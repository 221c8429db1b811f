// The main thread waits 60% of the time for a lock, 30% asleep and 10% on a pipe, in as many rounds of 100 ms as the
// argument says. It prints the three shares as it has measured them.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "spin.h"

static pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t turn;
static int ends[2];
static long rounds = 20;

static void *hold(void *unused)
{
	prctl(PR_SET_NAME, "holder");
	for (long round = 0; round < rounds; round++) {
		pthread_mutex_lock(&big_lock);
		pthread_barrier_wait(&turn);
		usleep(60000);
		pthread_mutex_unlock(&big_lock);
		usleep(40000);
		(void)!write(ends[1], "", 1);
	}
	return unused;
}

DISTINCT static void take_lock(void)
{
	pthread_mutex_lock(&big_lock);
	pthread_mutex_unlock(&big_lock);
}

DISTINCT static void doze(void)
{
	usleep(30000);
}

DISTINCT static void read_pipe(void)
{
	char byte = 0;
	(void)!read(ends[0], &byte, 1);
}

int main(int argc, char **argv)
{
	rounds = argc > 1 ? strtol(argv[1], NULL, 10) : rounds;
	pthread_t holder;
	if (pipe(ends) || pthread_barrier_init(&turn, NULL, 2) || pthread_create(&holder, NULL, hold, NULL))
		return 1;
	void (*const waits[])(void) = { take_lock, doze, read_pipe };
	double times_ms[3] = { 0 };
	double start_ms = clock_ms(CLOCK_MONOTONIC);
	for (long round = 0; round < rounds; round++) {
		pthread_barrier_wait(&turn);
		for (int i = 0; i < 3; i++) {
			times_ms[i] -= clock_ms(CLOCK_MONOTONIC);
			waits[i]();
			times_ms[i] += clock_ms(CLOCK_MONOTONIC);
		}
	}
	double percent_ms = (clock_ms(CLOCK_MONOTONIC) - start_ms) / 100;
	printf("%.1f %.1f %.1f\n", times_ms[0] / percent_ms, times_ms[1] / percent_ms, times_ms[2] / percent_ms);
	return pthread_join(holder, NULL);
}
