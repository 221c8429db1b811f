#include "counts.h"

// Less than this of the time on a counter is sharing, rather than the moments between the reading of two clocks.
#define FULL_COVERAGE 0.995

// Threads that have inherited one set of the kernel's events, whose totals cover them all.
struct family {
	uint64_t unread_count; // threads whose own counts did not arrive
	uint64_t last_unread;
	struct cal_reading credited[CAL_MAX_EVENTS];
	struct cal_reading totals[CAL_MAX_EVENTS];
};

struct cal_counts {
	struct cal_journal *journal;
	const struct cal_plan *plan;
	size_t width; // the events that have totals
	struct cal_map families;

	// Totals wait for the end of a frame, when it is known whether counters are being shared.
	struct cal_numbers waiting_threads;
	CAL_ARRAY(struct cal_reading) waiting; // `width` for each
	struct cal_reading sums[CAL_MAX_EVENTS];
	uint64_t series[CAL_MAX_EVENTS][2]; // measured and scaled; 0 until needed
	bool is_sharing;
	uint64_t interval_series;
	uint64_t interval_start_ns;
};

// Nothing measures the CPU time of a whole system's threads.
static size_t first_event(const struct cal_counts *counts)
{
	return counts->plan->measurement->scope ? 1 : 0;
}

static struct cal_metric_name metric_of(const struct cal_counts *counts, size_t event, enum cal_nature nature)
{
	struct cal_metric_name name = cal_metric_of_event(&counts->plan->counted.items[event].event, nature);
	name.level = event ? name.level : CAL_ALL_CODE;
	return name;
}

static uint64_t series_of(struct cal_counts *counts, size_t event, bool is_scaled)
{
	if (counts->series[event][is_scaled])
		return counts->series[event][is_scaled];
	struct cal_batch shape = { 0 };
	struct cal_metric_name name = metric_of(counts, event, is_scaled ? CAL_SCALED : CAL_MEASURED);
	cal_journal_add_metric(counts->journal, &shape, name, (struct cal_measure){ 0 });
	static const char *const times[] = { CAL_ENABLED_TIME, CAL_RUNNING_TIME };
	for (size_t i = 0; is_scaled && i < CAL_COUNT(times); i++)
		cal_journal_add_metric(counts->journal, &shape,
				       (struct cal_metric_name){ times[i], CAL_NANOSECONDS, name.name, CAL_SCALED,
								 name.level, CAL_SUM },
				       (struct cal_measure){ 0 });
	return counts->series[event][is_scaled] = cal_journal_open(counts->journal, &shape);
}

struct cal_counts *cal_counts_new(struct cal_journal *journal, const struct cal_plan *plan)
{
	struct cal_counts *counts = CAL_NEW(struct cal_counts);
	counts->journal = journal;
	counts->plan = plan;
	counts->width = plan->measurement->is_trace ? CAL_MIN(plan->counted.count, 1) : plan->counted.count;
	if (counts->width && !plan->measurement->scope)
		series_of(counts, 0, false);

	struct cal_batch shape = { .time_unit_ns = CAL_NS_PER_US };
	for (size_t event = first_event(counts); plan->measurement->interval_ns && event < counts->width; event++) {
		struct cal_metric_name name = metric_of(counts, event, CAL_SAMPLED);
		name.variant = CAL_INTERVAL_VARIANT;
		cal_journal_add_metric(journal, &shape, name, (struct cal_measure){ 0 });
	}
	if (plan->measurement->interval_ns)
		cal_journal_add_metric(journal, &shape,
				       (struct cal_metric_name){ CAL_INTERVAL_TIME, CAL_NANOSECONDS,
								 CAL_INTERVAL_VARIANT, CAL_SAMPLED, CAL_ALL_CODE,
								 CAL_SUM },
				       (struct cal_measure){ 0 });
	counts->interval_series = cal_journal_open(journal, &shape);
	counts->interval_start_ns = journal->start_ns;
	return counts;
}

void cal_counts_free(struct cal_counts *counts)
{
	size_t at = 0;
	for (struct family *family; (family = cal_map_next_pointer(&counts->families, &at));)
		free(family);
	cal_map_release(&counts->families);
	free(counts->waiting_threads.items);
	free(counts->waiting.items);
	free(counts);
}

static struct family *family_of(struct cal_counts *counts, uint64_t founder)
{
	if (!cal_map_get(&counts->families, founder))
		cal_map_set(&counts->families, founder, (uintptr_t)CAL_NEW(struct family));
	return cal_map_get_pointer(&counts->families, founder);
}

static void add_totals(struct cal_counts *counts, uint64_t thread, const struct cal_reading *readings)
{
	cal_array_push(&counts->waiting_threads, thread);
	for (size_t event = 0; event < counts->width; event++) {
		cal_array_push(&counts->waiting, readings[event]);
		cal_reading_add(&counts->sums[event], readings[event]);
	}
}

