// One address space under translation, and its threads. A server thread of its own answers them; it and the tracer hold
// the image's lock for all that they do.
#pragma once

#include "files.h"
#include "translate.h"

struct cal_slot {
	size_t index; // 0 if there is none
	union {
		struct cal_mailbox *mailbox;
		uint64_t *counters;
	};
};

// Why a process must return to native code.
struct cal_refusal {
	const char *reason; // or NULL
	bool must_be_untraced;
};

struct cal_guest {
	pid_t pid;
	pid_t tid;
	struct cal_image *image;
	struct cal_slot slot;	    // where gs points
	struct cal_slot other_slot; // with regions, one is for inside them and one for outside
	bool is_counting;
	unsigned region_depth;

	// What the counters do not say. The key of a block that was left part way is its id, paired with how many of
	// its instructions had run.
	struct cal_map partial_blocks;
	struct cal_harvest harvest;
	struct cal_map arc_places; // in the harvest, plus 1, by a hash

	struct cal_range changing; // by its last system call, which may not have happened yet
	bool is_held;		   // it has an answer, but waits for the tracer
	struct cal_refusal refusal;
	bool is_stepping;
	bool lacks_alignment_check; // for that step
};

struct cal_image {
	pthread_mutex_t lock;
	struct cal_code_files *files;
	atomic_bool *needs_tracer;
	struct cal_layout layout;
	int shared_file;
	int memory_file; // /proc/PID/mem
	int maps_file;
	uint8_t *view; // of the tables, the zones and the lobby
	struct cal_lobby *lobby;
	struct cal_cache cache;
	struct cal_space code; // the executable mappings that we know
	struct cal_map pages;  // copies of code that cannot be written, by address
	struct cal_arena page_arena;

	CAL_ARRAY(struct cal_guest *) guests;
	CAL_ARRAY(struct cal_slot) free_slots;
	size_t last_slot;

	atomic_bool is_closing;
};

static inline uint64_t cal_slot_address(const struct cal_image *image, struct cal_slot slot)
{
	return image->layout.slots_address + slot.index * image->layout.slot_size;
}

static inline bool cal_must_switch_slots(const struct cal_guest *guest)
{
	return guest->image->cache.has_regions && guest->is_counting != (guest->region_depth > 0);
}

// Puts the shared memory into a stopped process, whose one thread has just executed a program, or, with `parent`, has
// just been forked. The thread's registers are kept. NULL if that fails, with *reason set: to "" if the thread
// has been killed.
struct cal_image *cal_image_new(pid_t pid, const struct cal_image *parent, struct cal_code_files *files,
				const char **reason);
void cal_image_free(struct cal_image *image);

// Takes it out again, by a thread that an interruption has stopped.
void cal_image_unmap(const struct cal_image *image, pid_t tid);
// Whether the range holds any of it.
bool cal_image_overlaps(const struct cal_image *image, struct cal_range range);

// A slot is zeroed. Its index is 0 if none is left.
struct cal_slot cal_image_take_slot(struct cal_image *image);
void cal_image_return_slot(struct cal_image *image, struct cal_slot slot);

// The program's memory. Reading returns how much there was.
size_t cal_image_read(const struct cal_image *image, uint64_t address, void *data, size_t size);
uint64_t cal_image_read_word(const struct cal_image *image, uint64_t address);
void cal_image_write_word(const struct cal_image *image, uint64_t address, uint64_t word);
