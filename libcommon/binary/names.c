// Turns symbols into the names that programmers wrote.
#include "symbols.h"

#include <libiberty/demangle.h>

#include "cal/resolver.h"

size_t cal_symbol_stem_length(const char *symbol)
{
	static const char *const suffixes[] = { "cold", "part",	  "isra",	 "constprop", "lto_priv",
						"llvm", "__uniq", "specialized", "__part",    "localalias" };
	for (const char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.')) {
		size_t length = strcspn(dot + 1, ".");
		for (size_t i = 0; dot != symbol && i < CAL_COUNT(suffixes); i++)
			if (strlen(suffixes[i]) == length && !memcmp(dot + 1, suffixes[i], length))
				return (size_t)(dot - symbol);
	}
	return strlen(symbol);
}

char *cal_function_name(const char *linkage_name)
{
	const char *stub = strstr(linkage_name, "@plt") ?: "";
	size_t length = *stub ? (size_t)(stub - linkage_name) : cal_symbol_stem_length(linkage_name);
	CAL_AUTO_FREE char *stem = cal_allocated(strndup(linkage_name, length));
	CAL_AUTO_FREE char *demangled =
		stem[0] == '_' ? cplus_demangle(stem, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI) : NULL;
	if (*stub)
		return cal_format("%s%s", demangled ?: stem, stub);
	return demangled ? CAL_TAKE(demangled) : CAL_TAKE(stem);
}
