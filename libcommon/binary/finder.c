#include "finder.h"

#include <libdeflate.h>
#include <libgen.h>

#include "cal/cursor.h"
#include "cal/file.h"
#include "cal/store.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

// Paths to try, in order.
struct paths {
	CAL_ARRAY_FIELDS(char *);
};

static void paths_release(struct paths *paths)
{
	cal_array_each(path, paths)
		free(*path);
	free(paths->items);
}

// Adds `name` under each directory of a list separated by colons.
static void add_under(struct paths *paths, const char *directories, const char *name)
{
	for (const char *at = directories ?: ""; *at; at += *at == ':') {
		size_t length = strcspn(at, ":");
		if (length)
			cal_array_push(paths, cal_format("%.*s/%s", (int)length, at, name));
		at += length;
	}
}

static void add_by_build_id(struct paths *paths, const char *search_path, const struct cal_identity *identity)
{
	CAL_AUTO_FREE char *name = cal_format(".build-id/%.2s/%s.debug", identity->text, identity->text + 2);
	add_under(paths, search_path, name);
	add_under(paths, SYSTEM_DEBUG_DIRECTORY, name);
}

static struct cal_elf *try_open(const char *path)
{
	struct cal_elf *elf = NULL;
	cal_error_free(cal_elf_open(path, &elf));
	return elf;
}

static bool is_build(struct cal_elf *elf, const struct cal_identity *identity)
{
	return elf && !strcmp(cal_elf_identity(elf).text, identity->text);
}

// The copy in the store comes first: unlike the original, it cannot be stripped, cut or overwritten while in use.
struct cal_error *cal_find_binary(const struct cal_binary *binary, const char *search_path, struct cal_elf **out)
{
	CAL_SCOPED(paths) paths = { 0 };
	char *copy = cal_store_binary_path(&binary->identity, binary->size);
	if (copy)
		cal_array_push(&paths, copy);
	size_t original = paths.count;
	cal_array_push(&paths, cal_format("%s", binary->path));
	add_under(&paths, search_path, binary->path);
	add_under(&paths, search_path, cal_base_name(binary->path));

	CAL_AUTO(cal_error) reason = NULL;
	for (size_t i = 0; i < paths.count; i++) {
		CAL_AUTO(cal_elf) elf = NULL;
		CAL_AUTO(cal_error) error = cal_elf_open(paths.items[i], &elf);
		if (is_build(elf, &binary->identity)) {
			*out = CAL_TAKE(elf);
			return NULL;
		}
		if (i == original)
			reason = CAL_TAKE(error) ?: cal_fail("it has been replaced by another build");
	}
	return CAL_TAKE(reason);
}

static void add_to_checksum(void *checksum, const void *data, size_t size)
{
	*(uint32_t *)checksum = libdeflate_crc32(*(uint32_t *)checksum, data, size);
}

// A file with no build id is known by the checksum in the link to it.
static bool is_debug_file(const struct cal_elf *debug, const struct cal_identity *identity, const uint32_t *checksum)
{
	if (!debug || (!cal_elf_section(debug, ".debug_info") && !cal_elf_section(debug, ".symtab")))
		return false;
	struct cal_identity build_id = cal_elf_build_id(debug);
	uint32_t found = 0;
	if (build_id.text[0] || !checksum)
		return !strcmp(build_id.text, identity->text);
	return cal_elf_scan(debug, add_to_checksum, &found) && found == *checksum;
}

static char *directory_of(const char *path)
{
	CAL_AUTO_FREE char *real = realpath(path, NULL) ?: cal_format("%s", path);
	return cal_format("%s", dirname(real));
}

struct cal_elf *cal_find_debug_file(const struct cal_binary *binary, const struct cal_elf *elf, const char *search_path,
				    char **path)
{
	CAL_SCOPED(paths) paths = { 0 };
	add_by_build_id(&paths, search_path, &binary->identity);

	struct cal_cursor link =
		cal_cursor_over(elf ? cal_elf_copy_section(elf, ".gnu_debuglink") : (struct cal_bytes){ 0 });
	const char *name = cal_cursor_text(&link);
	cal_cursor_bytes(&link, -(strlen(name) + 1) & 3);
	uint32_t checksum = cal_cursor_u32(&link);
	if (!link.failed) {
		CAL_AUTO_FREE char *directory = directory_of(binary->path);
		add_under(&paths, search_path, name);
		cal_array_push(&paths, cal_format("%s/%s", directory, name));
		cal_array_push(&paths, cal_format("%s/.debug/%s", directory, name));
		cal_array_push(&paths, cal_format(SYSTEM_DEBUG_DIRECTORY "%s/%s", directory, name));
	}
	add_under(&paths, search_path, cal_base_name(binary->path)); // the same build, before it was stripped

	cal_array_each(candidate, &paths) {
		CAL_AUTO(cal_elf) debug = try_open(*candidate);
		if (is_debug_file(debug, &binary->identity, link.failed ? NULL : &checksum)) {
			*path = CAL_TAKE(*candidate);
			return CAL_TAKE(debug);
		}
	}
	return NULL;
}

struct cal_elf *cal_find_shared_debug_file(const struct cal_elf *debug, const char *debug_path, const char *search_path)
{
	struct cal_cursor link = cal_cursor_over(cal_elf_copy_section(debug, ".gnu_debugaltlink"));
	const char *name = cal_cursor_text(&link);
	struct cal_identity identity = cal_identity_of_build_id(cal_cursor_bytes(&link, cal_cursor_left(&link)));
	if (!identity.text[0])
		return NULL;

	CAL_SCOPED(paths) paths = { 0 };
	CAL_AUTO_FREE char *directory = directory_of(debug_path);
	cal_array_push(&paths, name[0] == '/' ? cal_format("%s", name) : cal_format("%s/%s", directory, name));
	add_by_build_id(&paths, search_path, &identity);
	add_under(&paths, search_path, cal_base_name(name));
	cal_array_each(path, &paths) {
		CAL_AUTO(cal_elf) shared = try_open(*path);
		if (is_build(shared, &identity))
			return CAL_TAKE(shared);
	}
	return NULL;
}
