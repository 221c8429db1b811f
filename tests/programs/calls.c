// Makes system calls that tracing could disturb. `calls CASE` exits with 0 if they do what they would untraced.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include <errno.h>
#include <linux/aio_abi.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

enum {
	SIZE = 1 << 20,
	TIMEOUT_MS = 200
};

static char sent[SIZE], received[SIZE];
static int ends[2];
static struct epoll_event event;
static char **arguments;

// Sends us an ignored signal every 10 ms, for as long as we live.
static void pester(int number)
{
	pid_t parent = getpid();
	if (fork())
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	close_range(0, 99, 0);
	while (getppid() == parent && !kill(parent, number))
		usleep(10000);
	_exit(0);
}

static void await_file(const char *path)
{
	while (access(path, F_OK))
		usleep(5000);
}

// The reader leaves without reading.
static bool write_in_vain(void)
{
	if (!fork()) {
		usleep(200000);
		_exit(0);
	}
	close(ends[0]);
	pester(SIGWINCH);
	ssize_t count = write(ends[1], sent, SIZE);
	return count > 0 && count < SIZE;
}

static bool broken_pipe(void)
{
	signal(SIGPIPE, SIG_IGN);
	return !pipe(ends) && write_in_vain();
}

static bool broken_socket(void)
{
	return !socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && write_in_vain();
}

static bool messages(void)
{
	socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends);
	pid_t parent = getpid();
	if (!fork()) {
		for (int i = 0; i < 3000; i++)
			send(ends[1], sent, 10, 0), kill(parent, SIGWINCH);
		_exit(0);
	}
	close(ends[1]);
	ssize_t count = 0;
	while ((count = recv(ends[0], received, 100, MSG_WAITALL)) == 10)
		continue;
	return !count;
}

static bool vectors(void)
{
	for (int i = 0; i < SIZE; i++)
		sent[i] = (char)(i % 251);
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	char *data = fork() ? sent : received;
	struct iovec parts[] = { { data, 7 }, { data + 7, SIZE / 2 - 7 }, { data, 0 }, { data + SIZE / 2, SIZE / 2 } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 4 };
	pester(SIGWINCH);
	for (int i = 0; i < 2 && data == received; i++) {
		usleep(100000);
		if (recvmsg(ends[0], &message, MSG_WAITALL) != SIZE || memcmp(sent, received, SIZE) != 0)
			return false;
	}
	int status = 0;
	return data == received || (writev(ends[1], parts, 4) == SIZE && sendmsg(ends[1], &message, 0) == SIZE &&
				    wait(&status) > 0 && !status);
}

static bool timeouts(void)
{
	struct timespec timeout = { .tv_nsec = TIMEOUT_MS * 1000000L };
	sigset_t none;
	sigemptyset(&none);
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_usec = TIMEOUT_MS * 1000L },
		   sizeof(struct timeval));
	pester(SIGWINCH);
	double start_ms = clock_ms(CLOCK_MONOTONIC);
	aio_context_t context = 0;
	bool has_aio = !syscall(SYS_io_setup, 1, &context);
	bool can_copy = syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, getpid(), 0), 0, 0) >= 0;
	return sigtimedwait(&none, NULL, &timeout) < 0 && errno == EAGAIN &&
	       !epoll_wait(epoll_create1(0), &event, 1, TIMEOUT_MS) &&
	       (!has_aio || !syscall(SYS_io_getevents, context, 1, 1, received, &timeout)) &&
	       (!can_copy || (read(ends[0], received, 1) < 0 && errno == EAGAIN)) &&
	       clock_ms(CLOCK_MONOTONIC) - start_ms >= (2 + has_aio + can_copy) * (TIMEOUT_MS - 5);
}

static void *wait_often(void *failure)
{
	int descriptor = epoll_create1(0);
	for (int i = 0; i < 15; i++)
		if (epoll_wait(descriptor, &event, 1, 20))
			return failure;
	return NULL;
}

static bool waits_in_threads(int number)
{
	pester(number);
	pthread_t thread;
	void *failure = NULL;
	pthread_create(&thread, NULL, wait_often, "");
	return (number == SIGCONT || !wait_often("")) && !pthread_join(thread, &failure) && !failure;
}

static bool continued(void)
{
	return waits_in_threads(SIGCONT);
}

static bool stolen(void)
{
	return waits_in_threads(SIGWINCH);
}

// Job control ends this wait also when untraced.
static bool suspended(void)
{
	pid_t parent = getpid();
	if (!fork()) {
		usleep(300000);
		kill(parent, SIGSTOP);
		usleep(300000);
		_exit(kill(parent, SIGCONT));
	}
	return epoll_wait(epoll_create1(0), &event, 1, 10000) < 0 && errno == EINTR;
}

static bool registers(void)
{
	long descriptor = epoll_create1(0), result = SYS_epoll_wait;
	pester(SIGWINCH);
	register long timeout_ms __asm__("r10") = 1500;
	__asm__ volatile("syscall"
			 : "+a"(result), "+r"(timeout_ms)
			 : "D"(descriptor), "S"(&event), "d"(1)
			 : "rcx", "r11", "memory");
	return !result && timeout_ms == 1500;
}

// Stays blocked until there is a file "go".
static bool blocked(void)
{
	if (pipe(ends) || !fork()) {
		close(ends[1]);
		await_file("go");
		while (read(ends[0], received, SIZE) > 0)
			continue;
		_exit(0);
	}
	return writev(ends[1], &(struct iovec){ sent, SIZE }, 1) == SIZE;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void *execute(void *unused)
{
	usleep(1500);
	execv(arguments[0], arguments);
	return unused;
}

// Executes itself again and again from a thread, until there is a file "go".
static bool executing(void)
{
	pthread_t thread;
	if (!access("go", F_OK))
		return true;
	for (int i = 0; i <= 40; i++)
		pthread_create(&thread, NULL, i < 40 ? idle : execute, NULL);
	return !pause();
}

static void *nothing(void *unused)
{
	return unused;
}

static bool churning(void)
{
	for (double start_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID); clock_ms(CLOCK_THREAD_CPUTIME_ID) < start_ms + 600;) {
		pthread_t thread;
		for (volatile int i = 0; i < 50000; i++)
			continue;
		pthread_create(&thread, NULL, nothing, NULL);
		pthread_join(thread, NULL);
	}
	return true;
}

#define CASE(name)                    \
	if (!strcmp(words[1], #name)) \
	return !name()

int main(int count, char **words)
{
	arguments = words;
	alarm(30);
	if (count != 2)
		return 2;
	CASE(broken_pipe);
	CASE(broken_socket);
	CASE(messages);
	CASE(vectors);
	CASE(timeouts);
	CASE(continued);
	CASE(stolen);
	CASE(suspended);
	CASE(registers);
	CASE(blocked);
	CASE(executing);
	CASE(churning);
	return 2;
}
