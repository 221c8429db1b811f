#include "gate.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "code_view.h"
#include "gate_checks.h"

#define TOTAL_PREFIX "total_"
#define WALL_TIME "wall_ns"

// Both the metric and the glob may hold colons, so the limit is found by its shape.
struct cal_error *cal_gate_parse(const char *text, struct cal_gate **out)
{
	for (const char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
		const char *number = colon + 1 + strspn(colon + 1, " +");
		char *end = NULL;
		double limit = strtod(number, &end);
		end += strspn(end, " ");
		if (colon == text || (!isdigit((unsigned char)*number) && *number != '.') || !isfinite(limit) ||
		    *end != '%' || (end[1] && (end[1] != '@' || !end[2])))
			continue;
		struct cal_gate *gate = CAL_NEW(struct cal_gate);
		*gate = (struct cal_gate){ .text = text, .limit_percent = limit, .functions = end[1] ? end + 2 : NULL };
		gate->metric = cal_format("%.*s", (int)(colon - text), text);
		gate->own_metric = gate->metric +
				   (strncasecmp(text, TOTAL_PREFIX, strlen(TOTAL_PREFIX)) ? 0 : strlen(TOTAL_PREFIX));
		*out = gate;
		return NULL;
	}
	return cal_fail_usage("'%s' is not METRIC:N%%[@FUNCTION], such as cpu_ns:5%%", text);
}

void cal_gate_free(struct cal_gate *gate)
{
	free(gate->metric);
	free(gate);
}

static bool matches_name(const char *glob, const char *name)
{
	if (!strcmp(glob, name) || !fnmatch(glob, name, 0))
		return true;
	for (const char *open = strchr(name, '('); open; open = strchr(open + 1, '(')) {
		CAL_AUTO_FREE char *stem = cal_allocated(strndup(name, (size_t)(open - name)));
		if (open > name && open[-1] != ':' && !strstr(open, ")::") &&
		    (!strcmp(glob, stem) || !fnmatch(glob, stem, 0)))
			return true;
	}
	return false;
}

bool cal_gate_matches(const struct cal_gate *gate, const char *name)
{
	size_t depth = 0;
	for (const char *at = name; *at && (depth || *at != '('); at++) {
		if (*at == ' ' && !depth && matches_name(gate->functions, at + 1)) // a template's type came before
			return true;
		depth += *at == '<';
		depth -= *at == '>' && depth;
	}
	return matches_name(gate->functions, name);
}

enum {
	IN_LEAF = 1,
	IN_STACK = 2
};

// For each stack, where it has one of the gate's functions. NULL if none has.
static uint8_t *mark_stacks(const struct cal_gate *gate, const struct cal_analysis *analysis)
{
	const struct cal_tables *tables = analysis->tables;
	CAL_AUTO_FREE bool *functions = cal_allocate(cal_count(tables, CAL_FUNCTIONS) + 1, sizeof(*functions));
	for (uint64_t id = 1; id <= cal_count(tables, CAL_FUNCTIONS); id++)
		functions[id] = cal_gate_matches(gate, cal_string(tables, cal_function_at(tables, id)->name));

	CAL_AUTO_FREE uint8_t *stacks = cal_allocate(cal_count(tables, CAL_STACKS) + 1, 1);
	bool has_match = false;
	for (uint64_t id = 1; id <= cal_count(tables, CAL_STACKS); id++) {
		const struct cal_stack *stack = cal_stack_at(tables, id);
		uint64_t leaf = stack->location ? cal_charged_frame(analysis, stack->location) : 0;
		stacks[id] = stacks[stack->caller] & IN_STACK;
		for (uint64_t frame = leaf; frame; frame = cal_frame_at(tables, frame)->caller)
			if (functions[cal_frame_at(tables, frame)->function])
				stacks[id] |= frame == leaf ? IN_LEAF | IN_STACK : IN_STACK;
		has_match |= stacks[id];
	}
	return has_match ? CAL_TAKE(stacks) : NULL;
}

// What is being judged.
struct subject {
	const struct cal_metrics *metrics;
	const struct cal_report_metric *metric; // NULL for the elapsed time
	const uint8_t *marks;			// by stack, if it is some functions
	uint8_t wanted_mark;
};

static bool is_exact(const struct cal_analysis *analysis, const struct subject *subject)
{
	uint64_t nature = subject->metric ? cal_metric_at(analysis->tables, subject->metric->id)->nature : CAL_MEASURED;
	return nature == CAL_EXACT || nature == CAL_SIMULATED;
}

