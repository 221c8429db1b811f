// marks triggers|regions|open COUNT THREADS: each thread passes so many triggers or regions, or touches so many pages
// in a region that it leaves open. It prints the nanoseconds that the last thread took for each mark.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../../include/caliper_control.h"
#include "spin.h"

enum {
	PAGE = 4096,
	MAX_THREADS = 1000
};

static char kind;
static size_t count;
static _Atomic double mark_ns;

static void *pass(void *unused)
{
	volatile char *memory =
		kind == 'o' ? mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
			    : NULL;
	double start_ms = clock_ms(CLOCK_MONOTONIC);
	for (size_t i = 0; i < count; i++) {
		if (kind == 't')
			CALIPER_PMU_TAKE_SAMPLE_2();
		else if (i % 2 && kind == 'r')
			CALIPER_PMU_DISABLE();
		else
			CALIPER_PMU_ENABLE();
		if (memory)
			memory[i * PAGE] = 1;
	}
	mark_ns = 1e6 * (clock_ms(CLOCK_MONOTONIC) - start_ms) / (double)count;
	return unused;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	kind = argv[1][0];
	count = strtoul(argv[2], NULL, 10);
	size_t thread_count = strtoul(argv[3], NULL, 10) % MAX_THREADS;
	pthread_t threads[MAX_THREADS];
	for (size_t i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, pass, NULL);
	for (size_t i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	return printf("%f\n", mark_ns) < 0;
}
