// Catches command lines. One can be read only some time after its exec, and no record says when; and only while its
// process lives, which may be less time than the collector takes over a new library. So the draining thread does it.
#pragma once

#include "chunk.h"

enum {
	CAL_MAX_COMMAND_SIZE = 64 * 1024
};

struct cal_unread_command {
	uint64_t pid;
	uint64_t exec_ns;
};

struct cal_commands {
	CAL_ARRAY_FIELDS(struct cal_unread_command);
};

// Notes the chunk's execs, and adds a CAL_RECORD_COMMAND at its end for each command line that can now be read.
void cal_commands_read(struct cal_commands *unread, struct cal_chunk *chunk);
