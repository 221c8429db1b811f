// The side of a recording that the user sees: the output files, the program and its status.
#include "cal/record.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cal/proc.h"
#include "commands.h"
#include "exact.h"
#include "helper.h"

struct session {
	const struct cal_record_settings *settings;
	struct cal_console *console;
	struct cal_output *output;
	struct cal_output *program_output;
	struct cal_program *program;
	struct cal_helper helper;
	struct cal_plan plan;
	struct cal_subject subject;
	struct cal_buffer command;

	uint64_t run; // from 1
	uint64_t run_count;
	uint64_t notice_ns; // the earliest time to tell of progress
	bool is_over;	    // there are to be no more runs
	bool has_failed;
};

static void session_release(struct session *session)
{
	cal_program_free(session->program);
	cal_helper_release(&session->helper);
	cal_plan_release(&session->plan);
	free(session->subject.pids.items);
	free(session->command.items);
	cal_output_free(session->program_output);
	cal_output_free(session->output);
}

static struct cal_error *open_outputs(struct session *session)
{
	const struct cal_record_settings *settings = session->settings;
	CAL_TRY(cal_output_open(settings->output, CAL_OUTPUT_STREAM | CAL_OUTPUT_IN_PLACE, &session->output));
	if (!settings->program_output)
		return NULL;
	CAL_TRY(cal_output_open(settings->program_output, CAL_OUTPUT_IN_PLACE, &session->program_output));

	struct stat stream;
	struct stat printed;
	if (!fstat(session->output->descriptor, &stream) && !fstat(session->program_output->descriptor, &printed) &&
	    stream.st_dev == printed.st_dev && stream.st_ino == printed.st_ino && !S_ISCHR(stream.st_mode))
		return cal_fail_usage("the stream and the program's output cannot both go to %s",
				      session->output->name);
	return NULL;
}

// The program runs on whatever happens to the recording, and the user hears of that at once.
static void note_result(struct session *session, struct cal_error *result)
{
	CAL_AUTO(cal_error) error = result;
	if (!error)
		return;
	cal_console_say(session->console, "%s; the recording has ended", error->message);
	session->is_over = true;
	session->has_failed = error->kind != CAL_ERROR_CLOSED_PIPE;
}

// A status line would garble the program's own output, so progress is a plain line before it starts.
static void tell_progress(struct session *session)
{
	if (!session->console->is_terminal || cal_monotonic_ns() < session->notice_ns)
		return;
	session->notice_ns = cal_monotonic_ns() + CAL_NS_PER_S;
	if (session->run_count > 1)
		cal_console_say(session->console, "recording run %lu of %lu", session->run, session->run_count);
	else
		cal_console_say(session->console, "recording until %s; one Ctrl-C keeps the profile",
				session->settings->measurement.has_duration		   ? "the time is up"
				: session->subject.launcher || session->subject.pids.count ? "the program ends"
											   : "you stop it");
}

// Returns its status.
static int follow_program(struct session *session)
{
	struct cal_program_end end;
	int socket = session->helper.pid ? session->helper.socket : -1;
	if (!cal_program_wait(session->program, socket, &end)) {
		note_result(session, cal_helper_result(&session->helper));
		cal_program_wait(session->program, -1, &end);
	} else if (session->helper.pid) {
		cal_helper_tell_ended(&session->helper, &end);
		if (!cal_program_outwait(session->program,
					 socket)) // its reader has stalled, and the user has had enough
			kill(session->helper.pid, SIGKILL);
		note_result(session, cal_helper_result(&session->helper));
	}
	return cal_program_status(end.wait_status);
}

// From the last run on, only the helper holds the stream, so its reader sees the end as soon as the recording is over.
static void let_go_of_descriptors(struct session *session)
{
	cal_descriptor_close(&session->output->descriptor);
	cal_output_free(CAL_TAKE(session->program_output));
	cal_detach_descriptor(STDIN_FILENO);
	cal_detach_descriptor(STDOUT_FILENO);
}

static struct cal_error *start_helper(struct session *session)
{
	cal_plan_vary(&session->plan, cal_unix_ns());
	const struct cal_helper_job job = { &session->plan, session->settings->stage, &session->subject,
					    cal_buffer_bytes(&session->command), session->output };
	return cal_helper_start(&session->helper, &job);
}

static struct cal_error *record_run(struct session *session, const char *const *argv, int *status)
{
	CAL_TRY(start_helper(session));
	int output = session->output->is_standard ? STDERR_FILENO : -1;
	if (session->program_output) {
		CAL_TRY(session->run == 1 ? cal_output_begin(session->program_output) : NULL);
		output = session->program_output->descriptor;
	}
	tell_progress(session);
	pid_t pid = 0;
	CAL_TRY(cal_program_create(session->program, argv, output,
				   cal_plan_traces(&session->plan) ? session->helper.pid : 0, &pid));
	CAL_TRY(cal_error_wrap(cal_helper_introduce(&session->helper, pid), "%s",
			       session->plan.refusal ? session->plan.refusal->message : argv[0]));
	uint64_t start_ns = cal_monotonic_ns();
	CAL_TRY(cal_program_start(session->program));
	if (session->run == 1)
		note_result(session, cal_output_begin(session->output));
	if (session->is_over)
		cal_helper_release(&session->helper);
	else
		cal_helper_tell_started(&session->helper, pid, start_ns);
	if (session->run == session->run_count)
		let_go_of_descriptors(session);

