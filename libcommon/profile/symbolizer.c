#include "symbolizer.h"

#include "cal/file.h"
#include "cal/resolver.h"

enum {
	MAX_OPEN_MODULES = 32,
	REST_FACTOR = 4, // while the input is arriving, rest this many times as long as the last round took
};

struct module {
	struct cal_resolver *resolver;
	bool has_failed;
	struct cal_queries queries;
};

struct cal_symbolizer {
	struct cal_tables *tables;
	const struct cal_symbol_settings *settings;
	struct cal_console *console;

	CAL_ARRAY(uint32_t) frames; // by location
	uint64_t seen_symbols;
	uint64_t seen_locations;
	CAL_ARRAY(struct module) modules;
	size_t open_count;
	uint64_t next_round_ns;
	struct cal_map names; // the string of a function's name, by that of its linkage name
};

const struct cal_option cal_symbol_options[] = {
	{ "module-search-path", 0, "DIR:DIR", cal_parse_text, offsetof(struct cal_symbol_settings, search_path),
	  "also look here for binaries and debug files", 0 },
	{ 0 },
};

struct cal_symbolizer *cal_symbolizer_new(struct cal_tables *tables, const struct cal_symbol_settings *settings,
					  struct cal_console *console)
{
	struct cal_symbolizer *symbolizer = CAL_NEW(struct cal_symbolizer);
	*symbolizer = (struct cal_symbolizer){ .tables = tables, .settings = settings, .console = console };
	return symbolizer;
}

void cal_symbolizer_free(struct cal_symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	cal_array_each(module, &symbolizer->modules) {
		cal_resolver_free(module->resolver);
		free(module->queries.items);
	}
	free(symbolizer->modules.items);
	free(symbolizer->frames.items);
	cal_map_release(&symbolizer->names);
	free(symbolizer);
}

uint64_t cal_symbolizer_frame(const struct cal_symbolizer *symbolizer, uint64_t location)
{
	return location < symbolizer->frames.count ? symbolizer->frames.items[location] : 0;
}

uint64_t cal_outermost_frame(const struct cal_tables *tables, uint64_t frame)
{
	while (cal_frame_at(tables, frame)->caller)
		frame = cal_frame_at(tables, frame)->caller;
	return frame;
}

// Merged databases may name one location twice, if only one was symbolized where the debug data was.
static int detail_of(const struct cal_tables *tables, uint64_t frame)
{
	const struct cal_frame *row = cal_frame_at(tables, frame);
	return (frame != 0) + (cal_function_at(tables, row->function)->linkage_name != 0) + 2 * (row->file != 0);
}

static void read_new_symbols(struct cal_symbolizer *symbolizer)
{
	const struct cal_tables *tables = symbolizer->tables;
	while (symbolizer->seen_symbols < cal_count(tables, CAL_SYMBOLS)) {
		const struct cal_symbol *symbol = cal_symbol_at(tables, ++symbolizer->seen_symbols);
		uint32_t *frame = &cal_array_at(&symbolizer->frames, symbol->location);
		if (detail_of(tables, symbol->frame) > detail_of(tables, *frame))
			*frame = (uint32_t)symbol->frame;
	}
}

struct answer {
	struct cal_symbolizer *symbolizer;
	uint64_t module;
};

static uint64_t demangled(struct cal_symbolizer *symbolizer, uint64_t linkage_name)
{
	uint64_t name = cal_map_get(&symbolizer->names, linkage_name);
	if (!name) {
		CAL_AUTO_FREE char *text = cal_function_name(cal_string(symbolizer->tables, linkage_name));
		name = cal_string_id(symbolizer->tables, *text ? text : CAL_UNKNOWN_NAME);
		cal_map_set(&symbolizer->names, linkage_name, name);
	}
	return name;
}

