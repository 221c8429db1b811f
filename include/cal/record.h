// Measures a program, running processes or the whole system into a stream.
#pragma once

#include "cal/measurement.h"
#include "cal/stream.h"
#include "cal/translator.h"

struct cal_instrumentation {
	const struct cal_translator_calls *translator; // NULL for a tool that has none
	bool (*counts_module)(const void *filter, const char *path);
	const void *filter;
};

struct cal_record_settings {
	struct cal_measurement measurement;
	const char *output;
	const char *program_output;
	const struct cal_stage *stage; // or NULL
	struct cal_instrumentation instrumentation;
};

// Into a struct cal_record_settings: the options of every recorder, and of those that start a program.
extern const struct cal_option cal_recorder_options[];
extern const struct cal_option cal_starter_options[];

// Sets *status, which is 0, to the program's first that is not. This process must have no other threads, and should
// exit afterwards.
CAL_CHECKED struct cal_error *cal_record_program(const struct cal_record_settings *settings, const char *const *argv,
						 struct cal_console *console, int *status);

// The same for running processes, by their ids, or with none for the whole system. It lasts until the duration, a
// signal or their exit.
CAL_CHECKED struct cal_error *cal_record_running(const struct cal_record_settings *settings, const char *const *pids,
						 bool with_descendants, struct cal_console *console);

// Turns what `perf record` has written, or "-", into a stream. Sets *status if that is damaged.
CAL_CHECKED struct cal_error *cal_record_from_perf(const struct cal_record_settings *settings, const char *path,
						   struct cal_console *console, int *status);
