// Gives the functions, lines and inline chains at the addresses of one module, and only from the build that ran.
// Parsing happens in worker processes, so the caller must have no other threads.
#pragma once

#include "cal/console.h"
#include "cal/elf.h"

// What the recorder saw of a module.
struct cal_binary {
	bool is_kernel;
	const char *path;
	struct cal_identity identity;
	uint64_t size;
	uint64_t modified_unix_ns;
};

// Every text is borrowed, and "" if it is not known.
struct cal_place {
	const char *linkage_name; // for the outermost function, its symbol
	const char *name;	  // in the source, where there is no linkage name
	const char *function_file;
	uint32_t function_line;
	const char *file;
	uint32_t line;
	uint32_t discriminator;
};

struct cal_resolution {
	// The bounds of the code that holds the address: a function, or a part split off one. The size may be 0.
	uint64_t elf_vaddr;
	uint64_t size;
	// The function that holds the code, then each one inlined into the one before. There is at least one.
	const struct cal_place *places;
	size_t place_count;
};

struct cal_query {
	uint64_t address;
	uint64_t tag; // the caller's
};

struct cal_queries {
	CAL_ARRAY_FIELDS(struct cal_query);
};

typedef void cal_resolution_handler(void *context, struct cal_query query, const struct cal_resolution *resolution);

struct cal_resolver;

// `search_path` is directories separated by colons, or NULL. The binary's path must outlast the resolver.
// The error says why the module gets no names.
CAL_CHECKED struct cal_error *cal_resolver_open(const struct cal_binary *binary, const char *search_path,
						struct cal_console *console, struct cal_resolver **out);
void cal_resolver_free(struct cal_resolver *resolver);
CAL_DEFINE_AUTO(cal_resolver)

// Answers every query, in any order, unless there is an error: then it answers none.
CAL_CHECKED struct cal_error *cal_resolver_resolve(struct cal_resolver *resolver, const struct cal_queries *queries,
						   cal_resolution_handler *handler, void *context);

// A function, or a part that the compiler has split off one.
struct cal_function_bounds {
	uint64_t elf_vaddr;
	uint64_t size;
	const char *symbol; // "" if it has none; it lasts as long as the resolver
	bool is_stub;	    // in a procedure linkage table
};

struct cal_function_list {
	CAL_ARRAY_FIELDS(struct cal_function_bounds);
};

// Appends them all, in order of address. It starts no worker.
void cal_resolver_list_functions(struct cal_resolver *resolver, struct cal_function_list *functions);
// Appends the addresses at which the code of a source line starts.
void cal_resolver_list_lines(struct cal_resolver *resolver, struct cal_numbers *addresses);

// The length of a symbol without the suffixes that compilers add to copies and parts of functions.
size_t cal_symbol_stem_length(const char *symbol);

// Whether one of its files has been overwritten since it was opened. A new resolver may find another copy.
bool cal_resolver_is_stale(const struct cal_resolver *resolver);

// Whether the module has debug data, and whether it has more symbols than those it exports.
bool cal_resolver_has_lines(const struct cal_resolver *resolver);
bool cal_resolver_is_stripped(const struct cal_resolver *resolver);

// Why some of the debug data could not be read, or NULL.
const char *cal_resolver_trouble(const struct cal_resolver *resolver);

// The file that holds the module's code, or NULL.
const struct cal_elf *cal_resolver_elf(const struct cal_resolver *resolver);

// The name that a programmer knows: demangled, without a compiler's suffix such as .isra.0. The caller frees it.
char *cal_function_name(const char *linkage_name);

#define CAL_KERNEL_PATH "[kernel]"

struct cal_identity cal_kernel_identity(void);

// The address of the running kernel's text, or 0 if it is hidden from this user.
uint64_t cal_kernel_text_address(void);

// Appends the first instruction of `code` in AT&T syntax, and returns its size; 0 if it is not a valid one.
size_t cal_disassemble(struct cal_bytes code, uint64_t address, unsigned address_bits, struct cal_buffer *text);
