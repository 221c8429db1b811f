#include "tasks.h"

#include <sys/wait.h>

#include "cal/file.h"
#include "cal/proc.h"
#include "sampler.h"
#include "statuses.h"

// No id is used twice within this time, and all that is told of an exit has been.
#define RECENT_NS (500 * CAL_NS_PER_MS)

static uint64_t since_start(const struct cal_tasks *tasks, uint64_t time_ns)
{
	return cal_journal_time(tasks->journal, time_ns);
}

static uint64_t process_id(struct cal_tasks *tasks, struct cal_live_process *process)
{
	if (!process->id)
		process->id = cal_rows_append(&tasks->journal->tables->rows[CAL_PROCESSES], &process->row);
	return process->id;
}

// A sample can come before the program's name is known. The row can be completed until it is written.
static void update_row(struct cal_tasks *tasks, const struct cal_live_process *process)
{
	if (process->id > tasks->journal->sealed_processes)
		memcpy(cal_rows_at(&tasks->journal->tables->rows[CAL_PROCESSES], process->id), &process->row,
		       sizeof(process->row));
}

uint64_t cal_tasks_thread_id(struct cal_tasks *tasks, struct cal_live_thread *thread)
{
	if (!thread->id) {
		thread->row.process = process_id(tasks, thread->process);
		thread->id = cal_rows_append(&tasks->journal->tables->rows[CAL_THREADS], &thread->row);
	}
	return thread->id;
}

static void forget_mappings(struct cal_live_process *process)
{
	cal_space_release(&process->space);
	cal_space_release(&process->regions);
}

static void end_process(struct cal_tasks *tasks, struct cal_live_process *process, uint64_t end_ns,
			enum cal_outcome outcome)
{
	if (process->id || tasks->credit) { // of a whole system, most processes are of no interest
		struct cal_exit row = { .process = process_id(tasks, process), .end_ns = end_ns, .outcome = outcome };
		cal_array_push(&tasks->exits, row);
		if (outcome != CAL_REPLACED)
			cal_map_set(&tasks->exit_places, process->row.pid, tasks->exits.count);
	}
	cal_map_remove(&tasks->processes, process->row.pid);
	forget_mappings(process);
}

static void end_thread(struct cal_tasks *tasks, struct cal_live_thread *thread, uint64_t end_ns,
		       enum cal_outcome outcome)
{
	if (thread->has_exited)
		return;
	thread->has_exited = true;
	thread->end_ns = end_ns;
	thread->process->leader_has_exited |= thread->row.tid == thread->process->row.pid;
	if (!--thread->process->thread_count)
		end_process(tasks, thread->process, end_ns, outcome);
	struct cal_live_thread *creator = cal_map_get_pointer(&tasks->threads, thread->creator_tid);
	if (creator && !creator->has_exited && creator->anchor < 0 && tasks->reads_per_thread &&
	    outcome == CAL_OUTCOME_UNKNOWN)
		creator->anchor = cal_anchor_open((pid_t)creator->row.tid);
}

// Credits the thread with what is left of `cpu_ns`, the time of its whole life, and forgets it.
static void retire_thread(struct cal_tasks *tasks, struct cal_live_thread *thread, uint64_t cpu_ns, bool lives_on)
{
	uint64_t left_ns = cpu_ns - CAL_MIN(cpu_ns, thread->credited_ns);
	uint64_t life_ns = thread->end_ns - CAL_MIN(thread->end_ns, thread->row.start_ns);
	if (tasks->credit && thread->earlier_id && left_ns > life_ns) { // more than this image can have used
		tasks->credit(tasks->context, thread, thread->earlier_id, left_ns - life_ns, false);
		left_ns = life_ns;
	}
	if (tasks->credit)
		tasks->credit(tasks->context, thread, cal_tasks_thread_id(tasks, thread), left_ns, !lives_on);
	cal_descriptor_close(&thread->anchor);
	cal_map_remove(&tasks->threads, thread->row.tid);
	if (!--thread->process->users)
		free(thread->process);
	free(thread);
}

// For a thread whose measured time did not arrive, the samples are the best there is.
static uint64_t sampled_life_ns(const struct cal_live_thread *thread)
{
	return CAL_MAX(thread->credited_ns + thread->sampled_ns, thread->readings->value);
}

