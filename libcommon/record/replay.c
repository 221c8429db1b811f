// Passes perf's recordings through the collector, as if their records came from the kernel now.
#include "cal/record.h"

#include <fcntl.h>
#include <unistd.h>

#include "cal/file.h"
#include "perf_header.h"

enum {
	STREAMS_PER_EVENT = 16,
	// Without rounds to go by, more than this is not kept for ordering: the older half goes on.
	MAX_WAITING_SIZE = 512 << 20,
	NO_METRIC = UINT16_MAX,
};

struct replay {
	const struct cal_record_settings *settings;
	struct cal_output *output;
	struct cal_perf_header header;
	struct cal_measurement measurement;
	struct cal_plan plan;
	struct cal_run_start start;
	struct cal_run_end end;
	struct cal_collector *collector; // from the first records on
	bool has_plan;

	struct cal_chunk waiting; // for their turn
	struct cal_chunk later;
	struct cal_numbers chain;
	uint64_t latest_ns;	    // of any record so far
	uint64_t round_end_ns;	    // the same when the last round ended
	struct cal_map last_values; // of the counters that samples read, plus 1
	uint64_t told_losses;	    // by PERF_RECORD_LOST_SAMPLES, which may repeat the other kind
};

static void empty_chunk(struct cal_chunk *chunk)
{
	cal_arena_release(&chunk->arena);
	chunk->records.count = chunk->size = 0;
}

static void replay_release(struct replay *replay)
{
	cal_collector_free(replay->collector);
	cal_output_free(replay->output);
	cal_perf_header_release(&replay->header);
	cal_plan_release(&replay->plan);
	cal_error_free(replay->end.losses.damage);
	cal_map_release(&replay->last_values);
	empty_chunk(&replay->waiting);
	empty_chunk(&replay->later);
	free(replay->waiting.records.items);
	free(replay->later.records.items);
	free(replay->chain.items);
}

static struct cal_error *add_event(void *context, struct cal_bytes attributes, struct cal_bytes ids)
{
	struct replay *replay = context;
	return replay->has_plan ? cal_fail_damage("it has a new event after its first records")
				: cal_perf_header_add_event(&replay->header, attributes, ids);
}

static struct cal_error *add_feature(void *context, uint64_t feature, struct cal_cursor contents)
{
	return cal_perf_header_add_feature(&((struct replay *)context)->header, feature, contents);
}

// One event on two kinds of core adds up, but two that count the same must not.
static void name_apart(const struct cal_planned_events *earlier, struct cal_event *event)
{
	cal_array_each(other, earlier) {
		const struct cal_encoding *encoding = other->event.encodings;
		bool is_same = encoding->type == event->encodings->type &&
			       encoding->configs[0] == event->encodings->configs[0] &&
			       !strcmp(other->event.name, event->name);
		if (other->event.level != event->level || !(is_same || (other->event.is_clock && event->is_clock)))
			continue;
		CAL_AUTO_FREE char *name = cal_format("%.100s#%zu", event->name, earlier->count + 1);
		memcpy(event->name, name, strlen(name) + 1);
		event->is_clock = false;
		return;
	}
}

static void plan_events(struct replay *replay)
{
	const uint64_t kept_fields =
		PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_BRANCH_STACK;
	uint64_t all_fields = 0;
	cal_array_each(event, &replay->header.events) {
		const struct perf_event_attr *attributes = &event->shape.attributes;
		bool is_dummy = attributes->type == PERF_TYPE_SOFTWARE && attributes->config == PERF_COUNT_SW_DUMMY;
		event->shape.event = is_dummy ? NO_METRIC : (uint16_t)replay->plan.sampled.count;
		if (is_dummy)
			continue;
		struct cal_planned_event planned = { .factor = 1, .fields = attributes->sample_type & kept_fields };
		if (!attributes->freq && !(attributes->sample_type & (PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ)))
			planned.period = attributes->sample_period;
		cal_event_of_attributes(attributes, event->name, &planned.event);
		name_apart(&replay->plan.sampled, &planned.event);
		if (attributes->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
			planned.fields &= ~(uint64_t)PERF_SAMPLE_BRANCH_STACK;
		cal_array_push(&replay->plan.sampled, planned);
		all_fields |= attributes->sample_type;
		if (attributes->sample_type & PERF_SAMPLE_CALLCHAIN && !attributes->exclude_callchain_user)
			replay->end.remark = "the stacks are the kernel's walk of frame pointers, which skips the "
					     "callers of code without them";
	}
	replay->measurement = (struct cal_measurement){
		.name = "perf",
		.views = "functions,counters,processes,executables,threads,modules,paths,arcs,data,levels",
		.formulas = replay->settings->measurement.formulas,
		.has_call_stacks = all_fields & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER),
	};
	replay->plan.measurement = &replay->measurement;
	replay->has_plan = true;
}

