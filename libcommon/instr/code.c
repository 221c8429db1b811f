#include "code.h"

#include <unistd.h>

#include "cal/file.h"

// A known mapping's name is the bias of its places, which is a number of pages, and these.
enum {
	IS_KNOWN = 1,
	IS_COUNTED = 2,
	IS_WRITABLE = 4,
	NAME_FLAGS = 7
};

enum {
	MAX_MAPS_SIZE = 256 << 20,
	PAGE_BYTES = 4096
};

// With enough of the next for any run that starts in it.
struct page {
	size_t size;
	uint8_t bytes[PAGE_BYTES + CAL_MAX_RUN_SIZE];
};

static void forget_pages(struct cal_image *image)
{
	cal_map_release(&image->pages);
	cal_arena_release(&image->page_arena);
}

// What /proc says of a range that another thread is changing may be about to be wrong.
static void doubt_changing(struct cal_image *image, struct cal_range mapping, uint64_t address, uint64_t name)
{
	cal_array_each(guest, &image->guests) {
		struct cal_range both = { CAL_MAX((*guest)->changing.start, mapping.start),
					  CAL_MIN((*guest)->changing.end, mapping.end) };
		if (both.start < both.end)
			cal_space_place(&image->code, both.start, both.end - both.start,
					address >= both.start && address < both.end ? name | IS_WRITABLE : 0);
	}
}

// Shared memory can be written through another mapping.
static void add_mapping(struct cal_guest *guest, const struct cal_maps_line *line, uint64_t address)
{
	struct cal_image *image = guest->image;
	bool is_counted = false;
	uint64_t name = cal_code_files_add(image->files, guest->pid, line, &is_counted) | IS_KNOWN;
	name |= (is_counted ? IS_COUNTED : 0) | (strpbrk(line->permissions, "ws") ? IS_WRITABLE : 0);
	struct cal_range range = { line->start, line->end };
	cal_cache_watch(&image->cache, range);
	if (cal_space_find(&image->code, line->start - 1))
		forget_pages(image); // a copy may reach into it from before it was watched
	cal_space_place(&image->code, line->start, line->end - line->start, name);
	doubt_changing(image, range, address, name);
}

static void learn(struct cal_guest *guest, uint64_t address)
{
	CAL_AUTO_ARRAY struct cal_buffer maps = { 0 };
	if (lseek(guest->image->maps_file, 0, SEEK_SET) ||
	    !cal_read_rest(guest->image->maps_file, MAX_MAPS_SIZE, &maps) || !maps.count)
		guest->refusal.reason = "its mappings cannot be read";
	struct cal_maps_line line;
	for (char *rest = cal_buffer_text(&maps); cal_maps_next(&rest, &line) && line.start <= address;) {
		if (address >= line.end || !strchr(line.permissions, 'x'))
			continue;
		if (address > CAL_ADDRESS_MASK)
			guest->refusal.reason = "it ran code above 128 TB, such as the vsyscall page";
		else
			add_mapping(guest, &line, address);
	}
}

bool cal_code_find(struct cal_guest *guest, uint64_t address, struct cal_source_code *out)
{
	if (!cal_space_find(&guest->image->code, address))
		learn(guest, address);
	const struct cal_mapping *mapping = cal_space_find(&guest->image->code, address);
	if (mapping)
		*out = (struct cal_source_code){ .address = address,
						 .place = address + (mapping->name & ~(uint64_t)NAME_FLAGS),
						 .mapping = { mapping->start, mapping->end },
						 .is_counted = mapping->name & IS_COUNTED,
						 .is_writable = mapping->name & IS_WRITABLE };
	return mapping;
}

static struct cal_bytes read_fixed(struct cal_image *image, uint64_t address, size_t size)
{
	uint64_t start = address / PAGE_BYTES * PAGE_BYTES;
	struct page *page = cal_map_get_pointer(&image->pages, start);
	if (!page) {
		page = cal_arena_allocate(&image->page_arena, sizeof(*page));
		page->size = cal_image_read(image, start, page->bytes, sizeof(page->bytes));
		cal_map_set(&image->pages, start, (uintptr_t)page);
	}
	size_t left = page->size - CAL_MIN(page->size, address - start);
	return (struct cal_bytes){ page->bytes + (address - start), CAL_MIN(size, left) };
}

static struct cal_head *translate(struct cal_guest *guest, struct cal_source_code source, size_t size,
				  struct cal_entrance *entrance)
{
	uint8_t bytes[CAL_MAX_RUN_SIZE];
	if (source.is_writable || source.address + size > source.mapping.end)
		source.bytes = (struct cal_bytes){ bytes, cal_image_read(guest->image, source.address, bytes, size) };
	else
		source.bytes = read_fixed(guest->image, source.address, size);
	if (!source.bytes.size)
		guest->refusal.reason = "some of its code cannot be read";
	return source.bytes.size ? cal_translate(&guest->image->cache, &source, entrance) : NULL;
}

struct cal_head *cal_code_enter(struct cal_guest *guest, uint64_t address, struct cal_entrance entrance)
{
	struct cal_cache *cache = &guest->image->cache;
	if (!cal_cache_has_room(cache)) {
		guest->refusal.reason = "it ran more code than the translator has room for";
		return NULL;
	}
	struct cal_head *head = address <= CAL_ADDRESS_MASK ? cal_cache_head(cache, address) : NULL;
	if (head) {
		cal_add_entrance(cache, head, &entrance);
		return head;
	}
	struct cal_source_code source;
	struct cal_source_code next;
	if (!cal_code_find(guest, address, &source))
		return NULL;
	head = translate(guest, source, CAL_MIN(CAL_MAX_RUN_SIZE, source.mapping.end - address), &entrance);
	if (head || !cal_code_find(guest, source.mapping.end, &next))
		return head;
	source.is_writable |= next.is_writable; // the instruction lies in both
	return translate(guest, source, ZYDIS_MAX_INSTRUCTION_LENGTH, &entrance);
}

void cal_code_forget(struct cal_guest *guest, struct cal_range range)
{
	struct cal_image *image = guest->image;
	cal_array_each(mapping, &image->code) {
		struct cal_range both = { CAL_MAX(mapping->start, range.start), CAL_MIN(mapping->end, range.end) };
		if (both.start < both.end)
			cal_cache_drop_range(&image->cache, both);
	}
	cal_space_place(&image->code, range.start, range.end - range.start, 0);
	forget_pages(image);
	guest->changing = range;
}
