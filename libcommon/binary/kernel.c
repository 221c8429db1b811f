// The running kernel's identity and symbols. Its addresses count from the start of its text, which keeps them valid
// across boots and keeps the randomized base out of databases.
#include "symbols.h"

#include <stdio.h>

#include "cal/file.h"
#include "cal/resolver.h"

// Some kernels list their per-CPU variables before the text.
enum {
	MAX_LINES_BEFORE_TEXT = 4096
};

struct symbol_list {
	FILE *file;
	char *line;
	size_t capacity;

	uint64_t address;
	char type;
	const char *name;
};

static void symbol_list_release(struct symbol_list *list)
{
	if (list->file)
		fclose(list->file);
	free(list->line);
}

// A line is "ADDRESS TYPE NAME".
static bool next_symbol(struct symbol_list *list)
{
	if (!list->file || getline(&list->line, &list->capacity, list->file) <= 0)
		return false;
	char *rest = NULL;
	list->line[strcspn(list->line, "\t\n")] = 0;
	list->address = strtoull(list->line, &rest, 16);
	if (strlen(rest) <= strlen(" T "))
		return false;
	list->type = rest[1];
	list->name = rest + strlen(" T ");
	return true;
}

// Leaves the list at the first symbol of the text.
static uint64_t seek_text(struct symbol_list *list)
{
	list->file = fopen("/proc/kallsyms", "re");
	for (size_t i = 0; i < MAX_LINES_BEFORE_TEXT && next_symbol(list); i++)
		if (!strcmp(list->name, "_stext") || !strcmp(list->name, "_text"))
			return list->address;
	return 0;
}

uint64_t cal_kernel_text_address(void)
{
	CAL_SCOPED(symbol_list) list = { 0 };
	return seek_text(&list);
}

struct cal_identity cal_kernel_identity(void)
{
	CAL_AUTO_ARRAY struct cal_buffer notes = { 0 };
	cal_read_file("/sys/kernel/notes", 1 << 20, &notes);
	return cal_identity_of_notes(cal_buffer_bytes(&notes));
}

struct cal_error *cal_symbols_of_kernel(struct cal_buffer *blob)
{
	CAL_SCOPED(symbol_list) list = { 0 };
	uint64_t text = seek_text(&list);
	if (!text)
		return cal_fail("the kernel hides its symbols from this user (see kernel.kptr_restrict)");

	CAL_SCOPED(cal_candidates) candidates = { 0 };
	while (next_symbol(&list) && strcmp(list.name, "_etext") != 0) {
		bool is_padding =
			!strncmp(list.name, "__pfx_", strlen("__pfx_")); // before each function; it never runs
		if (!strchr("TtWw", list.type) || list.address < text || is_padding)
			continue;
		// Section marks such as __sched_text_start share their address with a function.
		bool is_mark = strstr(list.name, "text_start") || strstr(list.name, "text_end");
		cal_array_push(&candidates,
			       (struct cal_candidate){
				       .elf_vaddr = list.address - text,
				       .name = cal_arena_copy(&candidates.arena, list.name, strlen(list.name)),
				       .file = "",
				       .rank = is_mark ? CAL_RANK_LABEL : CAL_RANK_GLOBAL,
			       });
	}
	if (strcmp(list.name, "_etext") != 0)
		return cal_fail("the kernel's symbol list does not say where its text ends");
	cal_array_each(candidate, &candidates)
		candidate->limit = list.address - text;
	cal_candidates_write(&candidates, blob);
	return NULL;
}
