// Answers queries from decoded blobs, which come from the cache or else from workers.
#include "cal/resolver.h"

#include "cal/file.h"
#include "cal/store.h"
#include "cal/workers.h"
#include "debug_info.h"
#include "finder.h"
#include "symbols.h"

// The keys of a module's blobs. A unit's key is its offset, and the unit header makes that larger than these.
enum {
	SYMBOLS_KEY,
	INDEX_KEY,
	NO_UNIT = INDEX_KEY
};

struct cal_resolver {
	bool is_kernel;
	const char *path;
	struct cal_console *console;
	struct cal_elf *binary;
	struct cal_elf *debug_file;
	struct cal_elf *shared_debug_file;
	struct cal_debug_info info;
	struct cal_pack *pack;

	bool is_indexed;
	struct cal_buffer symbols;
	struct cal_buffer index;
	char *symbols_trouble;
	char *trouble;
};

struct unit_query {
	uint64_t unit_offset;
	struct cal_query query;
};

// One call's work.
struct round {
	struct cal_resolver *resolver;
	struct cal_numbers missing_keys;      // a job for each
	CAL_ARRAY(struct unit_query) queries; // sorted by unit
	CAL_ARRAY(struct cal_place) places;
	struct cal_numbers *line_starts; // or NULL
	cal_resolution_handler *handler;
	void *context;
};

static void round_release(struct round *round)
{
	free(round->missing_keys.items);
	free(round->queries.items);
	free(round->places.items);
}

static struct cal_error *find_files(struct cal_resolver *resolver, const struct cal_binary *binary,
				    const char *search_path)
{
	CAL_AUTO(cal_error) error = cal_find_binary(binary, search_path, &resolver->binary);
	CAL_AUTO_FREE char *debug_path = NULL;
	const struct cal_elf *debug = resolver->binary;
	if (!debug || !cal_elf_section(debug, ".debug_info"))
		debug = resolver->debug_file = cal_find_debug_file(binary, resolver->binary, search_path, &debug_path);
	if (!resolver->binary && !debug)
		return CAL_TAKE(error);
	if (debug && cal_elf_section(debug, ".debug_info")) {
		resolver->shared_debug_file =
			cal_find_shared_debug_file(debug, debug_path ?: binary->path, search_path);
		resolver->info =
			(struct cal_debug_info){ .main.elf = debug, .shared.elf = resolver->shared_debug_file };
	}
	return NULL;
}

// What was decoded holds only for the same files, read in the same way.
static uint64_t variant_of(const struct cal_resolver *resolver)
{
	const struct cal_elf *files[] = { resolver->binary, resolver->debug_file, resolver->shared_debug_file };
	uint64_t facts[1 + 2 * CAL_COUNT(files)] = { CAL_DECODED_VERSION };
	for (size_t i = 0; i < CAL_COUNT(files); i++) {
		facts[1 + 2 * i] = files[i] ? (uint64_t)files[i]->status.st_size : 0;
		facts[2 + 2 * i] = files[i] ? cal_timespec_ns(files[i]->status.st_mtim) : 0;
	}
	return cal_hash(facts, sizeof(facts));
}

struct cal_error *cal_resolver_open(const struct cal_binary *binary, const char *search_path,
				    struct cal_console *console, struct cal_resolver **out)
{
	CAL_AUTO(cal_resolver) resolver = CAL_NEW(struct cal_resolver);
	resolver->is_kernel = binary->is_kernel;
	resolver->path = binary->path;
	resolver->console = console;
	if (!binary->is_kernel)
		CAL_TRY(find_files(resolver, binary, search_path));
	resolver->pack = cal_pack_open(&binary->identity, variant_of(resolver));
	if (binary->is_kernel && strcmp(cal_kernel_identity().text, binary->identity.text) != 0 &&
	    !cal_pack_get(resolver->pack, SYMBOLS_KEY, &resolver->symbols))
		return cal_fail("the recorded kernel is not the one running here");
	*out = CAL_TAKE(resolver);
	return NULL;
}

void cal_resolver_free(struct cal_resolver *resolver)
{
	if (!resolver)
		return;
	cal_pack_free(resolver->pack);
	cal_elf_free(resolver->binary);
	cal_elf_free(resolver->debug_file);
	cal_elf_free(resolver->shared_debug_file);
	free(resolver->symbols.items);
	free(resolver->index.items);
	free(resolver->symbols_trouble);
	free(resolver->trouble);
	free(resolver);
}

