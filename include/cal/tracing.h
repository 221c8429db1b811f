// What the tracer and the translator both see in a thread: facts that the kernel's headers leave unnamed, and the marks
// of caliper_control.h, which formats/control.md specifies.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#define CAL_CALL_STOP (SIGTRAP | 0x80)
#define CAL_CONTROL_SIGNATURE UINT32_C(0x0ca1c001)

enum {
	CAL_CODE_SEGMENT_64 = 0x33,
	CAL_SYSCALL_SIZE = 2
};

// The kernel's own results, for a call that it will start again.
enum {
	CAL_FIRST_RESTART = 512,
	CAL_RESTART_UNLESS_HANDLED = 514,
	CAL_LAST_RESTART = 516
};

enum {
	CAL_LAST_TRIGGER = 8,
	CAL_MARK_ENABLE = 16,
	CAL_MARK_DISABLE = 17
};

// If so, the low byte says which mark it is.
static inline bool cal_word_is_mark(uint32_t word)
{
	return word >> 8 == (CAL_CONTROL_SIGNATURE & 0xffffff);
}
