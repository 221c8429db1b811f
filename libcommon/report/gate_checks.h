// The reasons why two sets of runs cannot be judged against each other. `metric` is NULL for the elapsed time.
#pragma once

#include "gate.h"

const char *cal_side_name(enum cal_side side);

// Refuses failed programs, and sides that were filtered or sampled differently.
CAL_CHECKED struct cal_error *cal_gate_check_sides(const struct cal_analysis *analysis,
						   const struct cal_report_metric *metric);
CAL_CHECKED struct cal_error *cal_gate_check_stacks(const struct cal_analysis *analysis);

// Why the figures may be too low, or NULL.
const char *cal_gate_doubt(const struct cal_gate *gate, const struct cal_analysis *analysis,
			   const struct cal_report_metric *metric);

// Whether a notable part of the side's samples is in functions with no name.
bool cal_side_lacks_names(const struct cal_analysis *analysis, enum cal_side side);
