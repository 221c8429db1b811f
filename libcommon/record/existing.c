#include "existing.h"

#include "cal/intern.h"

#include "cal/proc.h"
#include "commands.h"

static bool add_named(struct cal_chunk *chunk, struct cal_kernel_record *record)
{
	CAL_AUTO_ARRAY struct cal_buffer name = { 0 };
	if (!cal_proc_read((pid_t)record->tid, "comm", &name) || !name.count)
		return false;
	record->pieces[CAL_PIECE_NAME] = (struct cal_bytes){ name.items, name.count - 1 };
	cal_chunk_add(chunk, record);
	return true;
}

bool cal_describe_thread(struct cal_chunk *chunk, struct cal_kernel_record model)
{
	model.type = CAL_RECORD_THREAD;
	cal_proc_cpu_ns((pid_t)model.tid, &model.thread.cpu_ns);
	return add_named(chunk, &model);
}

void cal_describe_name(struct cal_chunk *chunk, struct cal_kernel_record model)
{
	model.type = PERF_RECORD_COMM;
	add_named(chunk, &model);
}

void cal_describe_program(struct cal_chunk *chunk, struct cal_kernel_record model)
{
	CAL_AUTO_ARRAY struct cal_buffer command = { 0 };
	CAL_AUTO_FREE char *executable = cal_proc_link((pid_t)model.tid, "exe");
	cal_proc_command((pid_t)model.tid, CAL_MAX_COMMAND_SIZE, &command);
	if (!command.count && !*executable && cal_proc_read((pid_t)model.tid, "comm", &command) &&
	    command.count) { // the kernel's own
		char *name = cal_buffer_text(&command);
		free(executable);
		executable = cal_format("[%.*s]", (int)strcspn(name, "/\n"), name);
		command.count = 0;
	}
	model.type = CAL_RECORD_COMMAND;
	model.count = model.time_ns;
	model.pieces[CAL_PIECE_NAME] = cal_buffer_bytes(&command);
	model.pieces[CAL_PIECE_EXECUTABLE] = cal_text_piece(executable);
	cal_chunk_add(chunk, &model);
}

void cal_describe_mappings(struct cal_chunk *chunk, struct cal_kernel_record model, bool with_data, uint64_t *known)
{
	CAL_AUTO_ARRAY struct cal_buffer maps = { 0 };
	CAL_AUTO_ARRAY CAL_ARRAY(struct cal_kernel_record) mappings = { 0 };
	cal_proc_read((pid_t)model.tid, "maps", &maps);
	model.type = PERF_RECORD_MMAP2;
	uint64_t hash = 0;
	struct cal_maps_line line;
	for (char *rest = cal_buffer_text(&maps); cal_maps_next(&rest, &line);) {
		bool is_code = strchr(line.permissions, 'x');
		model.misc = PERF_RECORD_MISC_USER | (is_code ? 0 : PERF_RECORD_MISC_MMAP_DATA);
		model.mapping =
			(typeof(model.mapping)){ line.start, line.end - line.start, line.file_offset, line.inode };
		model.pieces[CAL_PIECE_NAME] = cal_text_piece(line.path);
		hash += is_code ? cal_hash(&model.mapping, sizeof(model.mapping)) : 0;
		if ((is_code || with_data) && !(line.start >> 63))
			cal_array_push(&mappings, model);
	}
	for (size_t i = 0; i < mappings.count && hash != *known; i++)
		cal_chunk_add(chunk, &mappings.items[i]);
	*known = hash;
}

void cal_describe_system(struct cal_chunk *chunk, uint64_t time_ns, bool with_data)
{
	CAL_AUTO_ARRAY struct cal_numbers pids = { 0 };
	cal_proc_list_processes(&pids);
	cal_array_each(pid, &pids) {
		CAL_AUTO_ARRAY struct cal_numbers tids = { 0 };
		cal_proc_list_threads((pid_t)*pid, &tids);
		struct cal_kernel_record model = { .time_ns = time_ns,
						   .pid = (uint32_t)*pid,
						   .thread.ppid = (uint32_t)cal_proc_status((pid_t)*pid, "PPid") };
		cal_array_each(tid, &tids) {
			model.tid = (uint32_t)*tid;
			cal_describe_thread(chunk, model);
		}
		if (!tids.count)
			continue;
		model.tid = cal_proc_is_alive((pid_t)*pid) ? model.pid : model.tid;
		cal_describe_program(chunk, model);
		cal_describe_mappings(chunk, model, with_data, &(uint64_t){ 0 });
	}
}