// By run id; NAN where a run lacks the metric, and infinite where summing has made it unknown.
static void fill_values(const struct cal_analysis *analysis, const struct subject *subject, enum cal_side side,
			double *values)
{
	const struct cal_tables *tables = analysis->tables;
	cal_array_each(facts, &analysis->runs[side])
		values[facts->run] = !subject->metric && facts->ending ? (double)facts->ending->wall_ns : NAN;
	if (!subject->metric)
		return;
	size_t slot = cal_slot(subject->metrics, (size_t)(subject->metric - subject->metrics->items), side);
	cal_array_each(id, &analysis->profile->sides[side].ids[CAL_MEASURES]) {
		const struct cal_measure *measure = cal_measure_at(tables, *id);
		if (!cal_metric_stands_for(tables, subject->metric, measure->metric))
			continue;
		uint64_t total = subject->marks ? 0 : cal_run_slots(analysis, measure->run)[slot];
		values[measure->run] = total == UINT64_MAX ? INFINITY : (double)total;
	}
	const struct cal_series *series = subject->metric->series[side];
	for (size_t i = 0; subject->marks && series && i < series->values.count; i++) {
		struct cal_sum sum = analysis->profile->sums.items[i];
		bool is_summed =
			cal_thread_at(tables, sum.thread)->dropped_keys & CAL_KEY_RUN && analysis->runs[side].count > 1;
		if (subject->marks[sum.stack] & subject->wanted_mark && series->values.items[i])
			values[cal_run_of_thread(tables, sum.thread)] +=
				is_summed ? INFINITY : (double)series->values.items[i];
	}
}

// Sampled values come in steps, and runs that agree by that accident are not free of noise.
static double least_variance(const struct cal_analysis *analysis, const struct subject *subject, enum cal_side side)
{
	const struct cal_tables *tables = analysis->tables;
	if (!subject->metric || cal_metric_at(tables, subject->metric->id)->nature != CAL_SAMPLED)
		return 0;
	double step = 1;
	cal_array_each(id, &analysis->profile->sides[side].ids[CAL_MEASURES])
		if (cal_measure_at(tables, *id)->metric == subject->metric->id)
			step = fmax(step, (double)cal_measure_at(tables, *id)->period);
	return step > 1 || cal_counts_samples(tables, subject->metric->id) ? step * step / 4 : 0;
}

static double sum_of_marked(const struct cal_analysis *analysis, const struct subject *subject, enum cal_side side)
{
	const struct cal_series *series = subject->metric->series[side];
	uint64_t sum = subject->marks ? 0 : subject->metric->totals[side];
	for (size_t i = 0; subject->marks && series && i < series->values.count; i++)
		sum += subject->marks[analysis->profile->sums.items[i].stack] & subject->wanted_mark
			       ? series->values.items[i]
			       : 0;
	return (double)sum;
}

struct observation {
	uint64_t rank;
	double value;
};

static int compare_observations(const void *left_item, const void *right_item)
{
	const struct observation *left = left_item;
	const struct observation *right = right_item;
	return CAL_COMPARE(left->rank, right->rank) ?: CAL_COMPARE(left->value, right->value);
}

// Ranks that differ from one another are no noise, so each has its own spread. Those of one job may rise and fall
// together, so their errors add up in full.
static struct cal_spread spread_by_rank(const struct observation *observations, size_t count)
{
	struct cal_spread whole = { .count = (double)count };
	double error = 0;
	double rank_count = 0;
	CAL_AUTO_ARRAY CAL_ARRAY(double) values = { 0 };
	for (size_t i = 0; i < count; i++) {
		cal_array_push(&values, observations[i].value);
		if (i + 1 < count && observations[i + 1].rank == observations[i].rank)
			continue;
		struct cal_spread part = cal_spread_of(values.items, values.count);
		whole.count = fmin(whole.count, part.count);
		whole.mean += part.mean;
		error += sqrt(part.variance / part.count);
		rank_count++;
		values.count = 0;
	}
	whole.mean /= rank_count;
	whole.variance = pow(error / rank_count, 2) * whole.count;
	return whole;
}

static struct cal_error *measure_side(struct cal_gate *gate, const struct cal_analysis *analysis,
				      const struct subject *subject, enum cal_side side)
{
	CAL_AUTO_FREE double *by_run = cal_allocate(cal_count(analysis->tables, CAL_RUNS) + 1, sizeof(*by_run));
	fill_values(analysis, subject, side, by_run);
	CAL_AUTO_ARRAY CAL_ARRAY(struct observation) runs = { 0 };
	cal_array_each(facts, &analysis->runs[side])
		if (!isnan(by_run[facts->run]))
			cal_array_push(&runs, (struct observation){ cal_run_at(analysis->tables, facts->run)->rank,
								    by_run[facts->run] });
	if (!runs.count || (subject->metric && subject->metric->coverages[side] == 0) ||
	    (subject->metric && !subject->metric->totals[side] && analysis->profile->sides[side].slices.count))
		return cal_fail("there is no %s in %s", gate->metric, cal_side_name(side));
	cal_array_sort(&runs, compare_observations);

	struct cal_spread *spread = &gate->spreads[side];
	*spread = spread_by_rank(runs.items, runs.count);
	spread->variance = fmax(spread->variance, least_variance(analysis, subject, side));
	if (isfinite(spread->mean))
		return NULL;
	spread->mean = sum_of_marked(analysis, subject, side) / (double)runs.count;
	return is_exact(analysis, subject) ? NULL : cal_keys_check(CAL_KEY_RUN, CAL_KEY_RUN, "the spread between runs");
}

