// Known shares of CPU time. The main thread spends 600 ms: 60% in sixty(), 30% in thirty() and 10% in ten(), half of
// that through via_helper(). The thread "worker" spends 300 ms, and a forked child 200 ms.
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

DISTINCT static void sixty(void)
{
	SPIN_MS(72); // the hot line
}

DISTINCT static void thirty(void)
{
	SPIN_MS(36);
}

DISTINCT static void ten(void)
{
	SPIN_MS(6);
}

DISTINCT static void via_helper(void)
{
	ten();
}

DISTINCT static void *in_worker(void *unused)
{
	prctl(PR_SET_NAME, "worker");
	SPIN_MS(300);
	return unused;
}

DISTINCT static void in_child(void)
{
	SPIN_MS(200);
}

int main(void)
{
	if (!fork()) {
		in_child();
		return 0;
	}
	wait(NULL);
	pthread_t worker;
	pthread_create(&worker, NULL, in_worker, NULL);
	for (int round = 0; round < 5; round++) {
		sixty();
		thirty();
		ten();
		via_helper();
	}
	return pthread_join(worker, NULL);
}
