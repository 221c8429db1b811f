// The limits of --fail-above, and their verdicts.
#pragma once

#include "analysis.h"
#include "cal/view_table.h"
#include "statistics.h"

struct cal_gate {
	const char *text;
	char *metric;
	const char *own_metric; // the same without "total_"
	double limit_percent;
	const char *functions; // a glob, or NULL for the whole run

	// Set by judging.
	bool is_time;
	bool is_of_wall_time;
	const char *doubt; // why no verdict holds, or NULL
	struct cal_spread spreads[CAL_SIDE_COUNT];
	struct cal_judgement judgement;
};

// `text` outlives the gate.
CAL_CHECKED struct cal_error *cal_gate_parse(const char *text, struct cal_gate **out);
void cal_gate_free(struct cal_gate *gate);

// It is an error if there is nothing sound to judge: a gate must not pass by default.
CAL_CHECKED struct cal_error *cal_gate_judge(struct cal_gate *gate, struct cal_analysis *analysis);

// Whether a function is one of the gate's. A C++ function also answers to its name without its type and parameters.
bool cal_gate_matches(const struct cal_gate *gate, const char *name);

// For each gate its verdict, a sentence with the functions that explain a rise, and for programs the figures.
void cal_build_gates(struct cal_analysis *analysis, bool is_for_people, struct cal_view_table *table);
