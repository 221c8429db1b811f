// What a recording has missed.
#pragma once

#include "cal/error.h"

struct cal_losses {
	uint64_t samples;
	uint64_t records; // of processes and mappings
	uint64_t throttles;
	struct cal_error *damage; // the first reason why the run is not whole, or NULL
};

static inline void cal_losses_add_damage(struct cal_losses *losses, struct cal_error *damage)
{
	losses->damage = cal_error_first(losses->damage, damage);
}