// A function that was renamed, inlined or stripped of its name has not become free; nor is it new if it gained a name.
static struct cal_error *check_matches(const struct cal_gate *gate, const struct cal_analysis *analysis,
				       const uint8_t *marks)
{
	unsigned sides = 0;
	bool has_own_cost = false;
	cal_array_each(sum, &analysis->profile->sums) {
		sides |= marks && marks[sum->stack] ? sum->sides : 0;
		has_own_cost |= marks && marks[sum->stack] & IN_LEAF;
	}
	if (!(sides >> CAL_CURRENT & 1))
		return cal_fail("no function in the new runs matches '%s'%s", gate->functions,
				analysis->settings->has_inlines ? "" : "; an inlined one needs --inlines");
	if (!(sides >> CAL_BASELINE & 1) && cal_side_lacks_names(analysis, CAL_BASELINE))
		return cal_fail("no function in the baseline matches '%s', and some of its code has no names",
				gate->functions);
	if (!has_own_cost && gate->own_metric == gate->metric)
		return cal_fail("'%s' has no cost of its own; " TOTAL_PREFIX "%s judges what it calls too",
				gate->functions, gate->metric);
	return NULL;
}

static struct cal_error *find_subject(const struct cal_gate *gate, const struct cal_analysis *analysis,
				      struct subject *subject)
{
	const char *name = gate->own_metric;
	bool is_total = name != gate->metric;
	subject->wanted_mark = is_total ? IN_STACK : IN_LEAF;
	subject->metrics = gate->functions ? &analysis->code_metrics : &analysis->task_metrics;
	size_t index = 0;
	if (cal_metrics_find(subject->metrics, analysis->tables, name, &index)) {
		subject->metric = &subject->metrics->items[index];
	} else if (gate->functions || strcasecmp(name, WALL_TIME) != 0) {
		CAL_AUTO_FREE char *names = cal_metrics_names(subject->metrics);
		return cal_fail("there is no metric '%s'; there are: %s%s", name, names,
				gate->functions ? "" : ", " WALL_TIME);
	}
	if (!gate->functions)
		return NULL;
	CAL_TRY(cal_keys_check(analysis->dropped_keys, CAL_KEY_FUNCTION | (is_total ? CAL_KEY_STACK : 0), "it"));
	return is_total ? cal_gate_check_stacks(analysis) : NULL;
}

static struct cal_error *judge(struct cal_gate *gate, struct cal_analysis *analysis)
{
	struct subject subject = { 0 };
	CAL_TRY(find_subject(gate, analysis, &subject));
	CAL_TRY(cal_gate_check_sides(analysis, subject.metric));
	gate->doubt = cal_gate_doubt(gate, analysis, subject.metric);
	gate->is_of_wall_time = !subject.metric;
	CAL_AUTO_FREE uint8_t *marks = gate->functions ? mark_stacks(gate, analysis) : NULL;
	CAL_TRY(gate->functions ? check_matches(gate, analysis, marks) : NULL);
	subject.marks = marks;
	for (enum cal_side side = 0; side < CAL_SIDE_COUNT; side++)
		CAL_TRY(measure_side(gate, analysis, &subject, side));

	struct cal_spread base = gate->spreads[CAL_BASELINE];
	struct cal_spread now = gate->spreads[CAL_CURRENT];
	gate->is_time = !subject.metric || subject.metric->is_time;
	gate->judgement = cal_judge_rise(base, now, 1 + gate->limit_percent / 100);
	if (is_exact(analysis, &subject)) {
		bool exceeds = 100 * (now.mean - base.mean) > gate->limit_percent * base.mean;
		gate->judgement = (struct cal_judgement){ exceeds ? CAL_EXCEEDED : CAL_PASSED, NAN, NAN };
	}
	return NULL;
}

struct cal_error *cal_gate_judge(struct cal_gate *gate, struct cal_analysis *analysis)
{
	return cal_error_wrap(judge(gate, analysis), "--fail-above %s", gate->text);
}
