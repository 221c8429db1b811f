// Adds what annotating a function takes: its machine code, and a checksum of its source.
#include "symbolizer.h"

enum {
	HOT_FUNCTIONS = 100
};

struct wanted_code {
	uint64_t module;
	uint64_t function;
};

static void add_function_code(struct cal_tables *tables, const struct cal_elf *elf, uint64_t id,
			      struct cal_buffer *bytes)
{
	const struct cal_function *function = cal_function_at(tables, id);
	uint64_t elf_vaddr = function->address;
	if (cal_module_at(tables, function->module)->kind == CAL_UNREAD_MODULE &&
	    !cal_elf_address_of(elf, elf_vaddr, &elf_vaddr))
		return;
	if (cal_elf_read_code(elf, elf_vaddr, CAL_MIN(function->size, CAL_MAX_STRING_SIZE), bytes))
		cal_code_id(tables, (struct cal_code){ id, cal_bytes_id(tables, bytes->items, bytes->count),
						       cal_elf_address_bits(elf) });
}

struct fetching {
	struct cal_tables *tables;
	const struct wanted_code *wanted;
	size_t count;
};

static void add_module_code(void *context, const struct cal_elf *elf)
{
	const struct fetching *fetching = context;
	CAL_AUTO_ARRAY struct cal_buffer bytes = { 0 };
	for (size_t i = 0; i < fetching->count; i++)
		add_function_code(fetching->tables, elf, fetching->wanted[i].function, &bytes);
}

void cal_symbolizer_add_code(struct cal_symbolizer *symbolizer, const struct cal_numbers *functions,
			     struct cal_map *code)
{
	struct cal_tables *tables = cal_symbolizer_tables(symbolizer);
	CAL_AUTO_FREE bool *is_done = cal_allocate(cal_count(tables, CAL_FUNCTIONS) + 1, sizeof(*is_done));
	cal_each_row(code, row, tables, CAL_CODE)
		is_done[row->function] = true;
	CAL_AUTO_ARRAY CAL_ARRAY(struct wanted_code) wanted = { 0 };
	cal_array_each(id, functions) {
		const struct cal_function *function = cal_function_at(tables, *id);
		if (!is_done[*id] && function->size &&
		    cal_module_at(tables, function->module)->kind != CAL_KERNEL_MODULE)
			cal_array_push(&wanted, (struct wanted_code){ function->module, *id });
		is_done[*id] = true;
	}
	cal_array_sort(&wanted, cal_compare_starts);

	for (size_t first = 0, end = 0; first < wanted.count; first = end) {
		end = cal_count_at_or_below(wanted.items, wanted.count, sizeof(*wanted.items),
					    wanted.items[first].module);
		cal_symbolizer_with_elf(symbolizer, wanted.items[first].module, add_module_code,
					&(struct fetching){ tables, wanted.items + first, end - first });
	}
	for (uint64_t id = 1; code && id <= cal_count(tables, CAL_CODE); id++)
		cal_map_set(code, cal_code_at(tables, id)->function, id);
}

struct weighted_function {
	uint64_t lightness; // sorts the heaviest first
	uint64_t function;
};

static void add_source(struct cal_tables *tables, const struct cal_function *function, struct cal_map *done)
{
	uint64_t key = cal_pair(function->module, function->file);
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	if (!cal_map_get(done, key) && cal_source_read(tables, function->module, function->file,
						       cal_string(tables, function->file), &text) == CAL_SOURCE_MATCHES)
		cal_source_id(tables, (struct cal_source){ function->module, function->file,
							   cal_hash(text.items, text.count) });
	cal_map_set(done, key, true);
}

void cal_symbolizer_add_hot(struct cal_symbolizer *symbolizer, const struct cal_numbers *weights)
{
	struct cal_tables *tables = cal_symbolizer_tables(symbolizer);
	CAL_AUTO_ARRAY CAL_ARRAY(struct weighted_function) ranking = { 0 };
	for (uint64_t id = 0; id <= cal_count(tables, CAL_FUNCTIONS); id++)
		cal_array_push(&ranking, (struct weighted_function){ UINT64_MAX, id });
	for (uint64_t location = 0; location < weights->count; location++) {
		uint64_t frame = cal_outermost_frame(tables, cal_symbolizer_frame(symbolizer, location));
		if (frame)
			ranking.items[cal_frame_at(tables, frame)->function].lightness -= weights->items[location];
	}
	cal_array_sort(&ranking, cal_compare_starts);

	// Each build has hot functions of its own.
	size_t limit = HOT_FUNCTIONS + 10 * cal_count(tables, CAL_MODULES);
	CAL_AUTO_ARRAY struct cal_numbers hot = { 0 };
	CAL_SCOPED(cal_map) sources = { 0 };
	for (size_t i = 0; i < CAL_MIN(ranking.count, limit) && ranking.items[i].lightness != UINT64_MAX; i++) {
		cal_array_push(&hot, ranking.items[i].function);
		add_source(tables, cal_function_at(tables, ranking.items[i].function), &sources);
	}
	cal_symbolizer_add_code(symbolizer, &hot, NULL);
}