static uint64_t earliest_time(const struct cal_chunk *chunk)
{
	uint64_t earliest_ns = UINT64_MAX;
	cal_array_each(record, &chunk->records)
		earliest_ns = CAL_MIN(earliest_ns, record->time_ns ?: UINT64_MAX);
	return earliest_ns == UINT64_MAX ? 0 : earliest_ns;
}

static struct cal_error *open_collector(struct replay *replay)
{
	struct cal_run_start *start = &replay->start;
	struct cal_run_origin here = cal_run_origin_here(0, 0);
	start->origin = replay->header.origin;
	start->origin.rank = -1;
	start->origin.start_unix_ns = start->latest_unix_ns;
	start->command = cal_buffer_bytes(&replay->header.command);
	start->start_ns = earliest_time(&replay->waiting);
	start->is_from_elsewhere =
		strcmp(here.host, start->origin.host) != 0 || strcmp(here.kernel, start->origin.kernel) != 0;

	// The same recording is the same run, however often it is read.
	uint64_t halves[] = { cal_hash(start->origin.host, sizeof(start->origin.host)) ^
				      cal_hash(start->command.data, start->command.size),
			      cal_mix(start->start_ns) ^
				      cal_hash(replay->header.ids.slots,
					       replay->header.ids.capacity * sizeof(struct cal_map_slot)) };
	halves[0] ^= cal_mix(halves[1]);
	memcpy(start->origin.uuid, halves, sizeof(halves));
	return cal_collector_new(start, cal_write_to_output, replay->output, &replay->collector);
}

// Passes on the records up to a time.
static struct cal_error *release_records(struct replay *replay, uint64_t limit_ns)
{
	if (!replay->has_plan || (!replay->collector && limit_ns < (earliest_time(&replay->waiting) ?: UINT64_MAX)))
		return NULL;
	CAL_TRY(replay->collector ? NULL : open_collector(replay));
	struct cal_chunk due = replay->waiting;
	due.records.count = 0;
	cal_array_each(record, &replay->waiting.records) {
		if (record->time_ns > limit_ns)
			cal_chunk_add(&replay->later, record);
		else if (record != &due.records.items[due.records.count++])
			due.records.items[due.records.count - 1] = *record;
	}
	bool is_writing = cal_collector_add(replay->collector, &due);
	empty_chunk(&due);
	replay->waiting = replay->later;
	replay->later = due;
	return is_writing ? NULL : cal_error_new(CAL_ERROR_CLOSED_PIPE, "the stream cannot be written");
}

static void keep_sample(struct replay *replay, struct cal_kernel_record *sample, uint64_t place)
{
	sample->event = replay->header.events.items[(place >> 32) - 1].shape.event;
	sample->stream = sample->event * STREAMS_PER_EVENT + (uint32_t)place % STREAMS_PER_EVENT;
	if (sample->event != NO_METRIC)
		cal_chunk_add(&replay->waiting, sample);
}

// With --call-graph lbr, the branch records are the calls that have not returned. The oldest may have been pushed out.
static void make_chain_of_calls(struct replay *replay, struct cal_kernel_record *sample)
{
	struct cal_numbers *chain = &replay->chain;
	chain->count = 0;
	struct cal_cursor kernel = cal_cursor_over(sample->pieces[CAL_PIECE_CALL_CHAIN]);
	for (uint64_t word = 0; cal_cursor_left(&kernel) && (word = cal_cursor_u64(&kernel)) != PERF_CONTEXT_USER;)
		cal_array_push(chain, word);
	cal_array_push(chain, PERF_CONTEXT_USER);
	if (!cal_is_in_kernel(sample) || cal_cursor_left(&kernel))
		cal_array_push(chain, cal_is_in_kernel(sample) ? cal_cursor_u64(&kernel) : sample->sample.ip);
	for (struct cal_cursor calls = cal_cursor_over(sample->pieces[CAL_PIECE_BRANCHES]); cal_cursor_left(&calls);
	     cal_cursor_bytes(&calls, 2 * sizeof(uint64_t)))
		cal_array_push(chain, cal_cursor_u64(&calls) + 1);
	cal_array_push(chain, 0); // no code is there, so the stack is truncated
	sample->pieces[CAL_PIECE_CALL_CHAIN] =
		(struct cal_bytes){ (const uint8_t *)chain->items, chain->count * sizeof(*chain->items) };
	sample->pieces[CAL_PIECE_BRANCHES].size = 0;
}

