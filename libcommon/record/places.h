// Turns the translator's places into locations and stacks, and knows the functions there.
#pragma once

#include "cal/resolver.h"
#include "cal/translator.h"
#include "stacks.h"
#include "tasks.h"

struct cal_placed_file {
	struct cal_mapped_file *file; // NULL if the mapping has none after all
	bool is_counted;
	uint64_t module; // 0 until needed
	bool is_listed;
	struct cal_resolver *resolver; // NULL if it cannot be read
	struct cal_function_list functions;
};

struct cal_places {
	// Set by the caller.
	struct cal_tasks *tasks;
	struct cal_stacks *stacks;

	struct cal_space space;
	CAL_ARRAY(struct cal_placed_file) files;
	struct cal_map pages; // of stacks, by place
	uint64_t last_page_number;
	uint32_t *last_page;
	struct cal_arena arena;
};

void cal_places_release(struct cal_places *places);

// Takes a CAL_RECORD_CODE.
struct cal_placed_file *cal_places_add_file(struct cal_places *places, const struct cal_kernel_record *record);

// The stack that has only the place's location.
uint64_t cal_places_stack(struct cal_places *places, uint64_t place);

// The file's module, and its functions.
uint64_t cal_places_module(struct cal_places *places, struct cal_placed_file *file);
const struct cal_function_list *cal_places_functions(struct cal_places *places, struct cal_placed_file *file);

// NULL for generated code.
static inline struct cal_placed_file *cal_places_file(const struct cal_places *places, uint64_t place)
{
	uint64_t index = (place - CAL_FIRST_FILE_PLACE) / CAL_PLACES_PER_FILE;
	return index < places->files.count && places->files.items[index].file ? &places->files.items[index] : NULL;
}

// The function that holds a place, or NULL. *is_start says whether it starts there.
const struct cal_function_bounds *cal_places_function(struct cal_places *places, uint64_t place, bool *is_start);
