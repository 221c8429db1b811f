// Writes its pid to the file "ready", and works until a SIGINT or SIGTERM. Exits with 10 plus how many it got.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "spin.h"

static volatile sig_atomic_t count;

static void on_signal(int signal_number)
{
	(void)signal_number;
	count++;
}

DISTINCT static void listen_busily(void)
{
	while (!count)
		SPIN_MS(5);
	SPIN_MS(200); // time for a second one to arrive
}

int main(void)
{
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	alarm(60);
	FILE *file = fopen("starting", "w");
	if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file) || rename("starting", "ready"))
		return 1;
	listen_busily();
	return 10 + count;
}