static uint64_t add_function(const struct answer *answer, const struct cal_place *place, uint64_t address,
			     uint64_t size)
{
	struct cal_tables *tables = answer->symbolizer->tables;
	struct cal_function function = {
		.module = answer->module, .line = place->function_line, .address = address, .size = size
	};
	function.file = cal_string_id(tables, place->function_file);
	function.linkage_name = cal_string_id(tables, place->linkage_name);
	if (function.linkage_name) {
		function.name = demangled(answer->symbolizer, function.linkage_name);
	} else if (*place->name || !size) {
		function.name = cal_string_id(tables, *place->name ? place->name : CAL_UNKNOWN_NAME);
	} else {
		const char *path = cal_string(tables, cal_module_at(tables, answer->module)->path);
		CAL_AUTO_FREE char *name = cal_format("%s+0x%lx", cal_base_name(path), address);
		function.name = cal_string_id(tables, name);
	}
	return cal_function_id(tables, function);
}

static void add_symbol(void *context, struct cal_query query, const struct cal_resolution *resolution)
{
	const struct answer *answer = context;
	struct cal_tables *tables = answer->symbolizer->tables;
	// The locations of a module that the recorder could not read are file offsets, and so are its functions'.
	uint64_t start = resolution->elf_vaddr + cal_location_at(tables, query.tag)->address - query.address;
	uint64_t frame = 0;
	for (size_t i = 0; i < CAL_MIN(resolution->place_count, CAL_MAX_DEPTH); i++) {
		const struct cal_place *place = &resolution->places[i];
		uint64_t size = i ? 0 : resolution->size;
		struct cal_frame row = { .caller = frame, .line = place->line, .discriminator = place->discriminator };
		row.function = add_function(answer, place, size ? start : 0, size);
		row.file = cal_string_id(tables, place->file);
		frame = cal_frame_id(tables, row);
	}
	cal_rows_append(&tables->rows[CAL_SYMBOLS], &(struct cal_symbol){ query.tag, frame });
}

// Returns whether that is news.
static bool add_gap(struct cal_tables *tables, uint64_t module, enum cal_gap_kind kind, const char *reason)
{
	uint64_t before = cal_count(tables, CAL_GAPS);
	return cal_gap_id(tables, (struct cal_gap){ module, kind, cal_string_id(tables, reason) }) > before;
}

static void close_module(struct cal_symbolizer *symbolizer, struct module *module)
{
	symbolizer->open_count -= module->resolver != NULL;
	cal_resolver_free(CAL_TAKE(module->resolver));
}

static struct cal_error *open_module(struct cal_symbolizer *symbolizer, uint64_t id)
{
	struct module *module = &cal_array_at(&symbolizer->modules, id);
	if (module->resolver && !cal_resolver_is_stale(module->resolver))
		return NULL;
	close_module(symbolizer, module);
	const struct cal_module *row = cal_module_at(symbolizer->tables, id);
	struct cal_binary binary = {
		.is_kernel = row->kind == CAL_KERNEL_MODULE,
		.path = cal_string(symbolizer->tables, row->path),
		.size = row->size,
		.modified_unix_ns = row->modified_unix_ns,
	};
	if (!cal_identity_parse(cal_string(symbolizer->tables, row->identity), &binary.identity))
		return cal_fail(binary.is_kernel
					? "the kernel hid its addresses from the recorder (see kernel.kptr_restrict)"
					: "the recorder could not read it, so its build is not known");
	CAL_TRY(cal_resolver_open(&binary, symbolizer->settings->search_path, symbolizer->console, &module->resolver));
	symbolizer->open_count++;
	return NULL;
}

static struct cal_error *resolve_module(struct cal_symbolizer *symbolizer, uint64_t id)
{
	struct cal_tables *tables = symbolizer->tables;
	CAL_TRY(open_module(symbolizer, id));
	struct module *module = &symbolizer->modules.items[id];
	if (cal_module_at(tables, id)->kind == CAL_UNREAD_MODULE) {
		const struct cal_elf *elf = cal_resolver_elf(module->resolver);
		cal_array_each(query, &module->queries)
			if (!elf || !cal_elf_address_of(elf, query->address, &query->address))
				return cal_fail("the recorder could not read it, and the file found now does not fit");
	}
	CAL_TRY(cal_resolver_resolve(module->resolver, &module->queries, add_symbol,
				     &(struct answer){ symbolizer, id }));

