// A small program to profile: it counts primes in two ways, one of them slow.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static bool is_prime(unsigned number)
{
	for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0)
			return false;
	return number > 1;
}

__attribute__((noinline)) static unsigned count_by_division(unsigned limit)
{
	unsigned count = 0;
	for (unsigned number = 0; number < limit; number++)
		count += is_prime(number);
	return count;
}

__attribute__((noinline)) static unsigned count_by_sieve(unsigned limit)
{
	bool *is_composite = calloc(limit, sizeof(*is_composite));
	unsigned count = 0;
	for (size_t number = 2; is_composite && number < limit; number++) {
		if (is_composite[number])
			continue;
		count++;
		for (size_t multiple = number * number; multiple < limit; multiple += number)
			is_composite[multiple] = true;
	}
	free(is_composite);
	return count;
}

int main(int argc, char **argv)
{
	unsigned limit = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 4000000;
	printf("%u primes below %u\n", count_by_division(limit), limit);
	printf("%u primes below %u\n", count_by_sieve(10 * limit), 10 * limit);
	return 0;
}
