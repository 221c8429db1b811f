// Turns symbols into the names that programmers wrote.
#include "symbols.h"

#include <ctype.h>
#include <libiberty/demangle.h>

#include "cal/resolver.h"

// The demangler's stack grows with a name's length, and its own limit turns real C++ names away.
enum {
	LONGEST_MANGLED_NAME = 16384
};

// Rust's and Go's names have dots of their own, but not these words with these numbers.
static bool is_suffix(const char *text)
{
	static const char *const numbered[] = { "part.", "isra.",   "constprop.",   "lto_priv.",
						"llvm.", "__uniq.", "specialized.", "__part." };
	static const char *const plain[] = { "cold", "localalias" };
	for (size_t i = 0; i < CAL_COUNT(numbered); i++)
		if (!strncmp(text, numbered[i], strlen(numbered[i])) &&
		    isdigit((unsigned char)text[strlen(numbered[i])]))
			return true;
	for (size_t i = 0; i < CAL_COUNT(plain); i++) {
		size_t length = strlen(plain[i]);
		if (!strncmp(text, plain[i], length) &&
		    (!text[length] || (text[length] == '.' && text[length + 1] != '.')))
			return true;
	}
	return false;
}

size_t cal_symbol_stem_length(const char *symbol)
{
	for (const char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.'))
		if (dot != symbol && dot[-1] != '.' && is_suffix(dot + 1))
			return (size_t)(dot - symbol);
	return strlen(symbol);
}

char *cal_function_name(const char *linkage_name)
{
	const char *stub = strstr(linkage_name, "@plt") ?: strstr(linkage_name, "@resolver") ?: "";
	size_t length = *stub ? (size_t)(stub - linkage_name) : cal_symbol_stem_length(linkage_name);
	CAL_AUTO_FREE char *stem = cal_allocated(strndup(linkage_name, length));
	CAL_AUTO_FREE char *demangled =
		stem[0] == '_' && length <= LONGEST_MANGLED_NAME
			? cplus_demangle(stem, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI |
						       (stem[1] == 'Z' ? DMGL_NO_RECURSE_LIMIT : 0))
			: NULL;
	if (*stub)
		return cal_format("%s%s", demangled ?: stem, stub);
	return demangled ? CAL_TAKE(demangled) : CAL_TAKE(stem);
}
