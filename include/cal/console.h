// Standard error. Library code prints nothing of its own accord: it tells the console that a tool handed it.
#pragma once

#include "cal/base.h"

struct cal_console {
	const char *tool;
	bool is_terminal;
	bool shows_progress; // a progress line is on the screen
	bool is_waiting;
	uint64_t next_progress_ns;
};

void cal_console_init(struct cal_console *console, const char *tool);

// One line, "tool: message". Control characters in it are escaped.
void cal_console_say(struct cal_console *console, const char *format, ...) CAL_PRINTF(2);

// Redraws the progress line, on a terminal only, once the work has taken a second. Cheap enough to call often.
void cal_console_progress(struct cal_console *console, const char *format, ...) CAL_PRINTF(2);

// Removes the progress line. The second starts again.
void cal_console_rest(struct cal_console *console);

// Shows no progress until the next rest: an earlier stage is still at work, and the terminal is its program's.
void cal_console_wait(struct cal_console *console);
