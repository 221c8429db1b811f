// The records of a stretch of time, which all come after those of the chunk before.
#pragma once

#include "cal/arena.h"
#include "kernel_record.h"

struct cal_chunk {
	CAL_ARRAY(struct cal_kernel_record) records;
	struct cal_arena arena;
	size_t size;
	bool was_late;	     // a ring was more than half full
	uint64_t horizon_ns; // where the stretch ends
};

static inline struct cal_bytes cal_text_piece(const char *text)
{
	return (struct cal_bytes){ (const uint8_t *)text, strlen(text) };
}

// Copies the pieces too, each with a zero after it.
void cal_chunk_add(struct cal_chunk *chunk, const struct cal_kernel_record *record);
void cal_chunk_add_readings(struct cal_chunk *chunk, struct cal_kernel_record record, const void *readings,
			    size_t size);
void cal_chunk_free(struct cal_chunk *chunk);
CAL_DEFINE_AUTO(cal_chunk)

struct cal_timed_place {
	uint64_t time_ns;
	uint64_t place; // among the records
};

struct cal_timed_places {
	CAL_ARRAY_FIELDS(struct cal_timed_place);
};

// The records that are wanted, by time and then by arrival.
void cal_chunk_select(const struct cal_chunk *chunk, bool (*is_wanted)(const struct cal_kernel_record *record),
		      struct cal_timed_places *places);

// The places of all records, by time. Samples change nothing, so those that no other record separates stay in their
// order of arrival.
void cal_chunk_order(const struct cal_chunk *chunk, struct cal_numbers *order);
