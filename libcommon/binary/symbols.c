#include "symbols.h"

#include <ctype.h>

#include "rule.h"

void cal_candidates_release(struct cal_candidates *candidates)
{
	free(candidates->items);
	cal_arena_release(&candidates->arena);
}

static bool is_named_function(const struct cal_candidate *candidate)
{
	return candidate->rank > CAL_RANK_LABEL;
}

// By address, the best first: of aliases, "malloc" rather than "__libc_malloc".
static int compare_candidates(const void *left_item, const void *right_item)
{
	const struct cal_candidate *left = left_item;
	const struct cal_candidate *right = right_item;
	if (left->elf_vaddr != right->elf_vaddr)
		return CAL_COMPARE(left->elf_vaddr, right->elf_vaddr);
	const int preferences[] = {
		CAL_COMPARE(is_named_function(right), is_named_function(left)),
		CAL_COMPARE(!*left->name, !*right->name),
		CAL_COMPARE(strspn(left->name, "_"), strspn(right->name, "_")),
		CAL_COMPARE(right->rank, left->rank),
		CAL_COMPARE(strlen(left->name), strlen(right->name)),
	};
	for (size_t i = 0; i < CAL_COUNT(preferences); i++)
		if (preferences[i])
			return preferences[i];
	return strcmp(left->name, right->name);
}

// Keeps the best candidate at each address, with the size of the best that has one.
static void merge_aliases(struct cal_candidates *candidates)
{
	size_t kept = 0;
	cal_array_each(candidate, candidates) {
		struct cal_candidate *last = kept ? &candidates->items[kept - 1] : NULL;
		if (last && last->elf_vaddr == candidate->elf_vaddr)
			last->size = last->size ?: candidate->size;
		else
			candidates->items[kept++] = *candidate;
	}
	candidates->count = kept;
}

// A global function has no file, but the parts split off it are local. They must end up with the same one.
static void unify_files(struct cal_candidates *candidates)
{
	CAL_SCOPED(cal_strings) locals = { 0 };
	CAL_AUTO_ARRAY struct cal_buffer key = { 0 };
	CAL_SCOPED(cal_strings) globals = { 0 };
	cal_array_each(candidate, candidates)
		if (!*candidate->file)
			cal_strings_intern_text(&globals, candidate->name);

	for (int is_part_pass = 0; is_part_pass < 2; is_part_pass++) {
		cal_array_each(candidate, candidates) {
			size_t stem = cal_symbol_stem_length(candidate->name);
			if (!*candidate->file || (candidate->name[stem] != 0) != is_part_pass)
				continue;
			key.count = 0;
			cal_buffer_append(&key, candidate->file, strlen(candidate->file) + 1);
			cal_buffer_append(&key, candidate->name, stem);
			if (!is_part_pass)
				cal_strings_intern(&locals, key.items, key.count);
			else if (!cal_strings_find(&locals, key.items, key.count) &&
				 cal_strings_find(&globals, candidate->name, stem))
				candidate->file = "";
		}
	}
}

void cal_candidates_write(struct cal_candidates *candidates, struct cal_buffer *blob)
{
	cal_array_sort(candidates, compare_candidates);
	merge_aliases(candidates);

	CAL_AUTO_ARRAY CAL_ARRAY(struct cal_function_symbol) symbols = { 0 };
	CAL_SCOPED(cal_pool) pool = { 0 };
	for (size_t i = 0; i < candidates->count; i++) {
		const struct cal_candidate *candidate = &candidates->items[i];
		uint64_t start = candidate->elf_vaddr;
		uint64_t next = i + 1 < candidates->count ? candidate[1].elf_vaddr : UINT64_MAX;
		uint64_t end = candidate->size ? start + candidate->size : CAL_MIN(candidate->limit, next);
		if (end <= start)
			continue;

		// What lies inside a function belongs to it, unless it is a named function that takes over the rest.
		struct cal_function_symbol *last = symbols.count ? &symbols.items[symbols.count - 1] : NULL;
		if (last && start < last->elf_vaddr + last->size) {
			bool takes_over = is_named_function(candidate) && end >= last->elf_vaddr + last->size;
			if (!takes_over && (last->name || !*candidate->name))
				continue;
			last->size = start - last->elf_vaddr;
		}
		cal_array_push(&symbols, (struct cal_function_symbol){ start, end - start,
								       cal_pool_append(&pool, candidate->name),
								       cal_pool_add(&pool, candidate->file) });
	}
	cal_blob_write(blob, (struct cal_bytes[CAL_BLOB_ARRAYS]){ CAL_ARRAY_BYTES(&symbols) }, &pool);
}