	const char *path = cal_string(tables, cal_module_at(tables, id)->path);
	const char *trouble = cal_resolver_trouble(module->resolver);
	if (trouble && add_gap(tables, id, CAL_NO_LINES, trouble))
		cal_console_say(symbolizer->console, "%s lacks some source lines: %s", path, trouble);
	if (!cal_resolver_has_lines(module->resolver) && path[0] == '/')
		add_gap(tables, id, CAL_NO_LINES,
			cal_resolver_is_stripped(module->resolver) ? "it is stripped" : "it has no debug data");
	return NULL;
}

static void run_round(struct cal_symbolizer *symbolizer, bool is_last)
{
	struct cal_tables *tables = symbolizer->tables;
	read_new_symbols(symbolizer);
	cal_array_extend(&symbolizer->modules, cal_count(tables, CAL_MODULES) + 1);
	while (symbolizer->seen_locations < cal_count(tables, CAL_LOCATIONS)) {
		uint64_t id = ++symbolizer->seen_locations;
		const struct cal_location *location = cal_location_at(tables, id);
		struct module *module = &symbolizer->modules.items[location->module];
		if (!cal_symbolizer_frame(symbolizer, id) &&
		    (location->extent == CAL_ONE_ADDRESS || location->extent == CAL_DATA_ADDRESS) &&
		    !module->has_failed && cal_module_at(tables, location->module)->kind != CAL_UNKNOWN_MODULE)
			cal_array_push(&module->queries, (struct cal_query){ location->address, id });
	}

	for (uint64_t id = 1; id < symbolizer->modules.count; id++) {
		struct module *module = &symbolizer->modules.items[id];
		const char *path = cal_string(tables, cal_module_at(tables, id)->path);
		CAL_AUTO(cal_error) error = module->queries.count ? resolve_module(symbolizer, id) : NULL;
		if (error && add_gap(tables, id, CAL_NO_NAMES, error->message))
			cal_console_say(symbolizer->console, "no names for %s: %s", path, error->message);
		module->has_failed |= error != NULL;
		module->queries.count = 0;
		if (is_last || error || symbolizer->open_count > MAX_OPEN_MODULES)
			close_module(symbolizer, module);
	}
	read_new_symbols(symbolizer);
}

bool cal_symbolizer_advance(struct cal_symbolizer *symbolizer)
{
	uint64_t start_ns = cal_monotonic_ns();
	if (start_ns < symbolizer->next_round_ns)
		return false;
	run_round(symbolizer, false);
	uint64_t end_ns = cal_monotonic_ns();
	symbolizer->next_round_ns = end_ns + REST_FACTOR * (end_ns - start_ns);
	return true;
}

void cal_symbolizer_finish(struct cal_symbolizer *symbolizer)
{
	run_round(symbolizer, true);
}

struct cal_error *cal_symbolizer_add_lines(struct cal_symbolizer *symbolizer, uint64_t module)
{
	CAL_TRY(open_module(symbolizer, module));
	CAL_AUTO_ARRAY struct cal_numbers addresses = { 0 };
	cal_resolver_list_lines(symbolizer->modules.items[module].resolver, &addresses);
	cal_array_each(address, &addresses)
		cal_location_id(symbolizer->tables, (struct cal_location){ .module = module, .address = *address });
	run_round(symbolizer, true);
	return NULL;
}

void cal_symbolizer_with_elf(struct cal_symbolizer *symbolizer, uint64_t id,
			     void (*use)(void *, const struct cal_elf *), void *context)
{
	cal_error_free(open_module(symbolizer, id));
	struct module *module = &symbolizer->modules.items[id];
	if (module->resolver && cal_resolver_elf(module->resolver))
		use(context, cal_resolver_elf(module->resolver));
	close_module(symbolizer, module);
}

struct cal_tables *cal_symbolizer_tables(const struct cal_symbolizer *symbolizer)
{
	return symbolizer->tables;
}
