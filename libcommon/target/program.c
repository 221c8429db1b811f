#include "cal/program.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/workers.h"
#include "witness.h"

struct cal_program {
	sigset_t original_mask;
	struct sigaction original_child_action;
	int signals;
	struct cal_witness witness;
	pid_t pid;
	const char *name;
	int socket; // to the process while it waits, or -1
	size_t interruptions;
};

struct cal_error *cal_program_prepare(struct cal_program **out)
{
	static const int passed_on[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	for (size_t i = 0; i < CAL_COUNT(passed_on); i++)
		sigaddset(&set, passed_on[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(&set, number);

	CAL_AUTO(cal_program) program = CAL_NEW(struct cal_program);
	program->socket = -1;
	program->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	sigaddset(&set, SIGPIPE); // a closed standard error must not end us before the program
	sigprocmask(SIG_BLOCK, &set, &program->original_mask);
	// Were it ignored, the program's status would be lost.
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &program->original_child_action);
	if (program->signals < 0)
		return cal_fail_errno("cannot watch for signals");
	CAL_TRY(cal_witness_start(&program->witness));
	*out = CAL_TAKE(program);
	return NULL;
}

// The signals stay blocked: one that came after the program's end must not replace its status.
void cal_program_free(struct cal_program *program)
{
	if (!program)
		return;
	if (program->socket >= 0) {
		cal_descriptor_close(&program->socket);
		cal_reap(program->pid);
	}
	cal_witness_stop(&program->witness);
	cal_descriptor_close(&program->signals);
	free(program);
}

static _Noreturn void execute(const struct cal_program *program, const char *const *argv, int output, int socket)
{
	if (!cal_read_all(socket, &(char){ 0 }, 1))
		_exit(EXIT_FAILURE);
	sigaction(SIGCHLD, &program->original_child_action, NULL);
	sigprocmask(SIG_SETMASK, &program->original_mask, NULL);
	if (output < 0 || dup2(output, STDOUT_FILENO) >= 0)
		execvp(argv[0], (char *const *)argv);
	int cause = errno;
	cal_write_all(socket, &cause, sizeof(cause));
	_exit(EXIT_FAILURE);
}

static struct cal_error *explain(const char *name, int cause)
{
	if (cause != ENOENT)
		return cal_error_new(CAL_ERROR_CANNOT_RUN, "cannot run %s: %s", name, strerror(cause));
	if (access(name, F_OK))
		return cal_error_new(CAL_ERROR_NOT_FOUND, "%s: not found", name);
	if (strchr(name, '/'))
		return cal_error_new(CAL_ERROR_NOT_FOUND, "%s: its interpreter was not found", name);
	return cal_error_new(CAL_ERROR_NOT_FOUND, "%s: not found in PATH; for the one here, write ./%s", name, name);
}

struct cal_error *cal_program_create(struct cal_program *program, const char *const *argv, int output, pid_t tracer,
				     pid_t *pid)
{
	program->name = argv[0];
	*pid = program->pid = cal_fork_connected(SOCK_STREAM, &program->socket);
	if (!program->pid && tracer) { // Yama allows only ancestors otherwise
		prctl(PR_SET_PTRACER, tracer);
		cal_write_all(program->socket, "", 1);
	}
	if (!program->pid)
		execute(program, argv, output, program->socket);
	if (program->pid > 0 && tracer)
		cal_read_all(program->socket, &(char){ 0 }, 1);
	return program->pid < 0 ? cal_fail_errno("cannot start a process") : NULL;
}

struct cal_error *cal_program_start(struct cal_program *program)
{
	CAL_AUTO_CLOSE int socket = cal_descriptor_take(&program->socket);
	int cause = 0;
	send(socket, "", 1, MSG_NOSIGNAL);
	if (!cal_read_all(socket, &cause, sizeof(cause)))
		return NULL;
	cal_reap(program->pid);
	return explain(program->name, cause);
}

static void pass_signals_on(struct cal_program *program)
{
	struct signalfd_siginfo info;
	while (read(program->signals, &info, sizeof(info)) == sizeof(info)) {
		int number = (int)info.ssi_signo;
		if (number == SIGCHLD)
			continue;
		program->interruptions +=
			number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
		// A signal from the program is meant for its parent.
		if (!cal_witness_saw(&program->witness, number) && program->pid && (pid_t)info.ssi_pid != program->pid)
			kill(program->pid, number);
	}
}

// Returns whether the descriptor is ready, rather than a signal.
static bool await(const struct cal_program *program, int descriptor)
{
	struct pollfd waits[] = { { .fd = program->signals, .events = POLLIN },
				  { .fd = descriptor, .events = POLLIN } };
	return poll(waits, CAL_COUNT(waits), -1) > 0 && waits[1].revents;
}

bool cal_program_wait(struct cal_program *program, int descriptor, struct cal_program_end *end)
{
	do {
		pass_signals_on(program);
		if (wait4(program->pid, &end->wait_status, WNOHANG, &end->usage) == program->pid) {
			program->pid = 0;
			return true;
		}
	} while (!await(program, descriptor));
	return false;
}

bool cal_program_outwait(struct cal_program *program, int descriptor)
{
	uint64_t patience_ns = cal_monotonic_ns() + CAL_NS_PER_S;
	while (!await(program, descriptor)) {
		size_t before = program->interruptions;
		pass_signals_on(program);
		if (program->interruptions > before && cal_monotonic_ns() > patience_ns)
			return false;
	}
	return true;
}

bool cal_program_idle(struct cal_program *program, int descriptor)
{
	while (!cal_program_was_interrupted(program))
		if (await(program, descriptor))
			return true;
	return false;
}

bool cal_program_was_interrupted(struct cal_program *program)
{
	pass_signals_on(program);
	return program->interruptions;
}

static bool gains_privileges(const char *path, const struct stat *status)
{
	return (status->st_mode & S_ISUID && status->st_uid != geteuid()) ||
	       (status->st_mode & S_ISGID && status->st_gid != getegid()) ||
	       getxattr(path, "security.capability", NULL, 0) > 0;
}

bool cal_program_is_privileged(const char *name)
{
	CAL_AUTO_FREE char *directories = cal_format("%s", strchr(name, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin");
	for (char *rest = directories; rest && geteuid();) {
		const char *directory = strsep(&rest, ":");
		CAL_AUTO_FREE char *path = cal_format("%s%s%s", directory, *directory ? "/" : "", name);
		struct stat status;
		if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
			return gains_privileges(path, &status);
	}
	return false;
}

int cal_program_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
