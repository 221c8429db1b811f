// touch() faults in as many fresh pages as the argument says.
#include <stdlib.h>
#include <sys/mman.h>

enum {
	PAGE = 4096
};

__attribute__((noinline)) void touch(volatile char *memory, size_t count);

void touch(volatile char *memory, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memory[i * PAGE] = 1;
}

int main(int argc, char **argv)
{
	size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
	char *memory = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return 1;
	madvise(memory, count * PAGE, MADV_NOHUGEPAGE);
	touch(memory, count);
	return 0;
}
