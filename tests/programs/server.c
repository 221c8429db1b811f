// server SECONDS: an epoll server on loopback that starts a thread for each request, and a client that keeps it busy,
// until the time is up or the file "stop" appears. It prints how many requests it has served, and fails at anything
// that an undisturbed run would not see: an interrupted call, a short transfer, a lost signal or an early timeout.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

enum {
	REPLY_SIZE = 600000,
	IDLE_MS = 30
};

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static char reply[REPLY_SIZE];
static atomic_long signals_taken;

static void take_signal(int number)
{
	(void)number;
	signals_taken++;
}

static void *answer(void *argument)
{
	int connection = (int)(long)argument;
	char byte = 0;
	REQUIRE(read(connection, &byte, 1) == 1);
	REQUIRE(write(connection, reply, sizeof(reply)) == sizeof(reply));
	close(connection);
	return NULL;
}

static void *idle(void *unused)
{
	struct epoll_event event;
	for (int nothing = epoll_create1(0);;) {
		double start_ms = clock_ms(CLOCK_MONOTONIC);
		REQUIRE(epoll_wait(nothing, &event, 1, IDLE_MS) == 0);
		REQUIRE(clock_ms(CLOCK_MONOTONIC) - start_ms > IDLE_MS - 1);
		long before = signals_taken;
		raise(SIGUSR1);
		REQUIRE(signals_taken == before + 1);
	}
	return unused;
}

static void ask(const struct sockaddr_in *address)
{
	static char received[REPLY_SIZE];
	for (;;) {
		int connection = socket(AF_INET, SOCK_STREAM, 0);
		setsockopt(connection, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
		REQUIRE(!connect(connection, (const struct sockaddr *)address, sizeof(*address)));
		REQUIRE(write(connection, "", 1) == 1);
		REQUIRE(recv(connection, received, sizeof(received), MSG_WAITALL) == sizeof(received));
		for (int i = 0; i < REPLY_SIZE; i += 97)
			REQUIRE(received[i] == reply[i]);
		REQUIRE(read(connection, received, 1) == 0);
		close(connection);
	}
}

int main(int argc, char **argv)
{
	double end_ms = clock_ms(CLOCK_MONOTONIC) + 1e3 * strtod(argc > 1 ? argv[1] : "1", NULL);
	for (int i = 0; i < REPLY_SIZE; i++)
		reply[i] = (char)(i % 251);
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	setsockopt(listener, SOL_SOCKET, SO_SNDBUF, &(int){ 100000 }, sizeof(int));
	setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	REQUIRE(!bind(listener, (struct sockaddr *)&address, sizeof(address)) && !listen(listener, 16));
	getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
	pid_t client = fork();
	if (!client) {
		close(listener);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		ask(&address);
	}

	signal(SIGUSR1, take_signal);
	pthread_t thread;
	pthread_create(&thread, NULL, idle, NULL);
	int ready = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };
	epoll_ctl(ready, EPOLL_CTL_ADD, listener, &event);
	long count = 0;
	for (; clock_ms(CLOCK_MONOTONIC) < end_ms && access("stop", F_OK); count++) {
		REQUIRE(epoll_wait(ready, &event, 1, 20000) == 1);
		long connection = accept(listener, NULL, NULL);
		REQUIRE(connection >= 0);
		REQUIRE(!pthread_create(&thread, NULL, answer,
					(void *)connection)); // NOLINT(performance-no-int-to-ptr)
		pthread_detach(thread);
	}
	REQUIRE(!waitpid(client, NULL, WNOHANG));
	printf("%ld\n", count);
	fflush(stdout);
	_exit(0);
}
