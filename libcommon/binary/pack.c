// A pack only grows, by one appending write for each value. One that is found damaged is removed.
#include "store_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include "cal/file.h"
#include "cal/intern.h"
#include "cal/map.h"

struct header {
	uint64_t key;
	uint64_t size;
	uint64_t checksum;
};

struct cal_pack {
	char *path;
	int descriptor;		// -1 if nothing is kept
	struct cal_map offsets; // by key: where its value starts
	bool has_grown;
};

static uint64_t checksum_of(uint64_t key, struct cal_bytes value)
{
	return cal_hash(value.data, value.size) ^ cal_mix(key + 1);
}

static void discard(struct cal_pack *pack)
{
	unlink(pack->path);
	cal_descriptor_close(&pack->descriptor);
}

static void read_offsets(struct cal_pack *pack)
{
	uint64_t end = (uint64_t)lseek(pack->descriptor, 0, SEEK_END);
	for (uint64_t offset = 0; offset < end;) {
		struct header header;
		if (end - offset < sizeof(header) || !cal_read_at(pack->descriptor, &header, sizeof(header), offset) ||
		    header.size > end - offset - sizeof(header)) {
			if (!flock(pack->descriptor, LOCK_EX | LOCK_NB) &&
			    end == (uint64_t)lseek(pack->descriptor, 0, SEEK_END))
				discard(pack); // else another process was in the middle of this value
			flock(pack->descriptor, LOCK_UN);
			return;
		}
		cal_map_set(&pack->offsets, header.key, offset + sizeof(header));
		offset += sizeof(header) + header.size;
	}
}

struct cal_pack *cal_pack_open(const struct cal_identity *identity, uint64_t variant)
{
	struct cal_pack *pack = CAL_NEW(struct cal_pack);
	pack->path = cal_store_path(identity, variant, "pack");
	pack->descriptor =
		pack->path ? open(pack->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600) : -1;
	if (pack->descriptor >= 0) {
		cal_store_touch(pack->path);
		read_offsets(pack);
	}
	return pack;
}

void cal_pack_free(struct cal_pack *pack)
{
	if (!pack)
		return;
	cal_descriptor_close(&pack->descriptor);
	if (pack->has_grown)
		cal_store_trim();
	cal_map_release(&pack->offsets);
	free(pack->path);
	free(pack);
}

bool cal_pack_get(struct cal_pack *pack, uint64_t key, struct cal_buffer *value)
{
	uint64_t offset = cal_map_get(&pack->offsets, key);
	struct header header;
	if (!offset || !cal_read_at(pack->descriptor, &header, sizeof(header), offset - sizeof(header)))
		return false;
	cal_array_reserve(value, header.size);
	value->count = header.size;
	if (cal_read_at(pack->descriptor, value->items, header.size, offset) &&
	    header.checksum == checksum_of(key, cal_buffer_bytes(value)))
		return true;
	discard(pack);
	return false;
}

void cal_pack_put(struct cal_pack *pack, uint64_t key, struct cal_bytes value)
{
	if (pack->descriptor < 0)
		return;
	struct header header = { key, value.size, checksum_of(key, value) };
	struct iovec pieces[] = { { &header, sizeof(header) }, { (void *)value.data, value.size } };
	flock(pack->descriptor, LOCK_SH);
	ssize_t written = writev(pack->descriptor, pieces, CAL_COUNT(pieces));
	flock(pack->descriptor, LOCK_UN);
	if (written != (ssize_t)(sizeof(header) + value.size)) {
		discard(pack);
		return;
	}
	cal_map_set(&pack->offsets, key, (uint64_t)lseek(pack->descriptor, 0, SEEK_CUR) - value.size);
	pack->has_grown = true;
}
