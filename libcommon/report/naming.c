#include "naming.h"

#include "cal/file.h"

// A function is known by its module's name, its own, and as little of its place as tells it from its namesakes.
// That way it is the same function after a rebuild in another directory, or with its lines shifted.
enum precision {
	BY_FILE_NAME,
	BY_DIRECTORY,
	BY_PATH,
	BY_LINE
};

struct function_key {
	uint64_t module;
	uint64_t name;
	uint64_t build; // only for a function that is named after its address
	uint64_t file;
	uint64_t line;
};

uint64_t cal_naming_frame(const struct cal_naming *naming, uint64_t location)
{
	const struct cal_profile *profile = naming->profile;
	uint64_t frame = profile->symbolizer ? cal_symbolizer_frame(profile->symbolizer, location) : 0;
	return frame ?: naming->unknown_frames.items[cal_location_at(profile->tables, location)->module];
}

uint64_t cal_naming_path_key(struct cal_naming *naming, const char *path)
{
	uint64_t name = cal_strings_intern_text(&naming->names, cal_base_name(path));
	return cal_map_get(&naming->aliases, name) ?: name;
}

uint64_t cal_naming_file_key(struct cal_naming *naming, uint64_t file)
{
	uint64_t key = cal_map_get(&naming->plain_files, file);
	if (key || !file)
		return key;
	CAL_AUTO_ARRAY struct cal_buffer plain = { 0 };
	for (const char *at = cal_string(naming->profile->tables, file); *at; at += *at == '/') {
		size_t length = strcspn(at, "/");
		const uint8_t *last = plain.count ? memrchr(plain.items, '/', plain.count) : NULL;
		if (length == 2 && !memcmp(at, "..", 2))
			plain.count = last ? (size_t)(last - plain.items) : 0;
		else if (length > 1 || (length && *at != '.'))
			cal_buffer_printf(&plain, "/%.*s", (int)length, at);
		at += length;
	}
	key = cal_strings_intern_text(&naming->names, plain.count ? cal_buffer_text(&plain) : "/");
	cal_map_set(&naming->plain_files, file, key);
	return key;
}

bool cal_is_same_build(const struct cal_tables *tables, uint64_t module, uint64_t other)
{
	const struct cal_module *one = cal_module_at(tables, module);
	const struct cal_module *two = cal_module_at(tables, other);
	return module == other || (one->identity && one->identity == two->identity && one->kind == two->kind);
}

// For each module, a bit for each side that has it in a stack.
static uint8_t *find_module_sides(const struct cal_profile *profile)
{
	const struct cal_tables *tables = profile->tables;
	uint8_t *modules = cal_allocate(cal_count(tables, CAL_MODULES) + 1, 1);
	CAL_AUTO_FREE uint8_t *stacks = cal_allocate(cal_count(tables, CAL_STACKS) + 1, 1);
	cal_array_each(sum, &profile->sums)
		stacks[sum->stack] |= (uint8_t)sum->sides;
	for (uint64_t id = cal_count(tables, CAL_STACKS); id; id--) {
		const struct cal_stack *stack = cal_stack_at(tables, id);
		stacks[stack->caller] |= stacks[id];
		modules[cal_location_at(tables, stack->location)->module] |= stacks[id];
	}
	return modules;
}

struct ranking {
	const struct cal_tables *tables;
	const uint8_t *sides;
};

static int compare_modules(const void *left_item, const void *right_item, void *context)
{
	const struct ranking *ranking = context;
	const struct cal_tables *tables = ranking->tables;
	uint64_t left_id = *(const uint64_t *)left_item;
	uint64_t right_id = *(const uint64_t *)right_item;
	const struct cal_module *left = cal_module_at(tables, left_id);
	const struct cal_module *right = cal_module_at(tables, right_id);
	int order =
		CAL_COMPARE(ranking->sides[left_id] >> CAL_CURRENT & 1, ranking->sides[right_id] >> CAL_CURRENT & 1);
	order = order ?: CAL_COMPARE(left->modified_unix_ns, right->modified_unix_ns);
	order = order ?: strcmp(cal_string(tables, left->identity), cal_string(tables, right->identity));
	return order ?: strcmp(cal_string(tables, left->path), cal_string(tables, right->path));
}

