#include "collector.h"

#include <math.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "cal/batcher.h"
#include "cal/file.h"
#include "stacks.h"
#include "tasks.h"

#define FRAME_INTERVAL_NS (850 * CAL_NS_PER_MS)

// Taking a sample costs the thread several microseconds, so finer times would be noise that does not compress.
#define TIME_UNIT_NS CAL_NS_PER_US

struct cal_collector {
	const struct cal_plan *plan;
	struct cal_tables *tables;
	const struct cal_stage *stage; // or NULL
	struct cal_writer *writer;
	struct cal_error *error;
	uint64_t next_frame_ns;

	struct cal_tasks tasks;
	struct cal_stacks *stacks;

	// Each kernel event has its own batches, since its samples come at a steady pace, which compresses best.
	struct cal_batch sample_shape;
	struct cal_map batcher_of_event; // plus 1
	CAL_ARRAY(struct cal_batcher) batchers;
	struct cal_batcher cpu_times;
	uint64_t credited_ns;
};

static uint64_t add_run(struct cal_tables *tables, const struct cal_run_start *start, uint64_t command)
{
	uint8_t uuid[16] = { 0 };
	(void)!getrandom(uuid, sizeof(uuid), 0);
	uuid[6] = (uuid[6] & 0x0f) | 0x40; // version 4
	uuid[8] = (uuid[8] & 0x3f) | 0x80;
	struct utsname system = { 0 };
	uname(&system);
	char processor[49];
	cal_processor_name(processor);

	const struct cal_measurement *measurement = start->plan->measurement;
	struct cal_run run = {
		.rank = (uint64_t)(cal_job_rank() + 1),
		.command = command,
		.start_unix_ns = cal_unix_ns() - cal_monotonic_ns() + start->start_ns,
		.cpu_count = start->cpu_count,
	};
	run.uuid = cal_bytes_id(tables, uuid, sizeof(uuid));
	run.host = cal_string_id(tables, system.nodename);
	run.measurement = cal_string_id(tables, cal_measurement_name(measurement));
	run.views = cal_string_id(tables, measurement->views);
	run.kernel = cal_string_id(tables, system.release);
	run.processor = cal_string_id(tables, processor);
	return cal_run_id(tables, run);
}

static void add_metric(struct cal_collector *collector, struct cal_batch *shape, struct cal_metric metric,
		       const char *name, const char *unit)
{
	metric.name = cal_string_id(collector->tables, name);
	metric.unit = cal_string_id(collector->tables, unit);
	shape->metrics[shape->metric_count++].id = cal_metric_id(collector->tables, metric);
}

static void add_metrics(struct cal_collector *collector, bool sees_kernel)
{
	const struct cal_plan *plan = collector->plan;
	struct cal_batch *shape = &collector->sample_shape;
	struct cal_metric sampled = { .nature = CAL_SAMPLED,
				      .privilege = sees_kernel ? CAL_ALL_LEVELS : CAL_USER_LEVEL };
	if (plan->event.level == CAL_KERNEL_CODE)
		sampled.privilege = CAL_KERNEL_LEVEL;
	shape->time_unit_ns = TIME_UNIT_NS;
	add_metric(collector, shape, sampled, plan->event.is_clock ? CAL_CPU_TIME : plan->event.name,
		   plan->event.is_clock ? CAL_NANOSECONDS : "events");
	sampled.variant = cal_metric_at(collector->tables, shape->metrics[0].id)->name;
	add_metric(collector, shape, sampled, CAL_SAMPLE_COUNT, "samples");
	add_metric(collector, &collector->cpu_times.batch, (struct cal_metric){ .nature = CAL_MEASURED }, CAL_CPU_TIME,
		   CAL_NANOSECONDS);

	uint64_t run = collector->tasks.run;
	uint64_t variation_ppm = (uint64_t)llround(plan->variation * 1e6);
	cal_measure_id(collector->tables,
		       (struct cal_measure){ run, shape->metrics[0].id, plan->period, variation_ppm });
	cal_measure_id(collector->tables, (struct cal_measure){ .run = run, .metric = shape->metrics[1].id });
	cal_measure_id(collector->tables,
		       (struct cal_measure){ .run = run, .metric = collector->cpu_times.batch.metrics[0].id });
}

static void write_batch(struct cal_collector *collector, struct cal_batcher *batcher)
{
	collector->tasks.sealed_processes = cal_count(collector->tables, CAL_PROCESSES);
	struct cal_batch batch = batcher->batch;
	batcher->batch.count = 0;
	if (collector->stage && !collector->error)
		collector->error = collector->stage->pass(collector->stage->context, &batch);
	if (!collector->error)
		collector->error = cal_writer_add(collector->writer, &batch);
}

static void write_batches(struct cal_collector *collector)
{
	cal_array_each(batcher, &collector->batchers)
		write_batch(collector, batcher);
	write_batch(collector, &collector->cpu_times);
}

static void end_frame(struct cal_collector *collector, bool is_last)
{
	write_batches(collector);
	const struct cal_stage *stage = collector->stage;
	if (stage && !collector->error)
		collector->error = stage->settle(stage->context, is_last);
	if (!collector->error)
		collector->error = is_last ? cal_writer_finish(collector->writer) : cal_writer_flush(collector->writer);
	collector->next_frame_ns = cal_monotonic_ns() + FRAME_INTERVAL_NS;
}

