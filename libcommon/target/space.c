// Address spaces. The kernel reports no unmapping, but a later mapping replaces an earlier one.
#include "mapped_files.h"

static void add_user(struct cal_mapping mapping)
{
	if (mapping.file)
		mapping.file->users++;
}

static void replace(struct cal_space *space, struct cal_mapping new, bool is_hole)
{
	// The mappings from `first` to before `last` overlap it. Only the ends of the outer two can remain.
	size_t last = cal_count_at_or_below(space->items, space->count, sizeof(new), new.end - 1);
	size_t first = last;
	while (first && space->items[first - 1].end > new.start)
		first--;
	struct cal_mapping pieces[3];
	size_t count = 0;
	if (first < last && space->items[first].start < new.start) {
		pieces[count] = space->items[first];
		pieces[count].end = new.start;
		add_user(pieces[count++]);
	}
	if (!is_hole)
		pieces[count++] = new;
	if (first < last && space->items[last - 1].end > new.end) {
		pieces[count] = space->items[last - 1];
		pieces[count].file_offset += new.end - pieces[count].start;
		pieces[count].start = new.end;
		add_user(pieces[count++]);
	}
	for (size_t i = first; i < last; i++)
		cal_mapped_file_release(space->items[i].file);

	cal_array_reserve(space, space->count + count);
	memmove(space->items + first + count, space->items + last, (space->count - last) * sizeof(new));
	memcpy(space->items + first, pieces, count * sizeof(new));
	space->count = space->count - (last - first) + count;
}

const struct cal_mapped_file *cal_space_map(struct cal_space *space, struct cal_mapped_files *files,
					    const struct cal_mapping_notice *notice)
{
	struct cal_mapping new = { .start = notice->start,
				   .end = notice->start + notice->size,
				   .file_offset = notice->file_offset };
	if (new.end <= new.start)
		return NULL;
	new.file = cal_mapped_file_acquire(files, notice);
	replace(space, new, false);
	return new.file;
}

void cal_space_place(struct cal_space *space, uint64_t start, uint64_t size, uint64_t name)
{
	if (start + size > start)
		replace(space, (struct cal_mapping){ .start = start, .end = start + size, .name = name }, !name);
}

void cal_space_copy(struct cal_space *to, const struct cal_space *from)
{
	cal_array_each(mapping, from) {
		cal_array_push(to, *mapping);
		add_user(*mapping);
	}
}

void cal_space_release(struct cal_space *space)
{
	cal_array_each(mapping, space)
		cal_mapped_file_release(mapping->file);
	free(space->items);
	*space = (struct cal_space){ 0 };
}