// Whatever had the id before has ended unseen.
static void vacate(struct cal_tasks *tasks, uint64_t tid, uint64_t time_ns)
{
	struct cal_live_thread *thread = cal_map_get_pointer(&tasks->threads, tid);
	if (thread) {
		end_thread(tasks, thread, time_ns, CAL_OUTCOME_UNKNOWN);
		retire_thread(tasks, thread, sampled_life_ns(thread), false);
	}
}

static struct cal_live_process *add_process(struct cal_tasks *tasks, struct cal_process row)
{
	struct cal_live_process *process = CAL_NEW(struct cal_live_process);
	process->row = row;
	process->row.run = tasks->journal->run;
	cal_map_set(&tasks->processes, row.pid, (uintptr_t)process);
	return process;
}

static struct cal_live_thread *add_thread(struct cal_tasks *tasks, struct cal_live_process *process,
					  struct cal_thread row)
{
	struct cal_live_thread *thread =
		cal_allocate(1, sizeof(*thread) + (tasks->counter_count + 1) * sizeof(*thread->readings));
	*thread = (struct cal_live_thread){
		.process = process, .row = row, .anchor = -1, .awaited_reads = tasks->reads_per_thread
	};
	process->thread_count++;
	process->users++;
	cal_map_set(&tasks->threads, row.tid, (uintptr_t)thread);
	return thread;
}

void cal_tasks_add_root(struct cal_tasks *tasks, pid_t pid, pid_t ppid, uint64_t command)
{
	tasks->root_pid = (uint64_t)pid;
	struct cal_process row = {
		.origin = CAL_ROOT_PROCESS, .pid = (uint64_t)pid, .ppid = (uint64_t)ppid, .command = command
	};
	struct cal_live_process *process = add_process(tasks, row);
	process->awaits_exec = process->is_loading = true;
	add_thread(tasks, process, (struct cal_thread){ .tid = row.pid });
}

// Any thread may execute a program. The others end, and it takes over the id of the process: a little before the
// record of the exec, so that a sample can come in between. NULL if the leader has not made way.
static struct cal_live_thread *successor_of_leader(const struct cal_tasks *tasks, uint64_t pid)
{
	const struct cal_live_process *process = cal_map_get_pointer(&tasks->processes, pid);
	if (!process || !process->leader_has_exited)
		return NULL;
	size_t at = 0;
	for (struct cal_live_thread *thread; (thread = cal_map_next_pointer(&tasks->threads, &at));)
		if (thread->process == process && !thread->has_exited)
			return thread;
	return NULL;
}

// If the record of its birth was lost, the thread starts here.
static struct cal_live_thread *find_thread(struct cal_tasks *tasks, uint64_t pid, uint64_t tid, uint64_t time_ns)
{
	struct cal_live_thread *thread = cal_map_get_pointer(&tasks->threads, tid);
	if (!thread && tid == pid)
		thread = successor_of_leader(tasks, pid);
	if (thread)
		return thread;
	struct cal_process row = { .origin = CAL_FORKED_PROCESS, .pid = pid, .start_ns = time_ns };
	if (!pid)
		row.executable = cal_string_id(tasks->journal->tables, tasks->is_replay ? "[idle]" : "[outside]");
	struct cal_live_process *process = cal_map_get_pointer(&tasks->processes, pid) ?: add_process(tasks, row);
	return add_thread(tasks, process, (struct cal_thread){ .tid = tid, .start_ns = time_ns });
}

struct cal_live_thread *cal_tasks_thread(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	if (record->tid == UINT32_MAX && !tasks->is_replay) // in its last moments, a thread has no ids any more
		return find_thread(tasks, 0, 0, since_start(tasks, record->time_ns));
	return find_thread(tasks, record->pid, record->tid, since_start(tasks, record->time_ns));
}

