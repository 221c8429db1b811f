// Touches the argument's number of fresh pages in a region, and as many between two triggers. More are touched outside
// both, by this thread and by another. With a second argument, that library's work() does it, here and in a child.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../include/caliper_control.h"

enum {
	PAGE = 4096,
	OTHERS = 300
};

char table[64 * PAGE] __attribute__((aligned(PAGE)));

void touch(volatile char *memory, size_t count);
void work(size_t count);

__attribute__((noinline)) void touch(volatile char *memory, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memory[i * PAGE] = 1;
}

static char *fresh(size_t count)
{
	char *memory = mmap(NULL, (count + 1) * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, count * PAGE, MADV_NOHUGEPAGE);
	return memory;
}

static void *bystand(void *unused)
{
	touch(fresh(OTHERS), OTHERS);
	return unused;
}

__attribute__((noinline)) void work(size_t count)
{
	char *inside = fresh(count);
	char *between = fresh(count);
	touch(inside, 0);
	CALIPER_PMU_ENABLE();
	touch(inside, count / 2);
	CALIPER_PMU_ENABLE();
	CALIPER_PMU_DISABLE();
	touch(inside + count / 2 * PAGE, count - count / 2);
	CALIPER_PMU_DISABLE();
	bystand(NULL);
	CALIPER_PMU_TAKE_SAMPLE_1();
	touch(between, count);
	CALIPER_PMU_TAKE_SAMPLE_8();
}

int main(int argc, char **argv)
{
	size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
	void (*worker)(size_t) = argc > 2 ? (void (*)(size_t))dlsym(dlopen(argv[2], RTLD_NOW), "work") : work;
	touch(table, sizeof(table) / PAGE);
	pthread_t thread;
	pthread_create(&thread, NULL, bystand, NULL);
	worker(count);
	pthread_join(thread, NULL);
	if (argc > 2 && !fork()) {
		worker(count);
		_exit(0);
	}
	wait(NULL);
	return puts("done") < 0;
}