// Every thread gets totals, if only zeros: otherwise its samples would stand in for them.
void cal_counts_credit(void *context, const struct cal_live_thread *thread, uint64_t id, uint64_t cpu_ns, bool is_last)
{
	struct cal_counts *counts = context;
	struct cal_reading readings[CAL_MAX_EVENTS] = { 0 };
	if (!counts->width)
		return;
	if (!counts->plan->measurement->has_regions) {
		struct family *family = family_of(counts, thread->family);
		readings[0].value = cpu_ns;
		for (size_t event = 0; event < counts->width; event++) {
			readings[event] = event && is_last ? thread->readings[event] : readings[event];
			cal_reading_add(&family->credited[event], readings[event]);
		}
		if (is_last && thread->awaited_reads) {
			family->unread_count++;
			family->last_unread = id;
		}
	} else if (counts->plan->measurement->is_trace) {
		return;
	}
	add_totals(counts, id, readings);
}

// What a thread would have counted with a counter of its own. If it never had one, others' rate stands in.
static uint64_t extrapolate(struct cal_reading reading, struct cal_reading others)
{
	struct cal_reading known = reading.running_ns ? reading : others;
	return known.running_ns ? (uint64_t)((unsigned __int128)known.value *
					     CAL_MAX(reading.enabled_ns, reading.running_ns) / known.running_ns)
				: 0;
}

static bool is_shared(const struct cal_planned_event *planned, struct cal_reading reading)
{
	return cal_event_needs_counter(&planned->event) &&
	       (double)reading.running_ns < FULL_COVERAGE * (double)reading.enabled_ns;
}

static void add_interval(struct cal_counts *counts, uint64_t time_ns, const struct cal_reading *readings)
{
	uint64_t values[CAL_MAX_EVENTS + 1];
	values[counts->width] = time_ns - counts->interval_start_ns;
	counts->interval_start_ns = time_ns;
	for (size_t event = 0; event < counts->width; event++) {
		const struct cal_planned_event *planned = &counts->plan->counted.items[event];
		struct cal_reading reading = readings[event];
		values[event] =
			planned->factor * (is_shared(planned, reading) ? extrapolate(reading, reading) : reading.value);
	}
	cal_journal_add(counts->journal, counts->interval_series, cal_journal_unattributed(counts->journal), 0, time_ns,
			values + first_event(counts));
}

void cal_counts_add(struct cal_counts *counts, const struct cal_kernel_record *record, uint64_t thread)
{
	const struct cal_reading *readings = (const void *)record->pieces[CAL_PIECE_READINGS].data;
	if (record->type == CAL_RECORD_COUNTS)
		add_totals(counts, thread, readings);
	else if (record->type == CAL_RECORD_INTERVAL)
		add_interval(counts, record->time_ns, readings);
	else
		for (size_t event = 0; event < counts->width; event++)
			family_of(counts, record->tid)->totals[event] = readings[event];
}

void cal_counts_write(struct cal_counts *counts)
{
	const struct cal_planned_event *counted = counts->plan->counted.items;
	if (!counts->width)
		return;
	for (size_t event = 0; event < counts->width; event++)
		counts->is_sharing |= is_shared(&counted[event], counts->sums[event]);
	for (size_t i = 0; i < counts->waiting.count; i++) {
		size_t event = i % counts->width;
		if (event < first_event(counts))
			continue;
		struct cal_reading reading = counts->waiting.items[i];
		bool is_scaled = counts->is_sharing && cal_event_needs_counter(&counted[event].event);
		uint64_t value = is_scaled ? extrapolate(reading, counts->sums[event]) : reading.value;
		cal_journal_add(counts->journal, series_of(counts, event, is_scaled),
				counts->waiting_threads.items[i / counts->width], 0, 0,
				(uint64_t[]){ counted[event].factor * value, reading.enabled_ns,
					      CAL_MIN(reading.running_ns, reading.enabled_ns) });
	}
	counts->waiting.count = counts->waiting_threads.count = 0;
}

// The kernel tells a thread's own counts only when it exits. The rest of a family's totals belongs to those that it
// has not told of. It also stops a thread's clock before it has finished exiting, and runs none in a set-user-ID
// program.
void cal_counts_finish(struct cal_counts *counts, uint64_t cpu_ns)
{
	if (!counts->width || counts->plan->measurement->has_regions)
		return;
	struct cal_reading unattributed[CAL_MAX_EVENTS] = { 0 };
	size_t at = 0;
	for (const struct family *family; (family = cal_map_next_pointer(&counts->families, &at));) {
		struct cal_reading own[CAL_MAX_EVENTS] = { 0 };
		bool has_heir = family->unread_count == 1;
		for (size_t event = !has_heir; event < counts->width; event++)
			cal_reading_add(has_heir ? &own[event] : &unattributed[event],
					cal_reading_since(family->totals[event], family->credited[event]));
		if (has_heir)
			add_totals(counts, family->last_unread, own);
	}
	unattributed[0].value = cpu_ns - CAL_MIN(cpu_ns, counts->sums[0].value);
	bool has_rest =
		counts->plan->measurement->interval_ns || (counts->plan->measurement->scope && counts->width > 1);
	for (size_t event = first_event(counts); event < counts->width; event++)
		has_rest |= unattributed[event].value != 0;
	if (has_rest)
		add_totals(counts, cal_journal_unattributed(counts->journal), unattributed);
}