static void credit(void *context, uint64_t thread, uint64_t cpu_ns)
{
	struct cal_collector *collector = context;
	collector->credited_ns += cpu_ns;
	if (cal_batcher_add(&collector->cpu_times, thread, 0, 0, &cpu_ns))
		write_batch(collector, &collector->cpu_times);
}

struct cal_error *cal_collector_new(const struct cal_run_start *start, cal_frame_sink *sink, void *context,
				    struct cal_collector **out)
{
	bool unwinds = start->plan->measurement->has_call_stacks;
	struct cal_mapped_files *files = NULL;
	CAL_TRY(cal_mapped_files_new(unwinds, &files));
	struct cal_collector *collector = CAL_NEW(struct cal_collector);
	struct cal_tables *tables = cal_tables_new();
	collector->plan = start->plan;
	collector->tables = tables;
	collector->stage = start->stage;
	collector->writer = cal_writer_new(start->stage ? start->stage->open(start->stage->context, tables) : tables,
					   sink, context);
	collector->stacks = cal_stacks_new(tables, files, unwinds);

	CAL_AUTO_ARRAY struct cal_buffer arguments = { 0 };
	for (const char *const *argument = start->argv; *argument; argument++)
		cal_buffer_append(&arguments, *argument, strlen(*argument) + 1);
	uint64_t command = cal_bytes_id(tables, arguments.items, arguments.count);
	collector->tasks = (struct cal_tasks){
		.tables = tables,
		.files = files,
		.run = add_run(tables, start, command),
		.start_ns = start->start_ns,
		.cpu_count = start->cpu_count,
		.credit = credit,
		.context = collector,
	};
	add_metrics(collector, start->sees_kernel);
	cal_tasks_add_root(&collector->tasks, start->pid, start->ppid, command);

	// A recorder that is killed at once still leaves a database that says what it was.
	end_frame(collector, false);
	*out = collector;
	return NULL;
}

void cal_collector_free(struct cal_collector *collector)
{
	if (!collector)
		return;
	cal_array_each(batcher, &collector->batchers)
		cal_batcher_release(batcher);
	free(collector->batchers.items);
	cal_batcher_release(&collector->cpu_times);
	cal_map_release(&collector->batcher_of_event);
	cal_stacks_free(collector->stacks);
	cal_mapped_files_free(collector->tasks.files);
	cal_writer_free(collector->writer);
	cal_tables_free(collector->tables);
	cal_error_free(collector->error);
	free(collector);
}

static struct cal_batcher *batcher_for(struct cal_collector *collector, uint64_t event_id)
{
	uint64_t place = cal_map_get(&collector->batcher_of_event, event_id);
	if (!place) {
		cal_array_push(&collector->batchers, (struct cal_batcher){ .batch = collector->sample_shape });
		place = collector->batchers.count;
		cal_map_set(&collector->batcher_of_event, event_id, place);
	}
	return &collector->batchers.items[place - 1];
}

static void add_sample(struct cal_collector *collector, const struct cal_kernel_record *sample)
{
	struct cal_live_thread *thread = cal_tasks_thread(&collector->tasks, sample);
	struct cal_live_process *process = thread->process;
	process->is_loading &= cal_sample_is_in_kernel(sample);
	uint64_t stack = cal_stacks_intern(collector->stacks, &process->space, process->is_loading, sample);
	uint64_t values[] = { collector->plan->period ?: sample->sample.period, 1 };
	if (collector->plan->event.is_clock)
		thread->sampled_ns += values[0];

	struct cal_batcher *batcher = batcher_for(collector, sample->event_id);
	uint64_t time_ns = sample->time_ns - CAL_MIN(sample->time_ns, collector->tasks.start_ns);
	if (cal_batcher_add(batcher, cal_tasks_thread_id(&collector->tasks, thread), stack, time_ns, values))
		write_batch(collector, batcher);
}

void cal_collector_add(struct cal_collector *collector, struct cal_chunk *chunk)
{
	cal_chunk_sort(chunk);
	cal_array_each(record, &chunk->records) {
		if (record->type == PERF_RECORD_SAMPLE)
			add_sample(collector, record);
		else
			cal_tasks_update(&collector->tasks, record);
	}

	if (cal_monotonic_ns() >= collector->next_frame_ns)
		end_frame(collector, false);
}

// The kernel stops a thread's clock before it has finished exiting, and runs none in a set-user-ID program.
static void credit_remainder(struct cal_collector *collector, uint64_t cpu_ns)
{
	if (cpu_ns <= collector->credited_ns)
		return;
	struct cal_process process = { .run = collector->tasks.run, .origin = CAL_UNATTRIBUTED };
	struct cal_thread thread = { .process = cal_rows_append(&collector->tables->rows[CAL_PROCESSES], &process) };
	credit(collector, cal_rows_append(&collector->tables->rows[CAL_THREADS], &thread),
	       cpu_ns - collector->credited_ns);
}

struct cal_error *cal_collector_finish(struct cal_collector *collector, const struct cal_run_end *end)
{
	struct cal_ending ending = end->ending;
	ending.run = collector->tasks.run;
	cal_tasks_finish(&collector->tasks, &ending);
	credit_remainder(collector, end->cpu_ns);
	write_batches(collector);
	cal_ending_id(collector->tables, ending);
	if (end->damage)
		cal_note_id(collector->tables,
			    (struct cal_note){ ending.run, CAL_DAMAGE, cal_string_id(collector->tables, end->damage) });
	end_frame(collector, true);
	return CAL_TAKE(collector->error);
}
