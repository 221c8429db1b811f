// Tells builds apart.
#include "elf_file.h"

#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cal/cursor.h"
#include "cal/file.h"

enum {
	MAX_BUILD_ID_SIZE = 64,
	MAX_NOTES_SIZE = 1 << 20,
	SCAN_SIZE = 256 * 1024
};

struct cal_identity cal_identity_of_build_id(struct cal_bytes build_id)
{
	struct cal_identity identity = { 0 };
	for (size_t i = 0; i < CAL_MIN(build_id.size, MAX_BUILD_ID_SIZE); i++)
		snprintf(identity.text + 2 * i, 3, "%02x", build_id.data[i]);
	return identity;
}

bool cal_identity_parse(const char *text, struct cal_identity *out)
{
	size_t length = strspn(text, "0123456789abcdefxh");
	if (length < 2 || text[length] || length >= sizeof(out->text))
		return false;
	memcpy(out->text, text, length + 1);
	return true;
}

struct cal_identity cal_identity_of_notes(struct cal_bytes notes)
{
	for (struct cal_cursor cursor = cal_cursor_over(notes); cal_cursor_left(&cursor);) {
		uint64_t name_size = cal_cursor_u32(&cursor);
		uint64_t size = cal_cursor_u32(&cursor);
		uint32_t type = cal_cursor_u32(&cursor);
		struct cal_bytes name = cal_cursor_bytes(&cursor, (name_size + 3) & ~3U);
		struct cal_bytes description = cal_cursor_bytes(&cursor, size);
		if (type == NT_GNU_BUILD_ID && name.size == 4 && !memcmp(name.data, ELF_NOTE_GNU, 4))
			return cal_identity_of_build_id(description);
		cal_cursor_bytes(&cursor, -size & 3);
	}
	return (struct cal_identity){ 0 };
}

static struct cal_identity read_build_id(const struct cal_elf *elf, uint64_t file_offset, uint64_t size)
{
	size = CAL_MIN(size, MAX_NOTES_SIZE);
	CAL_AUTO_FREE uint8_t *notes = cal_allocate(size, 1);
	bool is_read = cal_read_at(elf->descriptor, notes, size, file_offset);
	return cal_identity_of_notes((struct cal_bytes){ notes, is_read ? size : 0 });
}

// A debug file's segments may point at nothing, and a program may lack sections: look in both.
struct cal_identity cal_elf_build_id(const struct cal_elf *elf)
{
	struct cal_identity identity = { 0 };
	cal_array_each(section, &elf->sections)
		if (!identity.text[0] && section->header.sh_type == SHT_NOTE)
			identity = read_build_id(elf, section->header.sh_offset, section->header.sh_size);
	cal_array_each(segment, &elf->segments)
		if (!identity.text[0] && segment->p_type == PT_NOTE)
			identity = read_build_id(elf, segment->p_offset, segment->p_filesz);
	return identity;
}

bool cal_elf_scan(const struct cal_elf *elf, void (*consume)(void *, const void *, size_t), void *context)
{
	CAL_AUTO_FREE uint8_t *piece = cal_reallocate(NULL, SCAN_SIZE, 1);
	for (uint64_t offset = 0; offset < (uint64_t)elf->status.st_size; offset += SCAN_SIZE) {
		size_t size = CAL_MIN((uint64_t)elf->status.st_size - offset, SCAN_SIZE);
		if (!cal_read_at(elf->descriptor, piece, size, offset))
			return false;
		consume(context, piece, size);
	}
	return true;
}

static void add_to_hash(void *state, const void *data, size_t size)
{
	XXH3_128bits_update(state, data, size);
}

struct cal_identity cal_elf_identity(struct cal_elf *elf)
{
	struct cal_identity identity = cal_elf_build_id(elf);
	XXH3_state_t state = { 0 };
	XXH3_128bits_reset(&state);
	if (!identity.text[0] && cal_elf_scan(elf, add_to_hash, &state)) {
		XXH128_hash_t hash = XXH3_128bits_digest(&state);
		snprintf(identity.text, sizeof(identity.text), "xxh%016lx%016lx", hash.high64, hash.low64);
	}
	return identity;
}
