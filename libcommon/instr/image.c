#include "image.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cal/file.h"
#include "inject.h"
#include "system_calls.h"

#define MEGABYTE (UINT64_C(1) << 20)
#define SLOTS_DISTANCE (UINT64_C(1) << 40) // from the libraries, which must stay near their zone

enum {
	LOBBY_SIZE = 4096,
	// Under a limit on its address space, the program keeps nine tenths.
	LIMIT_PER_ZONE = 32,
	LIMIT_PER_SLOT = 1024,
	LIMITED_SLOTS = 32,
	LIMIT_PER_FILE = 8 // a limit on the size of files counts for this many times as much
};

static uint64_t whole_megabytes(uint64_t size)
{
	return CAL_MAX(size / MEGABYTE, 1) * MEGABYTE;
}

// Go's stacks have no room below the red zone.
static struct cal_layout plan_layout(pid_t pid)
{
	struct cal_layout layout = { .zone_size = 512 * MEGABYTE, .slot_size = 64 * MEGABYTE, .slot_count = 4096 };
	struct rlimit addresses = { RLIM_INFINITY, RLIM_INFINITY };
	struct rlimit file = addresses;
	prlimit(pid, RLIMIT_AS, NULL, &addresses);
	getrlimit(RLIMIT_FSIZE, &file);
	uint64_t limit =
		CAL_MIN(addresses.rlim_cur, CAL_MIN(file.rlim_cur, RLIM_INFINITY / LIMIT_PER_FILE) * LIMIT_PER_FILE);
	layout.zone_size = CAL_MIN(layout.zone_size, whole_megabytes(limit / LIMIT_PER_ZONE));
	layout.slot_size = CAL_MIN(layout.slot_size, whole_megabytes(limit / LIMIT_PER_SLOT));
	layout.slot_count = CAL_MIN(layout.slot_count, CAL_MAX(limit / LIMITED_SLOTS / layout.slot_size, 3));
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/exe", pid);
	CAL_AUTO(cal_elf) elf = NULL;
	cal_error_free(cal_elf_open(path, &elf));
	layout.has_small_stacks = !elf || cal_elf_has_section(elf, ".go.buildinfo");
	return layout;
}

struct setup {
	struct cal_injection injection;
	int64_t their_file;
};

// Returns the address, or 0. A core dump would fill every hole.
static uint64_t map_part(struct setup *setup, uint64_t address, uint64_t size, int protection, int flags,
			 uint64_t offset)
{
	int64_t result = cal_inject(&setup->injection, SYS_mmap,
				    (uint64_t[6]){ address, size, (uint64_t)protection, MAP_SHARED | (uint64_t)flags,
						   (uint64_t)setup->their_file, offset });
	if (result < 0)
		return 0;
	cal_inject(&setup->injection, SYS_madvise, (uint64_t[6]){ (uint64_t)result, size, MADV_DONTDUMP });
	return (uint64_t)result;
}

static uint64_t map_zone(struct setup *setup, const struct cal_layout *layout, size_t zone, uint64_t address, int flags)
{
	return map_part(setup, address, layout->zone_size, PROT_READ | PROT_EXEC, flags, cal_zone_offset(layout, zone));
}

// The first zone goes where the libraries will, and the second below a program that is far from them and from address
// 0. A forked process has its parent's parts, and gets its own in their place.
static bool map_parts(struct setup *setup, struct cal_layout *layout, bool is_forked)
{
	uint64_t *zones = layout->zone_addresses;
	int replaces = is_forked ? MAP_FIXED : 0;
	int exactly = is_forked ? MAP_FIXED : MAP_FIXED_NOREPLACE;
	zones[0] = map_zone(setup, layout, 0, zones[0], replaces);
	if (!is_forked) {
		uint64_t program = cal_proc_auxiliary(setup->injection.tid, AT_PHDR);
		if (program > INT32_MAX && !cal_is_near(zones[0], program))
			zones[1] = whole_megabytes(program) - MEGABYTE - layout->zone_size;
		layout->slots_address = zones[0] - SLOTS_DISTANCE;
	}
	zones[1] = zones[1] ? map_zone(setup, layout, 1, zones[1], exactly) : 0;
	layout->slots_address = map_part(setup, layout->slots_address, layout->slot_count * layout->slot_size,
					 PROT_READ | PROT_WRITE, replaces, cal_slot_offset(layout, 0));
	return zones[0] && layout->slots_address &&
	       map_part(setup, CAL_TABLES_ADDRESS, CAL_TABLES_SIZE, PROT_READ, exactly, 0);
}

static size_t view_size(const struct cal_image *image)
{
	return cal_slot_offset(&image->layout, 0) + LOBBY_SIZE;
}

static bool open_view(struct cal_image *image, pid_t pid, int64_t their_file)
{
	CAL_AUTO_FREE char *path = cal_format("/proc/%d/fd/%ld", pid, their_file);
	image->shared_file = open(path, O_RDWR | O_CLOEXEC);
	if (ftruncate(image->shared_file, (off_t)cal_slot_offset(&image->layout, image->layout.slot_count)))
		return false;
	uint8_t *view = mmap(NULL, view_size(image), PROT_READ | PROT_WRITE, MAP_SHARED, image->shared_file, 0);
	image->view = view == MAP_FAILED ? NULL : view;
	return image->view;
}

