// known [ROUNDS]: plain C whose counts are known, and that gcov can count too.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline, noclone))

static volatile int sink;
static char text[64] = "some text to move about";

static KEPT int fibonacci(int n) // NOLINT(misc-no-recursion)
{
	if (n < 2)
		return n;
	int sum = fibonacci(n - 1);
	sum += fibonacci(n - 2);
	sink = sum;
	return sum;
}

static KEPT void leaf(int value)
{
	if (value % 3 == 0)
		sink = value;
}

static KEPT void ends_in_call(int value)
{
	leaf(value + 1);
}

static KEPT void moves(size_t size)
{
	memmove(text + 1, text, size);
}

static KEPT void only_with_arguments(void)
{
	sink = 7;
}

KEPT void never_called(void);
void never_called(void)
{
	puts("never");
}

int main(int argc, char **argv)
{
	long rounds = 1000;
	if (argc > 1) {
		rounds = strtol(argv[1], NULL, 10);
		only_with_arguments();
	}
	for (long i = 0; i < rounds; i++) {
		ends_in_call((int)i);
		if (i % 4 == 0)
			moves((size_t)i % 32 + 1);
	}
	printf("%d\n", fibonacci(15));
	return 0;
}
