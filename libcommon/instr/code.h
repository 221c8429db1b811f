// Finds the program's code, and forgets it when its mappings change.
#pragma once

#include "image.h"

// Sets all but the bytes. False if the address is not executable, or with the guest's refusal set, if that is unknown.
bool cal_code_find(struct cal_guest *guest, uint64_t address, struct cal_source_code *out);

// The head at the address, with that entrance, translated if need be. NULL if running it faults at once, or with the
// guest's refusal set.
struct cal_head *cal_code_enter(struct cal_guest *guest, uint64_t address, struct cal_entrance entrance);

// Before the guest unmaps the range, or changes what may be done with it.
void cal_code_forget(struct cal_guest *guest, struct cal_range range);