static void rank_modules(struct cal_naming *naming, const uint8_t *sides)
{
	const struct cal_tables *tables = naming->profile->tables;
	CAL_AUTO_ARRAY struct cal_numbers order = { 0 };
	for (uint64_t id = 0; id <= cal_count(tables, CAL_MODULES); id++)
		cal_array_push(&order, id);
	qsort_r(order.items, order.count, sizeof(*order.items), compare_modules, &(struct ranking){ tables, sides });
	for (size_t rank = 0; rank < order.count; rank++)
		cal_array_at(&naming->module_ranks, order.items[rank]) = rank;
}

static void key_modules(struct cal_naming *naming)
{
	const struct cal_tables *tables = naming->profile->tables;
	for (uint64_t id = 0; id <= cal_count(tables, CAL_MODULES); id++)
		cal_array_at(&naming->module_keys, id) =
			cal_naming_path_key(naming, cal_string(tables, cal_module_at(tables, id)->path));
}

// What identifies a module's contents: the names of its functions, and its build.
enum {
	MAX_SHARERS = 32
}; // a trait that more modules have tells nothing

struct trait {
	uint64_t string;
	uint64_t module_key;
};

static int compare_traits(const void *left_item, const void *right_item)
{
	const struct trait *left = left_item;
	const struct trait *right = right_item;
	return CAL_COMPARE(left->string, right->string) ?: CAL_COMPARE(left->module_key, right->module_key);
}

struct traits {
	CAL_ARRAY_FIELDS(struct trait);
};

static bool is_in_every_program(const char *name)
{
	return !strcmp(name, "main") || !strcmp(name, "_start") || strstr(name, "@plt");
}

static void list_traits(const struct cal_naming *naming, const uint8_t *key_sides, struct traits *traits)
{
	const struct cal_tables *tables = naming->profile->tables;
	const uint64_t *keys = naming->module_keys.items;
	CAL_AUTO_ARRAY struct traits all = { 0 };
	cal_each_row(function, function, tables, CAL_FUNCTIONS)
		if (cal_function_is_named(function) && function->size &&
		    !is_in_every_program(cal_string(tables, function->name)))
			cal_array_push(&all, (struct trait){ function->name, keys[function->module] });
	for (uint64_t id = 1; id <= cal_count(tables, CAL_MODULES); id++)
		if (cal_module_at(tables, id)->identity)
			cal_array_push(&all, (struct trait){ cal_module_at(tables, id)->identity, keys[id] });
	cal_array_sort(&all, compare_traits);
	cal_array_each(trait, &all)
		if (__builtin_popcount(key_sides[trait->module_key]) == 1 &&
		    (trait == all.items || compare_traits(trait - 1, trait)))
			cal_array_push(traits, *trait);
}

// A module that only the baseline has was renamed, if it shares most of its traits with one that only the other side
// has.
static void find_renamed_modules(struct cal_naming *naming, const uint8_t *sides)
{
	size_t key_count = naming->names.entries.count + 1;
	CAL_AUTO_FREE uint8_t *key_sides = cal_allocate(key_count, 1);
	for (size_t id = 1; id < naming->module_keys.count; id++)
		key_sides[naming->module_keys.items[id]] |= sides[id];
	CAL_AUTO_ARRAY struct traits traits = { 0 };
	list_traits(naming, key_sides, &traits);

	CAL_AUTO_FREE uint64_t *sizes = cal_allocate(key_count, sizeof(*sizes));
	CAL_SCOPED(cal_map) shared = { 0 };
	for (size_t first = 0, end = 0; first < traits.count; first = end) {
		while (end < traits.count && traits.items[end].string == traits.items[first].string)
			sizes[traits.items[end++].module_key]++;
		if (end - first > MAX_SHARERS)
			continue;
		for (const struct trait *old = traits.items + first; old < traits.items + end; old++) {
			for (const struct trait *new = traits.items + first; new < traits.items + end; new ++) {
				uint64_t pair = cal_pair(old->module_key, new->module_key);
				if (key_sides[old->module_key] >> CAL_BASELINE &&
				    !(key_sides[new->module_key] >> CAL_BASELINE))
					cal_map_set(&shared, pair, cal_map_get(&shared, pair) + 1);
			}
		}
	}
	CAL_AUTO_FREE uint64_t *best = cal_allocate(key_count, sizeof(*best));
	for (size_t i = 0; i < shared.capacity; i++) {
		uint64_t old = shared.slots[i].key >> 32;
		uint64_t new = (uint32_t)shared.slots[i].key;
		uint64_t count = shared.slots[i].value;
		if (count > best[old] && 2 * count >= CAL_MIN(sizes[old], sizes[new])) {
			best[old] = count;
			cal_map_set(&naming->aliases, old, new);
		}
	}
}

