// The code by which a thread asks the translator. It uses no stack, and it keeps every register and flag in the
// mailbox, where the translator may change them.
#pragma once

#include "cache.h"

// With `is_for_calls`, rcx is the system call's filter, and r11 where to go on if that lets it pass.
struct cal_routine cal_emit_routine(struct cal_assembler *code, uint64_t lobby_address, bool is_for_calls);
