// The list of events.
#include "cal/guide.h"

#include <fnmatch.h>
#include <strings.h>

#include "cal/text.h"

static bool holds(const char *text, const char *pattern)
{
	if (strpbrk(pattern, "*?["))
		return !fnmatch(pattern, text, FNM_CASEFOLD);
	for (; *text; text++)
		if (cal_name_matches(pattern, text, true))
			return true;
	return false;
}

static bool is_wanted(const struct cal_event_entry *entry, const char *const *patterns)
{
	bool is_named = !*patterns;
	for (; *patterns && !is_named; patterns++)
		is_named = !strcasecmp(entry->initials ?: "", *patterns) || holds(entry->name, *patterns) ||
			   holds(entry->other_name ?: "", *patterns) ||
			   (entry->source != CAL_TRACEPOINT && strcasestr(entry->meaning, *patterns));
	return is_named;
}

// "all", "user" or "no".
static const char *try_entry(struct cal_catalog *catalog, const struct cal_event_entry *entry)
{
	struct cal_event event;
	CAL_AUTO(cal_error) error =
		cal_event_of_entry(catalog, entry, &event) ?: cal_event_try(&event, (struct perf_event_attr){ 0 });
	return error ? "no" : event.level == CAL_USER_CODE ? "user" : "all";
}

struct cal_error *cal_guide_list(struct cal_catalog *catalog, const char *const *patterns, bool wants_all,
				 struct cal_renderer *renderer, size_t *count)
{
	static const struct cal_column columns[] = {
		{ "event", CAL_TAG_COLUMN, .meaning = "its name" },
		{ "initials", CAL_TAG_COLUMN, .meaning = "its short name" },
		{ "unit", CAL_TAG_COLUMN, .meaning = "what counts it" },
		{ "counts", CAL_TAG_COLUMN, .meaning = "in which code this user can count it here" },
		{ "meaning", CAL_TEXT_COLUMN, .meaning = "what it counts" },
		{ 0 },
	};
	CAL_TRY(cal_catalog_read(catalog, wants_all || *patterns));
	CAL_SCOPED(cal_view_table) table = { .name = "events", .title = "Events" };
	cal_table_add_columns(&table, columns);
	cal_array_each(entry, &catalog->entries) {
		if (!is_wanted(entry, patterns) || (catalog->other_processor && entry->source != CAL_LIBRARY_EVENT))
			continue;
		++*count;
		// Closing a tracepoint takes the kernel tens of milliseconds, and there are thousands.
		bool is_tried = entry->source != CAL_TRACEPOINT && !catalog->other_processor;
		const char *level = is_tried ? try_entry(catalog, entry) : "";
		if (!wants_all && !strcmp(level, "no"))
			continue;
		cal_table_put_text(&table, entry->name);
		cal_table_put_text(&table, entry->initials ?: "");
		cal_table_put_text(&table, entry->unit);
		cal_table_put_text(&table, level);
		cal_table_put_text(&table, entry->meaning);
	}
	cal_renderer_add(renderer, &table);
	return NULL;
}
