// A fixed amount of arithmetic, whose time varies little. Prints that time.
#include <stdio.h>

#include "../../programs/spin.h"

int main(void)
{
	double start_ms = clock_ms(CLOCK_MONOTONIC);
	unsigned long state = 1;
	for (long i = 0; i < 400000000; i++) {
		state = state * 6364136223846793005 + 1;
		__asm__ volatile("" : "+r"(state));
	}
	printf("%f\n", (clock_ms(CLOCK_MONOTONIC) - start_ms) / 1e3);
	return 0;
}