// The scopes at an address, as places from the outermost in. Each is at the line that calls the next.
static void list_places(struct round *round, const struct cal_blob *unit, uint64_t address)
{
	const struct cal_line *line = cal_blob_search(unit->arrays[CAL_UNIT_LINES], sizeof(*line), address);
	const struct cal_span *span = cal_blob_search(unit->arrays[CAL_UNIT_SPANS], sizeof(*span), address);
	const struct cal_scope *scopes = (const void *)unit->arrays[CAL_UNIT_SCOPES].data;
	const struct cal_declaration *declarations = (const void *)unit->arrays[CAL_UNIT_DECLARATIONS].data;
	uint64_t innermost = span ? span->scope : 0;
	size_t depth = 0;
	for (uint64_t id = innermost; id; id = scopes[id].parent)
		depth++;
	round->places.count = 0;
	cal_array_extend(&round->places, CAL_MAX(depth, 1));

	struct cal_line where = line ? *line : (struct cal_line){ 0 };
	uint64_t id = innermost;
	for (size_t level = round->places.count; level--;) {
		struct cal_scope scope = id ? scopes[id] : (struct cal_scope){ 0 };
		struct cal_declaration declaration =
			id ? declarations[scope.declaration] : (struct cal_declaration){ 0 };
		round->places.items[level] = (struct cal_place){
			.linkage_name = unit->strings + declaration.linkage_name,
			.name = unit->strings + declaration.name,
			.function_file = unit->strings + declaration.file,
			.function_line = declaration.line,
			.file = unit->strings + where.file,
			.line = where.line,
			.discriminator = where.discriminator,
		};
		where = (struct cal_line){ .file = scope.call_file,
					   .line = scope.call_line,
					   .discriminator = scope.call_discriminator };
		id = scope.parent;
	}
}

static void answer_query(struct round *round, const struct cal_blob *symbols, const struct cal_blob *unit,
			 struct cal_query query)
{
	list_places(round, unit, query.address);
	struct cal_resolution resolution = { .places = round->places.items, .place_count = round->places.count };
	const struct cal_function_symbol *symbol = cal_blob_search(symbols->arrays[0], sizeof(*symbol), query.address);
	if (symbol && query.address - symbol->elf_vaddr < symbol->size) {
		struct cal_place *outermost = &round->places.items[0];
		resolution.elf_vaddr = symbol->elf_vaddr;
		resolution.size = symbol->size;
		if (symbol->name)
			outermost->linkage_name = symbols->strings + symbol->name;
		if (!*outermost->function_file)
			outermost->function_file = symbols->strings + symbol->file;
	}
	round->handler(round->context, query, &resolution);
}

static void answer_unit(struct round *round, uint64_t unit_offset, struct cal_bytes bytes)
{
	struct cal_blob symbols = cal_blob_read(cal_buffer_bytes(&round->resolver->symbols));
	struct cal_blob unit = cal_blob_read(bytes);
	const struct cal_line *line = (const void *)unit.arrays[CAL_UNIT_LINES].data;
	for (size_t left = unit.arrays[CAL_UNIT_LINES].size / sizeof(*line); round->line_starts && left--; line++)
		if (line->file)
			cal_array_push(round->line_starts, line->start);
	const struct unit_query *queries = round->queries.items;
	size_t end = cal_count_at_or_below(queries, round->queries.count, sizeof(*queries), unit_offset);
	for (size_t i = cal_count_at_or_below(queries, end, sizeof(*queries), unit_offset - 1); i < end; i++)
		answer_query(round, &symbols, &unit, queries[i].query);
}

static struct cal_error *decode(void *context, size_t job, struct cal_buffer *blob)
{
	const struct round *round = context;
	struct cal_resolver *resolver = round->resolver;
	uint64_t key = round->missing_keys.items[job];
	if (key == INDEX_KEY)
		return cal_debug_info_index(&resolver->info, blob);
	resolver->info.symbols = cal_blob_read(cal_buffer_bytes(&resolver->symbols));
	if (key != SYMBOLS_KEY)
		return cal_debug_info_decode(&resolver->info, key, blob);
	if (resolver->is_kernel)
		return cal_symbols_of_kernel(blob);
	cal_symbols_of_elf(resolver->binary, resolver->debug_file, blob);
	return NULL;
}

bool cal_resolver_is_stale(const struct cal_resolver *resolver)
{
	const struct cal_elf *files[] = { resolver->binary, resolver->debug_file, resolver->shared_debug_file };
	for (size_t i = 0; i < CAL_COUNT(files); i++)
		if (files[i] && !cal_file_is_unchanged(files[i]->descriptor, &files[i]->status))
			return true;
	return false;
}

static void use_blob(struct round *round, uint64_t key, struct cal_bytes blob)
{
	struct cal_buffer *kept = key == SYMBOLS_KEY ? &round->resolver->symbols : &round->resolver->index;
	if (key > INDEX_KEY) {
		answer_unit(round, key, blob);
	} else {
		kept->count = 0;
		cal_buffer_append(kept, blob.data, blob.size);
	}
}

static void collect(void *context, size_t job, struct cal_bytes blob, const char *failure)
{
	struct round *round = context;
	struct cal_resolver *resolver = round->resolver;
	uint64_t key = round->missing_keys.items[job];
	char **trouble = key == SYMBOLS_KEY ? &resolver->symbols_trouble : &resolver->trouble;
	if (cal_resolver_is_stale(resolver)) {
		failure = "it was overwritten while it was being read";
		blob.size = 0;
	}
	if (!failure)
		cal_pack_put(resolver->pack, key, blob);
	else if (!*trouble)
		*trouble = cal_format("%s", failure);
	use_blob(round, key, blob);
	cal_console_progress(resolver->console, "reading the debug data of %s: %zu of %zu units",
			     cal_base_name(resolver->path), job + 1, round->missing_keys.count);
}

