// interrupter STEPS PROGRAM...: drives the translator by itself. Between two SIGUSR2 that the program, of one thread,
// raises, it gets SIGUSR1 again and again, after up to STEPS translated instructions; with 0, never. Prints the terms
// of its counts, as "PLACE[>TARGET] COUNT", and how many signals there were.
#include <signal.h>
#include <stdio.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cal/map.h"
#include "cal/translator.h"

static void add_file(void *context, const struct cal_mapping_notice *notice, bool is_counted)
{
	(void)context, (void)notice, (void)is_counted;
}

static void add_harvest(void *context, pid_t pid, pid_t tid, const struct cal_harvest *harvest)
{
	(void)context, (void)pid, (void)tid;
	cal_array_each(term, &harvest->instructions)
		printf("%lx %ld\n", term->place, term->count);
	cal_array_each(term, &harvest->arcs)
		if (term->from)
			printf("%lx>%lx %ld\n", term->from, term->to, term->count);
}

static void add_gap(void *context, pid_t pid, pid_t tid, const char *reason)
{
	(void)context, (void)pid, (void)tid;
	fprintf(stderr, "%s\n", reason);
	_exit(1);
}

static pid_t start(char **argv)
{
	pid_t pid = fork();
	if (!pid) {
		personality(ADDR_NO_RANDOMIZE);
		dup2(STDERR_FILENO, STDOUT_FILENO);
		raise(SIGSTOP);
		execv(argv[0], argv);
		_exit(127);
	}
	waitpid(pid, NULL, WUNTRACED);
	ptrace(PTRACE_SEIZE, pid, NULL, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
	kill(pid, SIGCONT);
	for (int status = 0; waitpid(pid, &status, 0) > 0 && status >> 16 != PTRACE_EVENT_EXEC;)
		ptrace(PTRACE_CONT, pid, NULL, NULL);
	return pid;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	uint64_t most_steps = strtoull(argv[1], NULL, 10);
	pid_t pid = start(argv + 2);
	const struct cal_translator_calls *calls = &cal_translator_calls;
	struct cal_translator *translator = calls->create(
		&(struct cal_translator_host){ .add_file = add_file, .add_harvest = add_harvest, .add_gap = add_gap });
	calls->serve(translator, &(struct cal_stop){ CAL_STOP_EXEC, pid, pid, .signal = 0 });
	ptrace(PTRACE_CONT, pid, NULL, NULL);

	uint64_t signals = 0;
	uint64_t steps_left = 0;
	int marks = 0;
	int status = 0;
	for (bool is_delivering = false; waitpid(pid, &status, 0) > 0 && WIFSTOPPED(status);) {
		struct cal_stop stop = { CAL_STOP_SIGNAL, pid, pid, .signal = WSTOPSIG(status) };
		marks += stop.signal == SIGUSR2;
		if (stop.signal == SIGUSR2 || (stop.signal == SIGTRAP && !is_delivering)) {
			sigset_t blocked = { 0 };
			ptrace(PTRACE_GETSIGMASK, pid, sizeof(uint64_t), &blocked);
			stop.signal = marks == 1 && most_steps && !sigismember(&blocked, SIGUSR1) && !steps_left--
					      ? SIGUSR1
					      : 0;
			signals += stop.signal != 0;
			if (stop.signal) // mostly soon, but now and then late enough for the longest sequence
				steps_left = cal_mix(signals) % (signals % 8 ? most_steps / 8 : most_steps);
		}
		if (stop.signal)
			is_delivering = calls->serve(translator, &stop) == CAL_STEPPING;
		ptrace(is_delivering || (marks == 1 && most_steps) ? PTRACE_SINGLESTEP : PTRACE_CONT, pid, NULL,
		       (long)stop.signal);
	}
	calls->serve(translator, &(struct cal_stop){ CAL_STOP_END, pid, pid, .signal = 0 });
	calls->free(translator);
	printf("signals %lu\n", signals);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
