#include "periods.h"

#include <math.h>

#include "cal/file.h"
#include "cal/map.h"
#include "cal/text.h"

enum {
	MIN_CLOCK_PERIOD_NS = 10000, // the kernel stretches a shorter one without saying so
	MIN_VARIED_PERIOD = 100,     // below it, whole numbers cannot express the variation
	FAULTS_PER_STACK = 97,	     // a stack takes as long to copy as some faults take
	CANDIDATES = 64,
	LONGEST_CYCLE = 32,
};

#define MAX_VARIATION 0.5

// How far a sampler's period is from falling into step with a workload's, at once or in a short cycle of samples.
static double dissonance(double sampler, double workload)
{
	double least = 1;
	for (int cycle = 1; cycle <= LONGEST_CYCLE; cycle++) {
		double turns = cycle * sampler / workload;
		least = fmin(least, cycle * fabs(turns - round(turns)));
	}
	return least;
}

// The two rates add up to the one asked for, so every sample weighs the same. Of some random pairs, this takes the one
// furthest from the rhythms that programs tend to have: the period asked for, and whole milliseconds.
void cal_periods_interleave(struct cal_planned_event *planned, uint64_t seed)
{
	double period = (double)planned->period;
	double best = -1;
	for (uint64_t i = 0; i < CANDIDATES; i++) {
		double chance = ldexp((double)cal_mix(cal_mix(seed) + i), -64);
		double shift = planned->variation * (1 + chance) / 2;
		double periods[] = { 2 * period / (1 + shift), 2 * period / (1 - shift) };
		double score = 1;
		for (size_t stream = 0; stream < CAL_COUNT(periods); stream++) {
			score = fmin(score, dissonance(periods[stream], period));
			if (planned->event.is_clock)
				score = fmin(score, dissonance(periods[stream], (double)CAL_NS_PER_MS));
		}
		if (score <= best)
			continue;
		best = score;
		planned->stream_count = CAL_COUNT(periods);
		for (size_t stream = 0; stream < CAL_COUNT(periods); stream++)
			planned->stream_periods[stream] = (uint64_t)llround(periods[stream]);
	}
}

static struct cal_error *check_rate(uint64_t period_ns)
{
	if (period_ns < MIN_CLOCK_PERIOD_NS)
		return cal_fail_usage(
			"a period of %s is too short: the least is 10us, which is 100,000 Hz or 10000 to -s",
			cal_text_duration((int64_t)period_ns).text);
	int64_t limit_hz = cal_read_number("/proc/sys/kernel/perf_event_max_sample_rate", INT64_MAX);
	if ((int64_t)(CAL_NS_PER_S / period_ns) > limit_hz)
		return cal_fail_usage(
			"%lu samples a second is more than kernel.perf_event_max_sample_rate, which is %ld",
			CAL_NS_PER_S / period_ns, limit_hz);
	return NULL;
}

// The kernel's own events come in bursts. Asked for a rate, it reports periods that add up to as much as 40% too many.
static uint64_t period_in_place_of_rate(const struct cal_event *event, bool has_call_stacks)
{
	const struct cal_encoding *encoding = event->encodings;
	if (encoding->type != PERF_TYPE_SOFTWARE && encoding->type != PERF_TYPE_TRACEPOINT)
		return 0;
	bool is_frequent =
		encoding->type == PERF_TYPE_SOFTWARE && (encoding->configs[0] == PERF_COUNT_SW_PAGE_FAULTS ||
							 encoding->configs[0] == PERF_COUNT_SW_PAGE_FAULTS_MIN);
	return is_frequent && has_call_stacks ? FAULTS_PER_STACK : 1;
}

struct cal_error *cal_periods_choose(const struct cal_measurement *measurement, struct cal_planned_event *out)
{
	const struct cal_sampling *sampling = &measurement->sampling;
	out->stream_count = 1;
	if (out->event.is_clock || sampling->period_is_time)
		CAL_TRY(check_rate(sampling->period));
	if (sampling->variation_is_time && !sampling->period_is_time && !out->event.is_clock)
		return cal_fail_usage("the variation is a time, but the period is a number of %s", out->event.name);
	double variation = sampling->variation / (sampling->variation_is_absolute ? (double)sampling->period : 100);
	if (variation > MAX_VARIATION)
		return cal_fail_usage("the variation can be at most half of the period, but is %.0f%% of it",
				      100 * variation);

	if (sampling->period_is_time && !out->event.is_clock) {
		out->period = out->stream_periods[0] =
			period_in_place_of_rate(&out->event, measurement->has_call_stacks);
		if (!out->period)
			out->frequency_hz = CAL_MAX((CAL_NS_PER_S + sampling->period / 2) / sampling->period, 1);
		return NULL;
	}
	out->period = out->stream_periods[0] = sampling->period;
	out->variation = out->period >= MIN_VARIED_PERIOD && !measurement->is_trace ? variation : 0;
	return NULL;
}
