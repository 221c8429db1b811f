// Reads source text, but only the text that a module was built from.
#include "cal/profile.h"

#include "cal/file.h"

enum {
	MAX_SOURCE_SIZE = 64 << 20
};

// The checksum was taken while the file was no newer than the module. Without one, that is the test here too, except
// that a file in another place is a copy, whose time says nothing.
enum cal_source_state cal_source_read(const struct cal_tables *tables, uint64_t module, uint64_t file, const char *path,
				      struct cal_buffer *text)
{
	bool is_mapped = strcmp(path, cal_string(tables, file)) != 0;
	struct stat status;
	// A relative name counts from where the compiler ran, which is not known.
	if ((path[0] != '/' && !is_mapped) || stat(path, &status) || !status.st_size ||
	    status.st_size > MAX_SOURCE_SIZE || !cal_read_file(path, MAX_SOURCE_SIZE, text))
		return CAL_SOURCE_MISSING;

	cal_each_row(source, source, tables, CAL_SOURCES)
		if (source->module == module && source->file == file)
			return source->hash == cal_hash(text->items, text->count) ? CAL_SOURCE_MATCHES
										  : CAL_SOURCE_CHANGED;
	if (is_mapped)
		return CAL_SOURCE_UNVERIFIED;
	bool is_older = cal_timespec_ns(status.st_mtim) <= cal_module_at(tables, module)->modified_unix_ns;
	return is_older ? CAL_SOURCE_MATCHES : CAL_SOURCE_CHANGED;
}
