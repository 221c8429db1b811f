// Takes the samples of one part after another into one set of tables. On the way it applies the filter, leaves out
// runs that it has had already, and sums away the keys of runs, processes and threads that are not wanted.
#pragma once

#include "cal/profile.h"

struct cal_selection;

// Uses the filter, the console and the keys of `inputs`.
struct cal_selection *cal_selection_new(const struct cal_inputs *inputs, struct cal_tables *to);
void cal_selection_free(struct cal_selection *selection);
CAL_DEFINE_AUTO(cal_selection)

void cal_selection_begin(struct cal_selection *selection, const struct cal_tables *from);

// Leaves in the batch what is kept, with the ids of the new tables.
CAL_CHECKED struct cal_error *cal_selection_pass(struct cal_selection *selection, struct cal_batch *batch);

// Copies what the part has said so far about the rows that were kept.
CAL_CHECKED struct cal_error *cal_selection_settle(struct cal_selection *selection);

// `damage` is NULL, or says why the part is not whole.
CAL_CHECKED struct cal_error *cal_selection_end(struct cal_selection *selection, const char *damage);

// From now on, adds to `rows` the id of each row about a run that is copied, perhaps more than once.
void cal_selection_list_rows(struct cal_selection *selection, struct cal_side_rows *rows);
