// Spends 300 ms in between_children(), in slices shorter than a period with a short-lived child after each, and then
// 100 ms in alone().
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

DISTINCT static void between_children(void)
{
	SPIN_MS(0.7);
}

DISTINCT static void alone(void)
{
	SPIN_MS(100);
}

int main(void)
{
	for (double spent_ms = 0; spent_ms < 300;) {
		spent_ms -= clock_ms(CLOCK_THREAD_CPUTIME_ID);
		between_children();
		spent_ms += clock_ms(CLOCK_THREAD_CPUTIME_ID);
		if (!fork())
			_exit(0);
		wait(NULL);
	}
	alone();
	return 0;
}