static void on_fork(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	uint64_t time_ns = since_start(tasks, record->time_ns);
	// The root's birth is no news. Nor is one that comes twice, or of a thread that /proc has just listed.
	const struct cal_live_thread *known = cal_map_get_pointer(&tasks->threads, record->tid);
	if (known && !known->has_exited && known->process->row.pid == record->pid && !tasks->is_replay &&
	    time_ns < known->row.start_ns + RECENT_NS)
		return;
	vacate(tasks, record->tid, time_ns);
	const struct cal_live_thread *parent = find_thread(tasks, record->parent.pid, record->parent.tid, time_ns);
	struct cal_live_process *process = parent->process;
	process->is_loading = false;
	if (record->pid != record->parent.pid) {
		struct cal_process row = process->row;
		row.parent = process_id(tasks, process);
		row.origin = CAL_FORKED_PROCESS;
		row.pid = record->pid;
		row.ppid = record->parent.pid;
		row.start_ns = time_ns;
		bool is_copy =
			record->time_ns && !(record->misc & PERF_RECORD_MISC_FORK_EXEC); // else it was there already
		row.executable = is_copy ? row.executable : 0;
		row.command = is_copy ? row.command : 0;
		process = add_process(tasks, row);
		if (is_copy) {
			cal_space_copy(&process->space, &parent->process->space);
			cal_space_copy(&process->regions, &parent->process->regions);
		}
	}
	struct cal_thread row = { .tid = record->tid, .name = parent->row.name, .start_ns = time_ns };
	struct cal_live_thread *thread = add_thread(tasks, process, row);
	thread->creator_tid = record->parent.tid;
	thread->family = parent->family;
}

static void on_existing(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	if (cal_map_get(&tasks->threads, record->tid))
		return;
	struct cal_live_process *process = cal_map_get_pointer(&tasks->processes, record->pid);
	if (!process) {
		struct cal_live_process *parent = cal_map_get_pointer(&tasks->processes, record->thread.ppid);
		struct cal_process row = { .origin = record->thread.is_root ? CAL_ROOT_PROCESS : CAL_EXECUTED_PROCESS,
					   .pid = record->pid,
					   .ppid = record->thread.ppid };
		row.parent = parent && tasks->credit ? process_id(tasks, parent) : 0;
		process = add_process(tasks, row);
	}
	struct cal_thread row = { .tid = record->tid,
				  .name = cal_string_id(tasks->journal->tables,
							(const char *)record->pieces[CAL_PIECE_NAME].data) };
	struct cal_live_thread *thread = add_thread(tasks, process, row);
	thread->credited_ns = record->thread.cpu_ns;
	thread->family = record->tid;
}

static struct cal_live_thread *executing_thread(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	struct cal_live_thread *leader = cal_map_get_pointer(&tasks->threads, record->pid);
	if (leader && !leader->has_exited)
		return leader;
	vacate(tasks, record->pid, since_start(tasks, record->time_ns));
	return cal_tasks_thread(tasks, record);
}

// The kernel measures a thread's whole life. An image that is replaced is credited with what it has surely used.
static struct cal_live_thread *replace_image(struct cal_tasks *tasks, struct cal_live_thread *thread, uint64_t time_ns)
{
	struct cal_process row = thread->process->row;
	row.parent = process_id(tasks, thread->process);
	row.start_ns = time_ns;
	uint64_t so_far_ns = 0;
	if (!tasks->is_replay)
		cal_proc_cpu_ns((pid_t)row.pid, &so_far_ns);
	uint64_t since_ns = since_start(tasks, cal_monotonic_ns()) - time_ns;
	uint64_t credited_ns = CAL_MAX(sampled_life_ns(thread), so_far_ns - CAL_MIN(so_far_ns, since_ns));
	uint64_t earlier_id = cal_tasks_thread_id(tasks, thread);
	uint64_t creator_tid = thread->creator_tid;
	uint64_t family = thread->family;
	end_thread(tasks, thread, time_ns, CAL_REPLACED);
	retire_thread(tasks, thread, credited_ns, true);

	thread = add_thread(tasks, add_process(tasks, row), (struct cal_thread){ .tid = row.pid, .start_ns = time_ns });
	thread->credited_ns = credited_ns;
	thread->earlier_id = earlier_id;
	thread->creator_tid = creator_tid;
	thread->family = family;
	return thread;
}

static struct cal_live_thread *on_exec(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	struct cal_live_thread *thread = executing_thread(tasks, record);
	struct cal_live_process *process = thread->process;
	if (process->awaits_exec) {
		process->awaits_exec = false;
		return thread;
	}
	if (process->command_read_ns > record->time_ns) { // what we read may have been the next program's
		process->row.command = 0;
		update_row(tasks, process);
	}
	// A fork that did nothing but execute a program needs no row of its own.
	if (process->id || process->row.origin != CAL_FORKED_PROCESS)
		thread = replace_image(tasks, thread, since_start(tasks, record->time_ns));
	process = thread->process;
	forget_mappings(process);
	process->row.origin = CAL_EXECUTED_PROCESS;
	process->row.executable = process->row.command = 0;
	process->is_loading = true;
	return thread;
}