// A sample that reads a group is a sample of each member that has moved.
static void add_sample(struct replay *replay, const struct perf_event_attr *attributes,
		       struct cal_kernel_record *sample, uint64_t place)
{
	struct cal_bytes values = sample->pieces[CAL_PIECE_VALUES];
	sample->pieces[CAL_PIECE_VALUES].size = sample->pieces[CAL_PIECE_RAW].size = 0;
	if (replay->header.has_foreign_registers || !sample->pieces[CAL_PIECE_STACK].size)
		sample->sample.register_mask = 0;
	if (attributes->sample_type & PERF_SAMPLE_BRANCH_STACK &&
	    attributes->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
		make_chain_of_calls(replay, sample);
	if (!values.size || !(attributes->read_format & PERF_FORMAT_ID)) {
		keep_sample(replay, sample, place);
		return;
	}
	struct cal_counter_value value;
	for (size_t i = 0; cal_counter_value_at(attributes->read_format, values, i, &value); i++) {
		uint64_t counter = value.id ^ (attributes->inherit ? (uint64_t)sample->tid << 32 : 0);
		sample->sample.period =
			value.reading.value + 1 -
			CAL_MIN(value.reading.value + 1, cal_map_get(&replay->last_values, counter) ?: 1);
		cal_map_set(&replay->last_values, counter, (value.reading.value + 1) ?: 1);
		if (sample->sample.period && cal_map_get(&replay->header.ids, value.id))
			keep_sample(replay, sample, cal_map_get(&replay->header.ids, value.id));
		sample->pieces[CAL_PIECE_BRANCHES].size = 0;
	}
}

static void add_mapping(struct replay *replay, struct cal_kernel_record *mapping)
{
	struct cal_bytes *build_id = &mapping->pieces[CAL_PIECE_BUILD_ID];
	if (!build_id->size)
		*build_id =
			cal_perf_header_build_id(&replay->header, (const char *)mapping->pieces[CAL_PIECE_NAME].data);
	if ((mapping->misc & PERF_RECORD_MISC_CPUMODE_MASK) <= PERF_RECORD_MISC_USER) // rather than a guest's
		cal_chunk_add(&replay->waiting, mapping);
}

static struct cal_error *add_kernel_record(struct replay *replay, struct cal_bytes bytes)
{
	const struct cal_perf_header *header = &replay->header;
	if (!header->events.count)
		return cal_fail_damage("it has records before any event");
	uint64_t id = cal_kernel_record_id(&header->events.items->shape.attributes, bytes);
	uint64_t place = cal_map_get(&header->ids, id);
	bool is_known = place || header->events.count == 1;
	place = place ?: cal_pair(1, 0); // perf's own mappings and names have no id
	const struct cal_record_shape *shape = &header->events.items[(place >> 32) - 1].shape;
	struct cal_kernel_record record;
	if (!cal_kernel_record_decode(shape, bytes, &record) || (record.type == PERF_RECORD_SAMPLE && !is_known))
		return cal_fail_damage("a record is corrupt");
	if (!replay->has_plan && record.type == PERF_RECORD_SAMPLE)
		plan_events(replay);

