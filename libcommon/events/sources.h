// The sources of events. Each adds its entries to the catalog, and encodes them.
#pragma once

#include "cal/events.h"

const char *cal_catalog_keep(struct cal_catalog *catalog, const char *text);

void cal_generic_list(struct cal_catalog *catalog);
void cal_generic_encode(const struct cal_event_entry *entry, struct cal_event *event);

// Notes what is special about a software event, by whatever name it was found.
void cal_generic_classify(struct cal_event *event);
// NULL if the code is no generic event's.
const char *cal_generic_name(uint32_t type, uint64_t config);

void cal_sysfs_list(struct cal_catalog *catalog);

// For every unit that has an event of this name.
CAL_CHECKED struct cal_error *cal_sysfs_encode_name(const char *name, struct cal_event *event);

// `terms` are as in "event=0xc4,umask=1", and may name the unit's events.
CAL_CHECKED struct cal_error *cal_sysfs_encode_terms(const char *unit, const char *terms, struct cal_event *event);

// On a hybrid processor, turns a generic or raw encoding into one for each kind of core.
void cal_sysfs_spread_over_cores(struct cal_event *event);

// On a hybrid processor, keeps an encoding to the cores whose unit has its type.
void cal_sysfs_confine(struct cal_encoding *encoding);

void cal_tracepoints_list(struct cal_catalog *catalog);

// False if there is none called "SYSTEM:NAME" that this user may see.
bool cal_tracepoint_encode(const char *name, struct cal_event *event);

CAL_CHECKED struct cal_error *cal_library_list(struct cal_catalog *catalog);

// `text` is as libpfm4 takes it. Sets *entry to the event's, without initials.
CAL_CHECKED struct cal_error *cal_library_encode(struct cal_catalog *catalog, const char *text, struct cal_event *event,
						 struct cal_event_entry *entry);
void cal_library_stop(struct cal_catalog *catalog);
