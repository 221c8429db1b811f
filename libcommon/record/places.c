#include "places.h"

#include "cal/file.h"

enum {
	PAGE_PLACES = 256
};

void cal_places_release(struct cal_places *places)
{
	cal_array_each(file, &places->files) {
		cal_resolver_free(file->resolver);
		free(file->functions.items);
	}
	free(places->files.items);
	cal_space_release(&places->space);
	cal_map_release(&places->pages);
	cal_arena_release(&places->arena);
}

// It is loaded at once, since its counts may come when it has been deleted.
struct cal_placed_file *cal_places_add_file(struct cal_places *places, const struct cal_kernel_record *record)
{
	const struct cal_mapping_notice notice = { .pid = (pid_t)record->pid,
						   .start = record->mapping.start,
						   .size = record->mapping.size,
						   .path = (const char *)record->pieces[CAL_PIECE_NAME].data,
						   .inode = record->mapping.inode,
						   .time_unix_ns =
							   cal_unix_ns() - cal_monotonic_ns() + record->time_ns };
	cal_space_map(&places->space, places->tasks->files, &notice);
	struct cal_mapped_file *file = cal_space_find(&places->space, notice.start)->file;
	if (file)
		cal_mapped_file_load(places->tasks->files, file);
	cal_array_push(&places->files, (struct cal_placed_file){ .file = file, .is_counted = record->misc });
	return &places->files.items[places->files.count - 1];
}

uint64_t cal_places_module(struct cal_places *places, struct cal_placed_file *file)
{
	if (!file->module)
		file->module = cal_stacks_module(places->stacks, file->file,
						 file->file->elf ? CAL_ELF_MODULE : CAL_UNREAD_MODULE);
	return file->module;
}

// A place has one location, so the usual interning would only take time.
static uint64_t add_location(struct cal_places *places, uint64_t place)
{
	struct cal_placed_file *file = cal_places_file(places, place);
	struct cal_location location = { .address = place % CAL_PLACES_PER_FILE };
	if (!file || (file->file->elf && !cal_elf_address_of(file->file->elf, location.address, &location.address)))
		return cal_stacks_locate(places->stacks, &places->space, place);
	location.module = cal_places_module(places, file);
	return cal_rows_append(&places->tasks->journal->tables->rows[CAL_LOCATIONS], &location);
}

uint64_t cal_places_stack(struct cal_places *places, uint64_t place)
{
	uint64_t page_number = place / PAGE_PLACES;
	if (!places->last_page || page_number != places->last_page_number) {
		size_t size = PAGE_PLACES * sizeof(*places->last_page);
		if (!cal_map_get(&places->pages, page_number))
			cal_map_set(&places->pages, page_number,
				    (uintptr_t)memset(cal_arena_allocate(&places->arena, size), 0, size));
		places->last_page = cal_map_get_pointer(&places->pages, page_number);
		places->last_page_number = page_number;
	}
	uint32_t *stack = &places->last_page[place % PAGE_PLACES];
	if (!*stack)
		*stack = (uint32_t)cal_rows_append(&places->tasks->journal->tables->rows[CAL_STACKS],
						   &(struct cal_stack){ .location = add_location(places, place) });
	return *stack;
}

const struct cal_function_list *cal_places_functions(struct cal_places *places, struct cal_placed_file *file)
{
	if (file->is_listed)
		return &file->functions;
	file->is_listed = true;
	const struct cal_mapped_file *mapped = file->file;
	const struct cal_binary binary = { .path = mapped->path,
					   .identity = mapped->identity,
					   .size = (uint64_t)mapped->status.st_size,
					   .modified_unix_ns = cal_timespec_ns(mapped->status.st_mtim) };
	if (mapped->elf)
		cal_error_free(cal_resolver_open(&binary, NULL, NULL, &file->resolver));
	if (file->resolver)
		cal_resolver_list_functions(file->resolver, &file->functions);
	if (!file->functions.count && file->is_counted)
		cal_journal_note(places->tasks->journal, CAL_UNCOUNTED,
				 "tail calls and coverage in %s, whose functions are not known",
				 cal_base_name(mapped->path));
	return &file->functions;
}

const struct cal_function_bounds *cal_places_function(struct cal_places *places, uint64_t place, bool *is_start)
{
	struct cal_placed_file *file = cal_places_file(places, place);
	const struct cal_function_list *list = file ? cal_places_functions(places, file) : NULL;
	uint64_t elf_vaddr = 0;
	if (!list || !list->count || !cal_elf_address_of(file->file->elf, place % CAL_PLACES_PER_FILE, &elf_vaddr))
		return NULL;
	size_t below = cal_count_at_or_below(list->items, list->count, sizeof(*list->items), elf_vaddr);
	const struct cal_function_bounds *function = below ? &list->items[below - 1] : NULL;
	*is_start = function && function->elf_vaddr == elf_vaddr;
	return function && elf_vaddr - function->elf_vaddr < function->size ? function : NULL;
}