	bool is_timed = shape->attributes.sample_id_all && shape->attributes.sample_type & PERF_SAMPLE_TIME;
	replay->latest_ns = CAL_MAX(replay->latest_ns, record.time_ns);
	if (record.type == PERF_RECORD_SAMPLE)
		add_sample(replay, &shape->attributes, &record, place);
	else if (!is_timed)
		CAL_TRY(release_records(replay, UINT64_MAX));
	if (record.type == PERF_RECORD_MMAP || record.type == PERF_RECORD_MMAP2)
		add_mapping(replay, &record);
	else if (record.type == PERF_RECORD_COMM || record.type == PERF_RECORD_FORK || record.type == PERF_RECORD_EXIT)
		cal_chunk_add(&replay->waiting, &record);
	replay->end.losses.samples += record.type == PERF_RECORD_LOST ? record.count : 0;
	replay->told_losses += record.type == PERF_RECORD_LOST_SAMPLES ? record.count : 0;
	replay->end.losses.throttles += record.type == PERF_RECORD_THROTTLE;
	return NULL;
}

static struct cal_error *add_record(void *context, uint32_t type, struct cal_bytes bytes)
{
	struct replay *replay = context;
	if (type == CAL_PERF_ROUND) {
		uint64_t limit_ns = replay->round_end_ns;
		replay->round_end_ns = replay->latest_ns;
		return release_records(replay, limit_ns);
	}
	if (type >= CAL_PERF_FIRST_OWN) {
		cal_perf_header_update(&replay->header, type, bytes);
		return NULL;
	}
	if (replay->waiting.size > MAX_WAITING_SIZE) {
		CAL_TRY(release_records(replay, earliest_time(&replay->waiting) / 2 + replay->latest_ns / 2 + 1));
		if (replay->waiting.size > MAX_WAITING_SIZE)
			return cal_fail_damage("it has more than %d MB of records that cannot be put in order",
					       MAX_WAITING_SIZE >> 20);
	}
	return add_kernel_record(replay, bytes);
}

static struct cal_error *finish(struct replay *replay)
{
	if (!replay->has_plan)
		plan_events(replay);
	cal_error_free(release_records(replay, UINT64_MAX)); // the collector knows the cause
	if (!replay->collector)
		return cal_fail("cannot start a thread");
	replay->end.ending.wall_ns = replay->latest_ns - CAL_MIN(replay->latest_ns, replay->start.start_ns);
	replay->end.losses.samples = CAL_MAX(replay->end.losses.samples, replay->told_losses);
	return cal_collector_finish(replay->collector, &replay->end);
}

struct cal_error *cal_record_from_perf(const struct cal_record_settings *settings, const char *path,
				       struct cal_console *console, int *status)
{
	bool is_standard = !strcmp(path, "-");
	const char *name = is_standard ? "standard input" : path;
	CAL_AUTO_CLOSE int descriptor = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	struct stat input;
	struct stat output;
	if (descriptor < 0 || fstat(descriptor, &input))
		return cal_fail_errno("%s", name);
	if (settings->output && !stat(settings->output, &output) && input.st_dev == output.st_dev &&
	    input.st_ino == output.st_ino)
		return cal_fail_usage("%s is the input; choose another -o", settings->output);
	if (S_ISDIR(input.st_mode))
		return cal_fail("%s is a directory, as 'perf record --threads' or '--kcore' leaves; 'perf inject -i %s "
				"-o FILE' makes one file of it",
				name, name);
	const struct cal_measurement *wanted = &settings->measurement;
	if (wanted->name || wanted->event_lists.count || wanted->has_duration || wanted->run_count ||
	    wanted->has_regions)
		cal_console_say(
			console,
			"--from-perf converts all that perf measured; cal-report's --event and --time choose among it");
	cal_outlast_interrupt(&input);

	CAL_SCOPED(replay) replay = { .settings = settings };
	replay.start = (struct cal_run_start){ .plan = &replay.plan, .stage = settings->stage, .is_replay = true };
	replay.start.latest_unix_ns = S_ISREG(input.st_mode) ? cal_timespec_ns(input.st_mtim) : cal_unix_ns();
	CAL_TRY(cal_output_open(settings->output, CAL_OUTPUT_STREAM, &replay.output));
	CAL_AUTO(cal_error) error =
		cal_error_wrap(cal_perf_file_read(descriptor, &(struct cal_perf_handler){ &replay, add_event,
											  add_feature, add_record }),
			       "%s", name);
	if (error && error->kind != CAL_ERROR_CLOSED_PIPE &&
	    (error->kind != CAL_ERROR_DAMAGE || !replay.header.events.count))
		return CAL_TAKE(error);
	if (error && error->kind == CAL_ERROR_DAMAGE) {
		cal_console_say(console, "%s; going on with what could be read", error->message);
		replay.end.losses.damage = CAL_TAKE(error);
		*status = CAL_STATUS_DAMAGE;
	}
	CAL_TRY(finish(&replay));
	return cal_output_finish_saved(replay.output, console);
}
