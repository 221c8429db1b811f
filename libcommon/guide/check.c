// What this user can measure on this machine, found by trying it.
#include "cal/guide.h"

struct cal_error *cal_guide_check(struct cal_catalog *catalog, struct cal_renderer *renderer)
{
	static const struct cal_column columns[] = {
		{ "feature", CAL_TAG_COLUMN, .meaning = "what was tried" },
		{ "works", CAL_TEXT_COLUMN, .meaning = "yes; or no, with the reason and the remedy" },
		{ 0 },
	};
	static const struct trial {
		const char *feature;
		const char *event;
		uint64_t period;
	} trials[] = {
		{ "CPU time", "cpu-clock:user", CAL_TRIAL_PERIOD },
		{ "kernel code", "cpu-clock:kernel", CAL_TRIAL_PERIOD },
		{ "hardware counts", "cycles", 0 },
		{ "hardware samples", "cycles", CAL_TRIAL_PERIOD },
		{ "precise samples", "cycles:p", CAL_TRIAL_PERIOD },
	};
	CAL_SCOPED(cal_view_table) table = { .name = "checks", .title = "What works here", .layout = CAL_LIST };
	cal_table_add_columns(&table, columns);
	for (const struct trial *trial = trials; trial < trials + CAL_COUNT(trials); trial++) {
		struct cal_event event;
		CAL_TRY(cal_event_resolve(catalog, trial->event, &event));
		CAL_AUTO(cal_error) error =
			cal_event_try(&event, (struct perf_event_attr){ .sample_period = trial->period });
		cal_table_put_text(&table, trial->feature);
		cal_table_put_format(&table, "%s%s", error ? "no: " : "yes", error ? error->message : "");
	}
	cal_table_put_text(&table, "tracepoints");
	cal_table_put_text(&table, cal_tracepoints_are_visible()
					   ? "yes"
					   : "no: tracefs is not mounted at /sys/kernel/tracing, or is closed to this "
					     "user, as it usually is to all but root");
	cal_renderer_add(renderer, &table);
	return NULL;
}
