// Copies rows from one set of tables to another, on demand and with all that they refer to. Equal rows become one.
#pragma once

#include "cal/tables.h"

struct cal_import {
	const struct cal_tables *from;
	struct cal_tables *to;
	CAL_ARRAY(uint32_t) ids[CAL_TABLE_COUNT]; // in `to`, by id in `from`; 0 until copied
	uint64_t settled[CAL_TABLE_COUNT];	  // the annotations up to here need no further look
	struct cal_numbers ancestors;
};

// Forgets the last source, and keeps the memory.
void cal_import_begin(struct cal_import *import, const struct cal_tables *from, struct cal_tables *to);
void cal_import_release(struct cal_import *import);

uint64_t cal_import_new_row(struct cal_import *import, enum cal_table table, uint64_t id);

// For a row that is changed on the way: gives its cells with their new ids, and then says what it has become.
void cal_import_cells(struct cal_import *import, enum cal_table table, uint64_t id, void *row);
void cal_import_assign(struct cal_import *import, enum cal_table table, uint64_t id, uint64_t copied);

// The id in `to`; 0 if the row has not been copied.
static inline uint64_t cal_import_find(const struct cal_import *import, enum cal_table table, uint64_t id)
{
	return id < import->ids[table].count ? import->ids[table].items[id] : 0;
}

static inline uint64_t cal_import_row(struct cal_import *import, enum cal_table table, uint64_t id)
{
	return id ? cal_import_find(import, table, id) ?: cal_import_new_row(import, table, id) : 0;
}

// Replaces the ids in a column. With CAL_TABLE_COUNT, its cells are numbers and stay.
void cal_import_column(struct cal_import *import, enum cal_table table, uint64_t *cells, size_t count);

// Copies the rows of an annotation table whose subjects have been copied.
void cal_import_annotations(struct cal_import *import, enum cal_table table);
