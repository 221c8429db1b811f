#include "cal/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/text.h"

#define ERASE_LINE "\r\033[K"

void cal_console_init(struct cal_console *console, const char *tool)
{
	*console = (struct cal_console){ .tool = tool, .is_terminal = isatty(STDERR_FILENO) };
	cal_console_rest(console);
}

// One write, so that the lines of a pipeline's stages do not mix.
static void show(struct cal_console *console, const char *message, bool is_progress)
{
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	cal_buffer_printf(&text, "%s: ", console->tool);
	cal_text_append_printable(&text, message);

	struct winsize window;
	bool fits_window = is_progress && !ioctl(STDERR_FILENO, TIOCGWINSZ, &window) && window.ws_col;
	CAL_AUTO_ARRAY struct cal_buffer line = { 0 };
	cal_buffer_append_text(&line, console->shows_progress ? ERASE_LINE : "");
	cal_text_append_fitted(&line, cal_buffer_text(&text), fits_window ? window.ws_col - 1U : SIZE_MAX, 30);
	cal_buffer_append_text(&line, is_progress ? "" : "\n");
	cal_write_all(STDERR_FILENO, line.items, line.count);
	console->shows_progress = is_progress;
}

void cal_console_say(struct cal_console *console, const char *format, ...)
{
	CAL_AUTO_FREE char *message = CAL_FORMAT_ARGUMENTS(format);
	show(console, message, false);
}

void cal_console_progress(struct cal_console *console, const char *format, ...)
{
	if (!console->is_terminal || console->is_waiting || cal_monotonic_ns() < console->next_progress_ns)
		return;
	console->next_progress_ns = cal_monotonic_ns() + 100 * CAL_NS_PER_MS;
	CAL_AUTO_FREE char *message = CAL_FORMAT_ARGUMENTS(format);
	show(console, message, true);
}

void cal_console_rest(struct cal_console *console)
{
	if (console->shows_progress)
		cal_write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
	console->shows_progress = console->is_waiting = false;
	console->next_progress_ns = cal_monotonic_ns() + CAL_NS_PER_S;
}

void cal_console_wait(struct cal_console *console)
{
	cal_console_rest(console);
	console->is_waiting = true;
}
