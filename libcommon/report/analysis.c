#include "analysis.h"

#include <math.h>

#include "cal/text.h"

static void gather_runs(struct cal_analysis *analysis, enum cal_side side)
{
	const struct cal_tables *tables = analysis->tables;
	const struct cal_numbers *rows = analysis->profile->rows[side];
	CAL_AUTO_FREE struct cal_run_facts *facts = cal_allocate(cal_count(tables, CAL_RUNS) + 1, sizeof(*facts));
	cal_array_each(id, &rows[CAL_ENDINGS])
		facts[cal_ending_at(tables, *id)->run].ending = cal_ending_at(tables, *id);
	cal_array_each(id, &rows[CAL_NOTES])
		facts[cal_note_at(tables, *id)->run].is_damaged |= cal_note_at(tables, *id)->kind == CAL_DAMAGE;
	cal_array_each(id, &rows[CAL_SLICES])
		facts[cal_slice_at(tables, *id)->run].slice_count++;
	cal_array_each(run, &rows[CAL_RUNS]) {
		facts[*run].run = *run;
		cal_array_push(&analysis->runs[side], facts[*run]);
	}
}

void cal_analysis_init(struct cal_analysis *analysis, const struct cal_report_settings *settings,
		       struct cal_profile *profile)
{
	*analysis = (struct cal_analysis){
		.settings = settings,
		.profile = profile,
		.tables = profile->tables,
		.side_count = settings->baselines.count ? CAL_SIDE_COUNT : 1,
	};
	cal_array_each(sum, &profile->sums) {
		analysis->dropped_keys |= cal_thread_at(profile->tables, sum->thread)->dropped_keys;
		analysis->has_callers |= cal_stack_at(profile->tables, sum->stack)->caller != 0;
	}
	analysis->has_callers &= !(analysis->dropped_keys & CAL_KEY_STACK);
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
		gather_runs(analysis, side);
	cal_naming_init(&analysis->naming, profile);
	cal_metrics_of_code(profile, analysis->side_count, &analysis->code_metrics);
	cal_metrics_of_tasks(profile, analysis->side_count, &analysis->task_metrics, &analysis->thread_slots,
			     &analysis->run_slots);
}

void cal_analysis_release(struct cal_analysis *analysis)
{
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
		free(analysis->runs[side].items);
	cal_naming_release(&analysis->naming);
	cal_metrics_release(&analysis->code_metrics);
	cal_metrics_release(&analysis->task_metrics);
	free(analysis->thread_slots.items);
	free(analysis->run_slots.items);
}

double cal_exit_status(uint64_t outcome, uint64_t code)
{
	if (outcome == CAL_KILLED)
		return 128 + (double)code;
	return outcome == CAL_EXITED ? (double)code : NAN;
}

char *cal_command_text(const struct cal_tables *tables, uint64_t command)
{
	struct cal_buffer text = { 0 };
	cal_text_append_command(&text, cal_string_bytes(tables, command));
	return cal_buffer_text(&text);
}
