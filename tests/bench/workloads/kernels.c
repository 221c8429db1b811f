// kernels NAME: a second or so of one kind of control flow.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline, noclone))

static unsigned char program[256];
static volatile unsigned long sink;

static KEPT unsigned long fibonacci(unsigned long n) // NOLINT(misc-no-recursion)
{
	if (n < 2)
		return n;
	unsigned long sum = fibonacci(n - 1) + fibonacci(n - 2);
	__asm__ volatile("" : "+r"(sum));
	return sum;
}

static unsigned long recursion(void)
{
	return fibonacci(43);
}

static KEPT unsigned long mix(unsigned long value)
{
	return value * 31 + 7;
}

static KEPT unsigned long fold(unsigned long value)
{
	return value ^ value >> 7;
}

static KEPT unsigned long turn(unsigned long value)
{
	return (value << 5 | value >> 59) + 1;
}

static unsigned long virtual_calls(void)
{
	static unsigned long (*volatile methods[])(unsigned long) = { mix, fold, turn, mix, turn, fold };
	unsigned long value = 1;
	for (long i = 0; i < 600000000; i++)
		value = methods[program[i & 255]](value);
	return value;
}

static unsigned long switching(void)
{
	unsigned long value = 1;
	for (long i = 0; i < 600000000; i++) {
		switch (program[i & 255]) {
		case 0:
			value += 3;
			break;
		case 1:
			value ^= value >> 3;
			break;
		case 2:
			value *= 5;
			break;
		case 3:
			value -= (unsigned long)i;
			break;
		case 4:
			sink = value;
			break;
		case 5:
			value = ~value;
			break;
		default:
			abort();
		}
	}
	return value;
}

static unsigned long computed_goto(void)
{
	static const void *const operations[] = { &&add, &&shift, &&multiply, &&subtract, &&store, &&invert };
	unsigned long value = 1;
	long i = 0;
#define NEXT goto *operations[program[i++ & 255]] // NOLINT(bugprone-macro-parentheses)
add:
	value += 3;
	NEXT;
shift:
	value ^= value >> 3;
	NEXT;
multiply:
	value *= 5;
	NEXT;
subtract:
	value -= (unsigned long)i;
	NEXT;
store:
	sink = value;
	NEXT;
invert:
	value = ~value;
	if (i < 600000000)
		NEXT;
	return value;
}

static unsigned long loops(void)
{
	unsigned long steps = 0;
	for (unsigned long start = 1; start < 5000000; start++)
		for (unsigned long n = start; n != 1; steps++)
			n = n % 2 ? 3 * n + 1 : n / 2;
	return steps;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		unsigned long (*run)(void);
	} kernels[] = { { "recursion", recursion },
			{ "virtual", virtual_calls },
			{ "switch", switching },
			{ "goto", computed_goto },
			{ "loop", loops } };
	for (unsigned i = 0, seed = 1; i < sizeof(program); i++, seed = seed * 1103515245 + 12345)
		program[i] = (unsigned char)((seed >> 16) % 6);
	for (size_t i = 0; i < sizeof(kernels) / sizeof(*kernels); i++)
		if (argc > 1 && !strcmp(argv[1], kernels[i].name))
			return printf("%lu\n", kernels[i].run()) < 0;
	return 2;
}
