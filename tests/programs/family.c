// Spends 100 ms in each of: a program started by vfork, and its own image before and after a thread executes it again.
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

DISTINCT static void after_vfork(void)
{
	SPIN_MS(100);
}

DISTINCT static void after_exec(void)
{
	SPIN_MS(100);
}

DISTINCT static void *before_exec(void *self)
{
	SPIN_MS(100);
	execl(self, self, "executed", NULL);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		(strcmp(argv[1], "vforked") ? after_exec : after_vfork)();
		return 0;
	}
	if (!vfork()) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
		execl(argv[0], argv[0], "vforked", NULL);
		_exit(1);
	}
	wait(NULL);
	pthread_t thread;
	pthread_create(&thread, NULL, before_exec, argv[0]);
	pthread_join(thread, NULL);
	return 1;
}
