#include "witness.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/proc.h"
#include "cal/workers.h"

// pkill and killall must not take the witness for the tool: it would vouch for a signal that the program never got.
static void change_name(void)
{
	static const char name[] = "cal-witness";
	CAL_AUTO_ARRAY struct cal_buffer command = { 0 };
	prctl(PR_SET_NAME, name);
	if (cal_proc_command(getpid(), SIZE_MAX, &command) &&
	    !strcmp(cal_buffer_text(&command), program_invocation_name))
		strncpy(program_invocation_name, name, command.count - 1);
}

static _Noreturn void serve(int socket)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(socket, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	change_name();
	for (int signal_number = 0; cal_read_all(STDIN_FILENO, &signal_number, sizeof(signal_number));) {
		sigset_t set;
		sigemptyset(&set);
		sigaddset(&set, signal_number);
		bool saw = sigtimedwait(&set, NULL, &(struct timespec){ 0 }) == signal_number;
		cal_write_all(STDIN_FILENO, &saw, sizeof(saw));
	}
	_exit(0);
}

struct cal_error *cal_witness_start(struct cal_witness *witness)
{
	int socket = -1;
	pid_t pid = cal_fork_connected(SOCK_STREAM, &socket);
	if (pid < 0)
		return cal_fail_errno("cannot start a process");
	if (!pid)
		serve(socket);
	*witness = (struct cal_witness){ pid, socket };
	return NULL;
}

void cal_witness_stop(struct cal_witness *witness)
{
	if (!witness->pid)
		return;
	kill(witness->pid, SIGKILL);
	cal_reap(witness->pid);
	cal_descriptor_close(&witness->socket);
	witness->pid = 0;
}

// The kernel signals a group's newest members first, so the witness has the signal before we do.
bool cal_witness_saw(const struct cal_witness *witness, int signal_number)
{
	bool saw = false;
	return send(witness->socket, &signal_number, sizeof(signal_number), MSG_NOSIGNAL) > 0 &&
	       cal_read_all(witness->socket, &saw, sizeof(saw)) && saw;
}