	*status = follow_program(session);
	if (session->run < session->run_count) // the last ends while we clean up
		cal_helper_release(&session->helper);
	return NULL;
}

// Every run must get the same input, or they would not be repeats of one another.
static struct cal_error *check_input(const struct session *session)
{
	struct stat status;
	int waiting = 0;
	if (session->run_count > 1 && !fstat(STDIN_FILENO, &status) && S_ISFIFO(status.st_mode) &&
	    !ioctl(STDIN_FILENO, FIONREAD, &waiting) && waiting)
		return cal_fail_usage(
			"--repeat: only the first run would get what is in the pipe; redirect the input from a file");
	return NULL;
}

struct cal_error *cal_record_program(const struct cal_record_settings *settings, const char *const *argv,
				     struct cal_console *console, int *status)
{
	CAL_SCOPED(session) session = { .settings = settings,
					.console = console,
					.run_count = settings->measurement.run_count ?: 1 };
	CAL_TRY(check_input(&session));
	session.subject.launcher = getpid();
	for (const char *const *argument = argv; *argument; argument++)
		cal_buffer_append(&session.command, *argument, strlen(*argument) + 1);
	CAL_TRY(cal_plan_make(settings, &session.plan));
	CAL_TRY(open_outputs(&session));
	CAL_TRY(cal_program_prepare(&session.program));
	if (session.plan.instrumentation) {
		session.subject.is_privileged = cal_program_is_privileged(argv[0]);
		cal_fix_addresses();
	}

	off_t input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
	for (session.run = 1; session.run <= session.run_count && !session.is_over; session.run++) {
		int run_status = 0;
		if (session.run > 1 && input_start >= 0)
			lseek(STDIN_FILENO, input_start, SEEK_SET);
		CAL_TRY(record_run(&session, argv, &run_status));
		*status = *status ?: run_status;
		session.is_over |= cal_program_was_interrupted(session.program);
	}
	if (session.has_failed)
		*status = CAL_STATUS_OWN_FAILURE;
	cal_output_announce(session.output, console);
	return NULL;
}

// A thread's id stands for its process.
static struct cal_error *add_pid(struct session *session, const char *text)
{
	uint64_t id = 0;
	CAL_AUTO(cal_error) error = cal_parse_positive(text, &id);
	if (error)
		return cal_fail_usage("'%s' is not a process id; pgrep finds one by name", text);
	pid_t pid = id <= INT32_MAX ? (pid_t)cal_proc_status((pid_t)id, "Tgid") : 0;
	if (!pid || pid == getpid())
		return cal_fail("there is no process %lu", id);
	CAL_AUTO(cal_error) obstacle = cal_proc_explain(pid, false);
	if (obstacle && !cal_proc_is_alive(pid))
		return CAL_TAKE(obstacle);
	cal_array_each(known, &session->subject.pids)
		if (*known == (uint64_t)pid)
			return NULL;
	cal_array_push(&session->subject.pids, (uint64_t)pid);
	if (!session->command.count)
		cal_proc_command(pid, CAL_MAX_COMMAND_SIZE, &session->command);
	return NULL;
}

static struct cal_error *watch_run(struct session *session)
{
	CAL_TRY(start_helper(session));
	CAL_TRY(session->run == 1 ? cal_output_begin(session->output) : NULL);
	tell_progress(session);
	cal_helper_tell_started(&session->helper, 0, cal_monotonic_ns());
	if (session->run == session->run_count)
		let_go_of_descriptors(session);
	if (!cal_program_idle(session->program, session->helper.socket)) {
		cal_helper_tell_ended(&session->helper, NULL);
		if (!cal_program_outwait(session->program, session->helper.socket))
			kill(session->helper.pid, SIGKILL);
	}
	CAL_TRY(cal_helper_result(&session->helper));
	cal_helper_release(&session->helper);
	session->is_over = cal_program_was_interrupted(session->program);
	cal_array_each(pid, &session->subject.pids)
		session->is_over |= !cal_proc_is_alive((pid_t)*pid);
	return NULL;
}

struct cal_error *cal_record_running(const struct cal_record_settings *settings, const char *const *pids,
				     bool with_descendants, struct cal_console *console)
{
	CAL_SCOPED(session) session = { .settings = settings,
					.console = console,
					.subject.with_descendants = with_descendants,
					.run_count = settings->measurement.run_count ?: 1 };
	if (session.run_count > 1 && !settings->measurement.has_duration)
		return cal_fail_usage("--repeat needs --duration, since there is no program to run again");
	for (const char *const *pid = pids; *pid; pid++)
		CAL_TRY(add_pid(&session, *pid));
	if (!*pids)
		cal_buffer_append(&session.command, "system", sizeof("system"));
	CAL_TRY(cal_plan_make(settings, &session.plan));
	CAL_TRY(open_outputs(&session));
	CAL_TRY(cal_program_prepare(&session.program));
	for (session.run = 1; session.run <= session.run_count && !session.is_over; session.run++)
		CAL_TRY(watch_run(&session));
	cal_output_announce(session.output, console);
	return NULL;
}
