// Loads the contents of sections, and decompresses them.
#include "elf_file.h"

#include <errno.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "cal/cursor.h"
#include "cal/file.h"

enum {
	COMPRESSED_BY_ZSTD = 2
}; // ELFCOMPRESS_ZSTD, which older headers lack

#define MAX_SECTION_SIZE (UINT64_C(16) << 30)

static bool has_gnu_compression(const struct cal_section *section)
{
	return !strncmp(section->name, ".zdebug", strlen(".zdebug"));
}

struct cal_section *cal_elf_section(const struct cal_elf *elf, const char *name)
{
	cal_array_each(section, &elf->sections) {
		bool matches = has_gnu_compression(section) ? !strcmp(section->name + 2, name + 1)
							    : !strcmp(section->name, name);
		if (matches && section->header.sh_type != SHT_NOBITS && section->header.sh_size)
			return section;
	}
	return NULL;
}

// With no descriptor, the memory is fresh. Its size comes from the file, so failing to get it must not be fatal.
static struct cal_error *map(struct cal_section *section, int descriptor, uint64_t file_offset, uint64_t size)
{
	size_t slack = file_offset % (size_t)getpagesize();
	int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE;
	int protection = descriptor < 0 ? PROT_READ | PROT_WRITE : PROT_READ;
	uint8_t *mapping = mmap(NULL, size + slack, protection, flags, descriptor, (off_t)(file_offset - slack));
	if (mapping == MAP_FAILED)
		return cal_fail_errno("cannot map it");
	if (descriptor < 0)
		madvise(mapping, size, MADV_HUGEPAGE);
	section->mapping = mapping;
	section->mapping_size = size + slack;
	section->contents = (struct cal_bytes){ mapping + slack, size };
	return NULL;
}

static struct cal_error *copy(const struct cal_elf *elf, struct cal_section *section)
{
	CAL_TRY(map(section, -1, 0, section->header.sh_size));
	if (!cal_read_at(elf->descriptor, section->mapping, section->header.sh_size, section->header.sh_offset))
		return cal_fail_errno("cannot read it");
	return NULL;
}

static bool inflate_zlib(struct cal_bytes compressed, void *out, size_t size)
{
	struct libdeflate_decompressor *decompressor = cal_allocated(libdeflate_alloc_decompressor());
	enum libdeflate_result result =
		libdeflate_zlib_decompress(decompressor, compressed.data, compressed.size, out, size, NULL);
	libdeflate_free_decompressor(decompressor);
	return result == LIBDEFLATE_SUCCESS;
}

static struct cal_error *decompress(const struct cal_elf *elf, struct cal_section *section, struct cal_bytes stored)
{
	struct cal_cursor cursor = cal_cursor_over(stored);
	uint32_t method = ELFCOMPRESS_ZLIB;
	uint64_t size = 0;
	if (has_gnu_compression(section)) {
		cal_cursor_bytes(&cursor, strlen("ZLIB"));
		size = __builtin_bswap64(cal_cursor_u64(&cursor));
	} else {
		size_t word = cal_elf_address_bits(elf) / 8;
		method = (uint32_t)cal_cursor_number(&cursor, word);
		size = cal_cursor_number(&cursor, word);
		cal_cursor_bytes(&cursor, word); // the alignment
	}
	if (!size || size > MAX_SECTION_SIZE)
		return cal_fail("its size, %lu bytes, is not credible", size);
	CAL_TRY(map(section, -1, 0, size));

	struct cal_bytes compressed = cal_cursor_bytes(&cursor, cal_cursor_left(&cursor));
	bool is_done = method == COMPRESSED_BY_ZSTD
			       ? ZSTD_decompress(section->mapping, size, compressed.data, compressed.size) == size
			       : method == ELFCOMPRESS_ZLIB && inflate_zlib(compressed, section->mapping, size);
	return is_done ? NULL : cal_fail("cannot decompress it");
}

static struct cal_error *load(const struct cal_elf *elf, struct cal_section *section, enum cal_loading loading)
{
	const GElf_Shdr *header = &section->header;
	uint64_t file_size = (uint64_t)elf->status.st_size;
	if (header->sh_offset > file_size || header->sh_size > file_size - header->sh_offset)
		return cal_fail("it runs past the end of the file");
	CAL_TRY(loading == CAL_LOAD_COPIED ? copy(elf, section)
					   : map(section, elf->descriptor, header->sh_offset, header->sh_size));
	if (!(header->sh_flags & SHF_COMPRESSED) && !has_gnu_compression(section))
		return NULL;
	struct cal_section stored = *section;
	section->mapping = NULL;
	struct cal_error *error = decompress(elf, section, stored.contents);
	cal_section_unload(&stored);
	return error;
}

struct cal_error *cal_section_load(const struct cal_elf *elf, struct cal_section *section, enum cal_loading loading)
{
	struct cal_error *error = section->mapping ? NULL : load(elf, section, loading);
	if (error)
		cal_section_unload(section);
	return cal_error_wrap(error, "section %s", section->name);
}

void cal_section_unload(struct cal_section *section)
{
	if (section->mapping)
		munmap(CAL_TAKE(section->mapping), section->mapping_size);
	section->contents = (struct cal_bytes){ 0 };
}

struct cal_bytes cal_elf_copy_section(const struct cal_elf *elf, const char *name)
{
	struct cal_section *section = cal_elf_section(elf, name);
	if (!section)
		return (struct cal_bytes){ 0 };
	cal_error_free(cal_section_load(elf, section, CAL_LOAD_COPIED));
	return section->contents;
}