// A stripped program has no traits to go by, but the one that was started on each side plays the same part.
static uint64_t only_program(struct cal_naming *naming, enum cal_side side)
{
	const struct cal_tables *tables = naming->profile->tables;
	uint64_t only = 0;
	cal_array_each(sum, &naming->profile->sums) {
		uint64_t executable = cal_process_at(tables, cal_thread_at(tables, sum->thread)->process)->executable;
		if (!(sum->sides >> side & 1) || !executable || executable == only)
			continue;
		if (only)
			return 0;
		only = executable;
	}
	return only ? cal_naming_path_key(naming, cal_string(tables, only)) : 0;
}

static void find_aliases(struct cal_naming *naming, const uint8_t *sides)
{
	find_renamed_modules(naming, sides);
	uint64_t old = only_program(naming, CAL_BASELINE);
	uint64_t new = old ? only_program(naming, CAL_CURRENT) : 0;
	if (new &&old != new)
		cal_map_set(&naming->aliases, old, new);
	key_modules(naming);
}

static struct function_key key_at(struct cal_naming *naming, const struct cal_function *function,
				  enum precision precision)
{
	const struct cal_module *module = cal_module_at(naming->profile->tables, function->module);
	struct function_key key = {
		.module = naming->module_keys.items[function->module],
		.name = cal_function_is_named(function) || !function->size ? function->name : 0,
		.build = cal_function_is_named(function) || !function->size ? 0 : module->identity,
		.file = cal_naming_file_key(naming, function->file),
		.line = precision == BY_LINE ? function->line : 0,
	};
	if (!key.name)
		key.line = function->address;
	if (key.file && precision < BY_PATH) {
		const char *path = cal_strings_text(&naming->names, key.file);
		const char *tail = strrchr(path, '/');
		if (precision == BY_DIRECTORY)
			tail = memrchr(path, '/', (size_t)(tail - path)) ?: tail;
		key.file = cal_strings_intern_text(&naming->names, tail);
	}
	return key;
}

// Gives keys at this precision to the functions that have none, but for those that it would confuse within one module.
static void key_functions(struct cal_naming *naming, struct cal_rows *keys, enum precision precision)
{
	const struct cal_tables *tables = naming->profile->tables;
	CAL_AUTO_ARRAY struct cal_numbers tried = { 0 };
	CAL_SCOPED(cal_map) first_of_module = { 0 };
	CAL_SCOPED(cal_map) ambiguous = { 0 };
	for (uint64_t id = 1; id <= cal_count(tables, CAL_FUNCTIONS); id++) {
		if (naming->function_keys.items[id])
			continue;
		const struct cal_function *function = cal_function_at(tables, id);
		struct function_key row = key_at(naming, function, precision);
		uint64_t key = naming->function_keys.items[id] = cal_rows_intern(keys, &row);
		cal_array_push(&tried, id);

		uint64_t first_id = cal_map_get(&first_of_module, cal_pair(key, function->module));
		const struct cal_function *first = cal_function_at(tables, first_id);
		if (!first_id || !first->line)
			cal_map_set(&first_of_module, cal_pair(key, function->module), id);
		else if (function->line &&
			 (first->line != function->line ||
			  cal_naming_file_key(naming, first->file) != cal_naming_file_key(naming, function->file)))
			cal_map_set(&ambiguous, key, true);
	}
	cal_array_each(id, &tried)
		if (precision < BY_LINE && cal_map_get(&ambiguous, naming->function_keys.items[*id]))
			naming->function_keys.items[*id] = 0;
}

