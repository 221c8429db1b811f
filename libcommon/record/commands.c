#include "commands.h"

#include "cal/proc.h"

// A process that has ended, but has not been waited for, has an empty command line for good.
#define PATIENCE_NS CAL_NS_PER_S

void cal_commands_read(struct cal_commands *unread, struct cal_chunk *chunk)
{
	cal_array_each(record, &chunk->records)
		if (cal_is_exec(record))
			cal_array_push(unread, (struct cal_unread_command){ record->pid, record->time_ns });

	CAL_AUTO_ARRAY struct cal_buffer command = { 0 };
	size_t kept = 0;
	cal_array_each(exec, unread) {
		if (!cal_proc_command((pid_t)exec->pid, CAL_MAX_COMMAND_SIZE, &command))
			continue;
		if (!command.count && chunk->horizon_ns - exec->exec_ns < PATIENCE_NS)
			unread->items[kept++] = *exec;
		struct cal_kernel_record record = { .type = CAL_RECORD_COMMAND,
						    .time_ns = chunk->horizon_ns,
						    .pid = (uint32_t)exec->pid };
		record.pieces[CAL_PIECE_NAME] = cal_buffer_bytes(&command);
		record.count = cal_monotonic_ns();
		if (command.count)
			cal_chunk_add(chunk, &record);
	}
	unread->count = kept;
}