static const char *share_memory(struct cal_image *image, pid_t pid, bool is_forked)
{
	struct setup setup = { 0 };
	if (!cal_injection_begin(&setup.injection, pid, image->memory_file, !is_forked))
		return setup.injection.has_ended ? "" : "its memory cannot be written";
	setup.their_file =
		cal_inject(&setup.injection, SYS_memfd_create, (uint64_t[6]){ setup.injection.name_address });
	bool is_shared = setup.their_file >= 0 && open_view(image, pid, setup.their_file) &&
			 map_parts(&setup, &image->layout, is_forked);
	if (setup.their_file >= 0)
		cal_inject(&setup.injection, SYS_close, (uint64_t[6]){ (uint64_t)setup.their_file });
	cal_injection_end(&setup.injection);
	return is_shared ? NULL
	       : setup.injection.has_ended
		       ? ""
		       : "a limit on its descriptors, file size or address space left no room for the translation";
}

struct cal_image *cal_image_new(pid_t pid, const struct cal_image *parent, struct cal_code_files *files,
				const char **reason)
{
	CAL_AUTO_FREE char *memory_path = cal_format("/proc/%d/mem", pid);
	struct cal_image *image = CAL_NEW(struct cal_image);
	pthread_mutex_init(&image->lock, NULL);
	image->files = files;
	image->layout = parent ? parent->layout : plan_layout(pid);
	image->shared_file = -1;
	image->memory_file = open(memory_path, O_RDWR | O_CLOEXEC);
	image->maps_file = cal_proc_open(pid, "maps");
	*reason = image->memory_file < 0 || image->maps_file < 0 ? "its memory cannot be read"
								 : share_memory(image, pid, parent);
	if (*reason) {
		cal_image_free(image);
		return NULL;
	}
	image->lobby = (void *)(image->view + cal_slot_offset(&image->layout, 0));
	cal_cache_init(&image->cache, &image->layout, image->view, files->host->has_regions);
	cal_set_call_filters(image->cache.tables->call_filters);
	return image;
}

// A process that has returned to native code still has the file mapped.
void cal_image_free(struct cal_image *image)
{
	cal_array_each(slot, &image->free_slots)
		munmap(slot->counters, image->layout.slot_size);
	if (image->view)
		munmap(image->view, view_size(image));
	(void)!ftruncate(image->shared_file, 0);
	cal_descriptor_close(&image->shared_file);
	cal_descriptor_close(&image->memory_file);
	cal_descriptor_close(&image->maps_file);
	cal_cache_release(&image->cache);
	cal_space_release(&image->code);
	cal_map_release(&image->pages);
	cal_arena_release(&image->page_arena);
	free(image->guests.items);
	free(image->free_slots.items);
	free(image);
}

void cal_image_unmap(const struct cal_image *image, pid_t tid)
{
	struct cal_range parts[CAL_PART_COUNT];
	struct cal_injection injection;
	cal_layout_parts(&image->layout, parts);
	if (!cal_injection_begin(&injection, tid, -1, false))
		return;
	injection.code_address = image->cache.zones->routines->system_call;
	for (size_t i = CAL_PART_COUNT; i--;) // that zone goes last
		cal_inject(&injection, SYS_munmap, (uint64_t[6]){ parts[i].start, parts[i].end - parts[i].start });
	cal_injection_end(&injection);
	if ((int64_t)injection.registers.orig_rax >= 0) // its own call is restarted only if something is pending
		ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
}

bool cal_image_overlaps(const struct cal_image *image, struct cal_range range)
{
	struct cal_range parts[CAL_PART_COUNT];
	cal_layout_parts(&image->layout, parts);
	bool overlaps = false;
	for (size_t i = 0; i < CAL_PART_COUNT; i++)
		overlaps |= cal_overlap(parts[i], range);
	return overlaps;
}

struct cal_slot cal_image_take_slot(struct cal_image *image)
{
	struct cal_slot slot = { 0 };
	if (image->free_slots.count) {
		slot = image->free_slots.items[--image->free_slots.count];
	} else if (image->last_slot + 1 < image->layout.slot_count) {
		slot.counters = mmap(NULL, image->layout.slot_size, PROT_READ | PROT_WRITE, MAP_SHARED,
				     image->shared_file, (off_t)cal_slot_offset(&image->layout, image->last_slot + 1));
		slot.index = slot.counters == MAP_FAILED ? 0 : ++image->last_slot;
	}
	if (slot.index)
		slot.mailbox->own_address = cal_slot_address(image, slot);
	return slot;
}

void cal_image_return_slot(struct cal_image *image, struct cal_slot slot)
{
	if (!slot.index)
		return;
	madvise(slot.counters, image->layout.slot_size, MADV_REMOVE);
	cal_array_push(&image->free_slots, slot);
}

size_t cal_image_read(const struct cal_image *image, uint64_t address, void *data, size_t size)
{
	ssize_t count = pread(image->memory_file, data, size, (off_t)address);
	return (size_t)CAL_MAX(count, 0);
}

uint64_t cal_image_read_word(const struct cal_image *image, uint64_t address)
{
	uint64_t word = 0;
	cal_image_read(image, address, &word, sizeof(word));
	return word;
}

void cal_image_write_word(const struct cal_image *image, uint64_t address, uint64_t word)
{
	(void)!pwrite(image->memory_file, &word, sizeof(word), (off_t)address);
}