// A build without debug data knows no files. Its function is that of another build, if only one there has the name.
static void join_fileless(struct cal_naming *naming, struct cal_rows *keys)
{
	const struct cal_tables *tables = naming->profile->tables;
	CAL_SCOPED(cal_map) filed = { 0 }; // by module key and name: a function, or UINT64_MAX if there are several
	for (int is_joining = 0; is_joining < 2; is_joining++) {
		for (uint64_t id = 1; id <= cal_count(tables, CAL_FUNCTIONS); id++) {
			uint64_t *key = &naming->function_keys.items[id];
			const struct function_key *row = (const void *)cal_rows_at(keys, *key);
			uint64_t name = cal_pair(row->module, row->name);
			uint64_t other = cal_map_get(&filed, name);
			bool is_single = other && other != UINT64_MAX;
			if (!is_joining && row->file)
				cal_map_set(&filed, name,
					    !other || (is_single && naming->function_keys.items[other] == *key)
						    ? id
						    : UINT64_MAX);
			if (is_joining && !row->file && row->name && is_single &&
			    cal_function_at(tables, other)->module != cal_function_at(tables, id)->module)
				*key = naming->function_keys.items[other];
		}
	}
}

static bool represents_better(const struct cal_naming *naming, const struct cal_function *one,
			      const struct cal_function *other)
{
	const struct cal_tables *tables = naming->profile->tables;
	int order = CAL_COMPARE(naming->module_ranks.items[one->module], naming->module_ranks.items[other->module]);
	order = order ?: CAL_COMPARE(one->line, other->line);
	return (order ?: strcmp(cal_string(tables, other->file), cal_string(tables, one->file))) > 0;
}

static void name_functions(struct cal_naming *naming)
{
	const struct cal_tables *tables = naming->profile->tables;
	CAL_SCOPED(cal_rows) keys;
	cal_rows_init(&keys, CAL_WIDTH(struct function_key));
	cal_array_extend(&naming->function_keys, cal_count(tables, CAL_FUNCTIONS) + 1);
	for (enum precision precision = BY_FILE_NAME; precision <= BY_LINE; precision++)
		key_functions(naming, &keys, precision);
	join_fileless(naming, &keys);

	cal_array_extend(&naming->representatives, keys.count + 1);
	for (uint64_t id = 1; id <= cal_count(tables, CAL_FUNCTIONS); id++) {
		uint64_t *best = &naming->representatives.items[naming->function_keys.items[id]];
		if (!*best || represents_better(naming, cal_function_at(tables, id), cal_function_at(tables, *best)))
			*best = id;
	}
}

void cal_naming_init(struct cal_naming *naming, const struct cal_profile *profile)
{
	struct cal_tables *tables = profile->tables;
	*naming = (struct cal_naming){ .profile = profile };
	uint64_t unknown = cal_string_id(tables, CAL_UNKNOWN_NAME);
	for (uint64_t module = 0; module <= cal_count(tables, CAL_MODULES); module++) {
		uint64_t function = cal_function_id(tables, (struct cal_function){ .module = module, .name = unknown });
		cal_array_push(&naming->unknown_frames,
			       cal_frame_id(tables, (struct cal_frame){ .function = function }));
	}
	CAL_AUTO_FREE uint8_t *sides = find_module_sides(profile);
	rank_modules(naming, sides);
	key_modules(naming);
	if (profile->sides[CAL_BASELINE].ids[CAL_RUNS].count)
		find_aliases(naming, sides);
	name_functions(naming);
}

void cal_naming_release(struct cal_naming *naming)
{
	cal_strings_release(&naming->names);
	cal_map_release(&naming->aliases);
	cal_map_release(&naming->plain_files);
	free(naming->module_keys.items);
	free(naming->module_ranks.items);
	free(naming->function_keys.items);
	free(naming->representatives.items);
	free(naming->unknown_frames.items);
}