static void fetch(struct round *round, const struct cal_numbers *keys)
{
	struct cal_resolver *resolver = round->resolver;
	CAL_AUTO_ARRAY struct cal_buffer blob = { 0 };
	CAL_AUTO(cal_error) load_error = NULL;
	round->missing_keys.count = 0;
	cal_array_each(key, keys) {
		if (cal_pack_get(resolver->pack, *key, &blob)) {
			use_blob(round, *key, cal_buffer_bytes(&blob));
			continue;
		}
		cal_array_push(&round->missing_keys, *key);
		if (*key != SYMBOLS_KEY && (load_error || (load_error = cal_debug_info_load(&resolver->info))))
			collect(round, --round->missing_keys.count, (struct cal_bytes){ 0 }, load_error->message);
	}
	cal_jobs_run(&(struct cal_jobs){ round->missing_keys.count, round, decode, collect });
}

static void index_once(struct round *round)
{
	uint64_t keys[] = { SYMBOLS_KEY, INDEX_KEY };
	if (!round->resolver->is_indexed)
		fetch(round,
		      &(struct cal_numbers){ .items = keys, .count = cal_resolver_has_lines(round->resolver) ? 2 : 1 });
	round->resolver->is_indexed = true;
}

struct cal_error *cal_resolver_resolve(struct cal_resolver *resolver, const struct cal_queries *queries,
				       cal_resolution_handler *handler, void *context)
{
	CAL_SCOPED(round) round = { .resolver = resolver, .handler = handler, .context = context };
	index_once(&round);
	if (resolver->symbols_trouble)
		return cal_fail("%s", resolver->symbols_trouble);

	struct cal_bytes index = cal_blob_read(cal_buffer_bytes(&resolver->index)).arrays[0];
	cal_array_each(query, queries) {
		const struct cal_unit_range *range = cal_blob_search(index, sizeof(*range), query->address);
		bool has_unit = range && query->address < range->end;
		cal_array_push(&round.queries, (struct unit_query){ has_unit ? range->unit_offset : NO_UNIT, *query });
	}
	cal_array_sort(&round.queries, cal_compare_starts);

	CAL_AUTO_ARRAY struct cal_numbers units = { 0 };
	cal_array_each(query, &round.queries)
		if (query->unit_offset != (units.count ? units.items[units.count - 1] : NO_UNIT))
			cal_array_push(&units, query->unit_offset);
	answer_unit(&round, NO_UNIT, (struct cal_bytes){ 0 });
	fetch(&round, &units);
	return NULL;
}

void cal_resolver_list_functions(struct cal_resolver *resolver, struct cal_function_list *functions)
{
	if (!resolver->symbols.count && !cal_pack_get(resolver->pack, SYMBOLS_KEY, &resolver->symbols)) {
		cal_symbols_of_elf(resolver->binary, resolver->debug_file, &resolver->symbols);
		if (!cal_resolver_is_stale(resolver))
			cal_pack_put(resolver->pack, SYMBOLS_KEY, cal_buffer_bytes(&resolver->symbols));
	}
	struct cal_blob blob = cal_blob_read(cal_buffer_bytes(&resolver->symbols));
	const struct cal_function_symbol *symbol = (const void *)blob.arrays[0].data;
	for (size_t left = blob.arrays[0].size / sizeof(*symbol); left--; symbol++) {
		const struct cal_section *section =
			cal_elf_code_section(resolver->binary ?: resolver->debug_file, symbol->elf_vaddr);
		if (section)
			cal_array_push(functions, (struct cal_function_bounds){ symbol->elf_vaddr, symbol->size,
										blob.strings + symbol->name,
										strstr(section->name, "plt") != NULL });
	}
}

void cal_resolver_list_lines(struct cal_resolver *resolver, struct cal_numbers *addresses)
{
	CAL_SCOPED(round) round = { .resolver = resolver, .line_starts = addresses };
	index_once(&round);
	CAL_AUTO_ARRAY struct cal_numbers units = { 0 };
	CAL_SCOPED(cal_map) seen = { 0 };
	struct cal_bytes index = cal_blob_read(cal_buffer_bytes(&resolver->index)).arrays[0];
	const struct cal_unit_range *range = (const void *)index.data;
	for (size_t left = index.size / sizeof(*range); left--; range++) {
		if (!cal_map_get(&seen, range->unit_offset))
			cal_array_push(&units, range->unit_offset);
		cal_map_set(&seen, range->unit_offset, true);
	}
	fetch(&round, &units);
}

bool cal_resolver_has_lines(const struct cal_resolver *resolver)
{
	return resolver->info.main.elf;
}

bool cal_resolver_is_stripped(const struct cal_resolver *resolver)
{
	const struct cal_elf *best = resolver->debug_file ?: resolver->binary;
	return best && !cal_elf_section(best, ".symtab");
}

const char *cal_resolver_trouble(const struct cal_resolver *resolver)
{
	return resolver->trouble;
}

const struct cal_elf *cal_resolver_elf(const struct cal_resolver *resolver)
{
	return resolver->binary;
}