static enum cal_symbol_rank rank_of(const GElf_Sym *symbol)
{
	if (GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE)
		return CAL_RANK_LABEL;
	if (GELF_ST_BIND(symbol->st_info) == STB_LOCAL)
		return CAL_RANK_LOCAL;
	return GELF_ST_BIND(symbol->st_info) == STB_WEAK ? CAL_RANK_WEAK : CAL_RANK_GLOBAL;
}

// Rust names its units of code after a hash, which changes from build to build.
static bool is_source_file(const char *name)
{
	const char *dot = strrchr(name, '.');
	return dot && isalpha((unsigned char)dot[1]) && strlen(dot) <= strlen(".cppm");
}

static void add_symbol_table(struct cal_candidates *candidates, const struct cal_elf *elf, const char *section_name)
{
	const struct cal_section *table = elf ? cal_elf_section(elf, section_name) : NULL;
	Elf_Data *data = table ? elf_getdata(table->handle, NULL) : NULL;
	const char *file = "";
	GElf_Sym symbol;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf->handle, table->header.sh_link, symbol.st_name) ?: "";
		unsigned type = GELF_ST_TYPE(symbol.st_info);
		if (type == STT_FILE)
			file = is_source_file(name) ? name : "";
		bool is_variable = type == STT_OBJECT && symbol.st_size;
		if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE && !is_variable) || !*name ||
		    symbol.st_shndx >= elf->sections.count)
			continue;
		const GElf_Shdr *home = &elf->sections.items[symbol.st_shndx].header;
		if (!(home->sh_flags & SHF_ALLOC) || is_variable == !!(home->sh_flags & SHF_EXECINSTR))
			continue;
		if (strchr(name, '@')) // a version follows
			name = cal_arena_copy(&candidates->arena, name, strcspn(name, "@"));

		// Among exported symbols alone, the next one says nothing about where this one ends.
		bool lists_all = table->header.sh_type == SHT_SYMTAB;
		cal_array_push(candidates, (struct cal_candidate){
						   .elf_vaddr = symbol.st_value,
						   .size = symbol.st_size,
						   .limit = lists_all ? home->sh_addr + home->sh_size : 0,
						   .name = name,
						   .file = GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? file : "",
						   .rank = rank_of(&symbol),
						   .is_indirect = type == STT_GNU_IFUNC,
					   });
	}
}

static void add_bounds(void *candidates, uint64_t start, uint64_t size)
{
	cal_array_push((struct cal_candidates *)candidates,
		       (struct cal_candidate){ .elf_vaddr = start, .size = size, .name = "", .file = "" });
}

static void name_resolvers(struct cal_candidates *candidates)
{
	cal_array_each(candidate, candidates) {
		CAL_AUTO_FREE char *name = candidate->is_indirect ? cal_format("%s@resolver", candidate->name) : NULL;
		if (name)
			candidate->name = cal_arena_copy(&candidates->arena, name, strlen(name));
	}
}

void cal_symbols_of_elf(struct cal_elf *binary, const struct cal_elf *debug, struct cal_buffer *blob)
{
	CAL_SCOPED(cal_candidates) candidates = { 0 };
	add_symbol_table(&candidates, debug && cal_elf_section(debug, ".symtab") ? debug : binary, ".symtab");
	add_symbol_table(&candidates, binary, ".dynsym");
	unify_files(&candidates);
	if (binary) {
		cal_candidates_add_stubs(&candidates, binary);
		CAL_AUTO(cal_rules) rules = cal_rules_new(binary);
		cal_rules_each_function(rules, add_bounds, &candidates);
	}
	name_resolvers(&candidates);
	cal_candidates_write(&candidates, blob);
}