static void on_name(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	struct cal_live_thread *thread = cal_is_exec(record) ? on_exec(tasks, record) : cal_tasks_thread(tasks, record);
	uint64_t name = cal_string_id(tasks->journal->tables, (const char *)record->pieces[CAL_PIECE_NAME].data);
	if (thread->id && name != thread->row.name) { // rows do not change, so a renamed thread gets another
		if (tasks->credit)
			tasks->credit(tasks->context, thread, thread->id, thread->sampled_ns, false);
		thread->credited_ns += thread->sampled_ns;
		thread->id = thread->sampled_ns = 0;
	}
	thread->row.name = name;
	if (tasks->is_replay && record->tid == record->pid) { // perf keeps no command lines
		struct cal_bytes word = record->pieces[CAL_PIECE_NAME];
		thread->process->row.command = cal_bytes_id(tasks->journal->tables, word.data, word.size + 1);
		if (!strcmp((const char *)word.data, "perf-exec")) // it is about to execute perf's program
			thread->process->row.origin = CAL_ROOT_PROCESS;
		update_row(tasks, thread->process);
	}
}

static void on_data_mapping(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	struct cal_live_process *process = cal_tasks_thread(tasks, record)->process;
	const char *path = (const char *)record->pieces[CAL_PIECE_NAME].data;
	uint64_t name =
		cal_string_id(tasks->journal->tables, *path && strcmp(path, "//anon") != 0 ? path : "[anonymous]");
	if (!process->thread_count)
		return;
	cal_space_place(&process->space, record->mapping.start, record->mapping.size, 0);
	cal_space_place(&process->regions, record->mapping.start, record->mapping.size, name);
}

static void on_mapping(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	struct cal_live_process *process = cal_tasks_thread(tasks, record)->process;
	const struct cal_mapping_notice notice = {
		.pid = tasks->is_replay ? 0 : (pid_t)record->pid,
		.start = record->mapping.start,
		.size = record->mapping.size,
		.file_offset = record->mapping.file_offset,
		.path = (const char *)record->pieces[CAL_PIECE_NAME].data,
		.build_id = record->pieces[CAL_PIECE_BUILD_ID],
		.inode = record->mapping.inode,
		.time_unix_ns =
			tasks->is_replay ? tasks->latest_unix_ns : cal_unix_ns() - cal_monotonic_ns() + record->time_ns,
		.is_from_elsewhere = tasks->is_from_elsewhere,
	};
	const struct cal_mapped_file *file =
		process->thread_count ? cal_space_map(&process->space, tasks->files, &notice) : NULL;
	if (file && !process->row.executable) { // the kernel maps it first
		process->row.executable = cal_string_id(tasks->journal->tables, file->path);
		update_row(tasks, process);
	}
}

static void on_command(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	struct cal_tables *tables = tasks->journal->tables;
	struct cal_live_process *process = cal_map_get_pointer(&tasks->processes, record->pid);
	if (!process)
		return;
	struct cal_bytes command = record->pieces[CAL_PIECE_NAME];
	if (!process->row.command && command.size) {
		process->command_read_ns = record->count;
		process->row.command = cal_bytes_id(tables, command.data, command.size);
	}
	if (!process->row.executable && record->pieces[CAL_PIECE_EXECUTABLE].size) {
		CAL_AUTO_FREE char *path =
			cal_path_without_deletion_mark((const char *)record->pieces[CAL_PIECE_EXECUTABLE].data);
		process->row.executable = cal_string_id(tables, path);
	}
	update_row(tasks, process);
}

static void set_outcome(struct cal_tasks *tasks, uint64_t pid, uint64_t outcome, uint64_t code)
{
	uint64_t place = cal_map_get(&tasks->exit_places, pid);
	if (place) {
		tasks->exits.items[place - 1].outcome = outcome;
		tasks->exits.items[place - 1].code = code;
	}
}

