// crowd THREADS MS: that many threads, all busy at once, each for that much CPU time.
#include <pthread.h>
#include <stdlib.h>

#include "spin.h"

static pthread_barrier_t start;

DISTINCT static void *work(void *ms)
{
	pthread_barrier_wait(&start);
	SPIN_MS(*(double *)ms);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	unsigned count = (unsigned)strtoul(argv[1], NULL, 10);
	double ms = strtod(argv[2], NULL);
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_barrier_init(&start, NULL, count);
	for (unsigned i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, work, &ms))
			abort();
	for (unsigned i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
	return 0;
}
