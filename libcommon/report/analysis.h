// A profile made ready for views.
#pragma once

#include "cal/file.h"
#include "cal/report.h"
#include "metrics.h"
#include "naming.h"

// What the tables say about one run, on one side.
struct cal_run_facts {
	uint64_t run;
	const struct cal_ending *ending; // or NULL
	bool is_damaged;
	bool has_samples;
	bool has_callers;
	size_t slice_count;
};

struct cal_analysis {
	const struct cal_report_settings *settings;
	struct cal_profile *profile;
	struct cal_tables *tables;
	size_t side_count; // 2 in a comparison
	uint64_t dropped_keys;
	bool has_callers;	      // and so totals with callees
	bool filter_matched_unevenly; // set by the caller: some pattern matched on one side only
	bool omits_kernel;	      // since only one side sampled it

	CAL_ARRAY(struct cal_run_facts) runs[CAL_SIDE_COUNT]; // in order of id
	struct cal_naming naming;
	struct cal_metrics code_metrics;
	struct cal_metrics task_metrics;
	struct cal_numbers thread_slots; // of the task metrics
	struct cal_numbers run_slots;
};

void cal_analysis_init(struct cal_analysis *analysis, const struct cal_report_settings *settings,
		       struct cal_profile *profile);
void cal_analysis_release(struct cal_analysis *analysis);

static inline bool cal_is_comparison(const struct cal_analysis *analysis)
{
	return analysis->side_count > 1;
}

// A run's totals, in the slots of the task metrics.
static inline const uint64_t *cal_run_slots(const struct cal_analysis *analysis, uint64_t run)
{
	return analysis->run_slots.items + run * analysis->task_metrics.slot_count;
}

static inline const char *cal_module_name(const struct cal_tables *tables, uint64_t module)
{
	return cal_base_name(cal_string(tables, cal_module_at(tables, module)->path));
}

bool cal_all_runs_have_ranks(const struct cal_analysis *analysis);

uint64_t cal_count_samples(const struct cal_analysis *analysis, enum cal_side side);

// What filters have left out of a metric.
uint64_t cal_left_out(const struct cal_analysis *analysis, enum cal_side side, uint64_t metric);

// What a shell would report, or NAN.
double cal_exit_status(uint64_t outcome, uint64_t code);

// The caller frees it.
char *cal_command_text(const struct cal_tables *tables, uint64_t command);
// Where a source file is, by --source-path-map. Likewise.
char *cal_mapped_source_path(const struct cal_report_settings *settings, const char *path);
