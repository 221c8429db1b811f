#include "gauge_rows.h"

enum {
	GAUGES = 4 // in either kind of reading
};

static uint64_t open_series(struct cal_journal *journal, const char *const *names, size_t count,
			    struct cal_metric_name kind, const char *label)
{
	struct cal_batch shape = { .time_unit_ns = CAL_NS_PER_US };
	for (size_t i = 0; i < count; i++) {
		kind.name = names[i];
		cal_journal_add_metric(journal, &shape, kind, (struct cal_measure){ 0 });
	}
	if (label)
		cal_journal_add_label(journal, &shape, label, CAL_NUMBER_LABEL);
	return cal_journal_open(journal, &shape);
}

static void add_busy_share(struct cal_journal *journal)
{
	struct cal_formula formula = { .run = journal->run,
				       .name = cal_string_id(journal->tables, "busy_percent"),
				       .factor = 100 };
	formula.numerator = cal_string_id(journal->tables, "busy_ns");
	formula.denominator = cal_string_id(journal->tables, "elapsed_ns");
	cal_formula_id(journal->tables, formula);
}

void cal_gauge_rows_add(struct cal_gauge_rows *rows, struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	static const char *const memory_names[GAUGES] = { "resident_bytes", "shared_bytes", "private_bytes",
							  "peak_bytes" };
	static const char *const cpu_names[] = {
		"user_ns", "kernel_ns", "idle_ns", "stolen_ns", "busy_ns", "elapsed_ns"
	};
	struct cal_journal *journal = tasks->journal;
	uint64_t values[CAL_COUNT(cpu_names) + 1] = { [CAL_COUNT(cpu_names)] = record->cpu };
	memcpy(values, record->pieces[CAL_PIECE_READINGS].data, GAUGES * sizeof(*values));
	if (record->type == CAL_RECORD_CPU_USE) {
		values[GAUGES] = values[0] + values[1];
		values[GAUGES + 1] = values[GAUGES] + values[2] + values[3];
		if (!rows->cpus)
			add_busy_share(journal);
		rows->cpus = rows->cpus
				     ?: open_series(journal, cpu_names, CAL_COUNT(cpu_names),
						    (struct cal_metric_name){ .unit = CAL_NANOSECONDS,
									      .variant = CAL_CPU_VARIANT },
						    CAL_CPU_LABEL);
		cal_journal_add(journal, rows->cpus, cal_journal_unattributed(journal), 0, record->time_ns, values);
		return;
	}
	rows->memory =
		rows->memory
			?: open_series(journal, memory_names, GAUGES,
				       (struct cal_metric_name){
					       .unit = "bytes", .variant = CAL_MEMORY_VARIANT, .combine = CAL_MAXIMUM },
				       NULL);
	cal_journal_add(journal, rows->memory, cal_tasks_thread_id(tasks, cal_tasks_thread(tasks, record)), 0,
			record->time_ns, values);
}