void cal_tasks_update(struct cal_tasks *tasks, const struct cal_kernel_record *record)
{
	struct cal_live_thread *thread = cal_map_get_pointer(&tasks->threads, record->tid);
	if (record->type == PERF_RECORD_FORK)
		on_fork(tasks, record);
	else if (record->type == PERF_RECORD_COMM)
		on_name(tasks, record);
	else if (record->type == CAL_RECORD_COMMAND)
		on_command(tasks, record);
	else if (record->type == PERF_RECORD_MMAP2 || record->type == PERF_RECORD_MMAP)
		(record->misc & PERF_RECORD_MISC_MMAP_DATA ? on_data_mapping : on_mapping)(tasks, record);
	else if (record->type == CAL_RECORD_THREAD)
		on_existing(tasks, record);
	else if (record->type == CAL_RECORD_STATUS)
		set_outcome(tasks, record->pid, cal_outcome_of((int)record->count),
			    cal_outcome_code((int)record->count));
	else if (thread && record->type == CAL_RECORD_CPU_TIME)
		thread->readings->value = record->count;
	else if (thread && record->type == CAL_RECORD_REGION)
		thread->is_in_region = record->count;
	else if (thread && (record->type == PERF_RECORD_EXIT || record->type == PERF_RECORD_READ))
		end_thread(tasks, thread, since_start(tasks, record->time_ns), CAL_OUTCOME_UNKNOWN);
	if (thread && record->type == PERF_RECORD_READ) {
		cal_reading_add_cpu(&thread->readings[record->event], record->reading);
		if (!--thread->awaited_reads)
			retire_thread(tasks, thread, thread->readings->value, false);
	}
}

// In order, so that the stream does not depend on the map's.
static void list_threads(const struct cal_tasks *tasks, uint64_t ended_before_ns, struct cal_numbers *tids)
{
	size_t at = 0;
	for (struct cal_live_thread *thread; (thread = cal_map_next_pointer(&tasks->threads, &at));)
		if (ended_before_ns == UINT64_MAX || (thread->has_exited && thread->end_ns < ended_before_ns))
			cal_array_push(tids, thread->row.tid);
	cal_array_sort(tids, cal_compare_starts);
}

// The root's status comes with the end of the run.
static void write_exits(struct cal_tasks *tasks, uint64_t ended_before_ns)
{
	cal_map_release(&tasks->exit_places);
	size_t kept = 0;
	cal_array_each(exit, &tasks->exits) {
		uint64_t pid = cal_process_at(tasks->journal->tables, exit->process)->pid;
		bool is_awaited = exit->outcome == CAL_OUTCOME_UNKNOWN && ended_before_ns != UINT64_MAX &&
				  (exit->end_ns >= ended_before_ns || pid == tasks->root_pid);
		if (is_awaited) {
			tasks->exits.items[kept++] = *exit;
			cal_map_set(&tasks->exit_places, pid, kept);
		} else {
			cal_rows_append(&tasks->journal->tables->rows[CAL_EXITS], exit);
		}
	}
	tasks->exits.count = kept;
}

void cal_tasks_sweep(struct cal_tasks *tasks, uint64_t time_ns)
{
	uint64_t limit_ns = since_start(tasks, time_ns - CAL_MIN(time_ns, RECENT_NS));
	CAL_AUTO_ARRAY struct cal_numbers tids = { 0 };
	list_threads(tasks, limit_ns, &tids);
	cal_array_each(tid, &tids)
		vacate(tasks, *tid, limit_ns);
	write_exits(tasks, limit_ns);
}

void cal_tasks_finish(struct cal_tasks *tasks, const struct cal_ending *ending)
{
	CAL_AUTO_ARRAY struct cal_numbers tids = { 0 };
	list_threads(tasks, UINT64_MAX, &tids);
	cal_array_each(tid, &tids) {
		struct cal_live_thread *thread = cal_map_get_pointer(&tasks->threads, *tid);
		uint64_t cpu_ns = thread->has_exited || !thread->readings->value ? sampled_life_ns(thread)
										 : thread->readings->value;
		end_thread(tasks, thread, ending->wall_ns, tasks->is_replay ? CAL_OUTCOME_UNKNOWN : CAL_STILL_RUNNING);
		retire_thread(tasks, thread, cpu_ns, false);
	}
	if (tasks->root_pid && ending->outcome != CAL_STILL_RUNNING)
		set_outcome(tasks, tasks->root_pid, ending->outcome, ending->code);
	write_exits(tasks, UINT64_MAX);
	free(tasks->exits.items);
	cal_map_release(&tasks->exit_places);
	cal_map_release(&tasks->processes);
	cal_map_release(&tasks->threads);
}
