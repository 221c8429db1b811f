// All that is known of one event or measurement.
#include "cal/guide.h"

#include "cal/measurement.h"
#include "cal/text.h"

// People get a list for each name, and programs one table with the name in every row.
struct sheet {
	bool is_for_people;
	const char *name;
	struct cal_view_table table;
};

static void sheet_release(struct sheet *sheet)
{
	cal_view_table_release(&sheet->table);
}

static void add(struct sheet *sheet, const char *property, const char *format, ...) CAL_PRINTF(3);

static void add(struct sheet *sheet, const char *property, const char *format, ...)
{
	CAL_AUTO_FREE char *value = CAL_FORMAT_ARGUMENTS(format);
	if (!sheet->is_for_people)
		cal_table_put_text(&sheet->table, sheet->name);
	cal_table_put_text(&sheet->table, property);
	cal_table_put_text(&sheet->table, value);
}

static struct cal_error *describe_measurement(struct sheet *sheet, const struct cal_built_in *built_in)
{
	CAL_SCOPED(cal_measurement) measurement = { 0 };
	CAL_AUTO(cal_settings) settings = cal_settings_new(cal_measurement_options, &measurement);
	CAL_TRY(cal_measurement_add(settings, built_in->name));
	CAL_TRY(cal_settings_apply(settings));
	const struct cal_sampling *sampling = &measurement.sampling;
	sheet->name = built_in->name;
	add(sheet, "meaning", "%s", measurement.description);
	if (!cal_name_matches(sampling->event, "NO_EVENT", false))
		add(sheet, "samples", "%s, every %s", sampling->event,
		    (sampling->period_is_time ? cal_text_duration : cal_text_count)((int64_t)sampling->period).text);
	cal_array_each(list, &measurement.event_lists)
		add(sheet, "counts", "%s", *list);
	add(sheet, "call stacks", "%s", measurement.has_call_stacks ? "yes" : "no");
	add(sheet, "views", "%s", measurement.views);
	return NULL;
}

// Adds nothing if the defaults have no such set.
static struct cal_error *describe_set(struct sheet *sheet, const char *name)
{
	CAL_SCOPED(cal_measurement) measurement = { 0 };
	CAL_AUTO(cal_settings) settings = cal_settings_new(cal_measurement_options, &measurement);
	CAL_TRY(cal_measurement_add(settings, "cpu"));
	CAL_TRY(cal_settings_apply(settings));
	cal_array_each(set, &measurement.event_sets) {
		CAL_AUTO_FREE char *copy = cal_format("%s", *set);
		char *members = copy;
		if (!cal_name_matches(name, cal_next_field(&members, ':'), false))
			continue;
		sheet->name = cal_table_keep(&sheet->table, "%s", copy);
		add(sheet, "set of", "%s", cal_next_field(&members, 0));
	}
	return NULL;
}

static void add_attribute(void *sheet, bool is_mask, const char *name, const char *meaning)
{
	add(sheet, is_mask ? "unit mask" : "modifier", "%s: %s", name, meaning);
}

static void add_trial(struct sheet *sheet, const char *property, struct cal_event event, uint64_t period)
{
	static const char *const levels[] = { [CAL_USER_CODE] = "user code only",
					      [CAL_KERNEL_CODE] = "kernel code only",
					      [CAL_ALL_CODE] = "user and kernel code" };
	CAL_AUTO(cal_error) error = cal_event_try(&event, (struct perf_event_attr){ .sample_period = period });
	add(sheet, property, "%s: %s", error ? "no" : "yes", error ? error->message : levels[event.level]);
}

static struct cal_error *describe_event(struct sheet *sheet, struct cal_catalog *catalog, const char *name)
{
	struct cal_event event;
	CAL_AUTO(cal_error) error = cal_event_resolve(catalog, name, &event);
	const struct cal_event_entry entry = event.entry;
	// An event that needs a unit mask is described by itself too, since that is how its masks are found.
	if (error && (entry.source != CAL_LIBRARY_EVENT || strchr(event.name, ':')))
		return CAL_TAKE(error);
	sheet->name = cal_table_keep(&sheet->table, "%s", event.name);
	if (entry.name) {
		add(sheet, "meaning", "%s", entry.meaning);
		add(sheet, "unit", "%s", entry.unit);
	}
	if (entry.other_name)
		add(sheet, "other name", "%s", entry.other_name);
	if (entry.initials)
		add(sheet, "initials", "%s", entry.initials);
	cal_event_each_attribute(&entry, add_attribute, sheet);
	add(sheet, "modifier", "user, kernel, all: in which code it counts");
	if (error) {
		add(sheet, "encoding", "none without a unit mask, as in %s:MASK", entry.name);
		return NULL;
	}
	for (const struct cal_encoding *encoding = event.encodings; encoding < event.encodings + event.encoding_count;
	     encoding++)
		add(sheet, "encoding", "type %u, config 0x%lx, config1 0x%lx, config2 0x%lx", encoding->type,
		    encoding->configs[0], encoding->configs[1], encoding->configs[2]);
	add_trial(sheet, "counts here", event, 0);
	add_trial(sheet, "samples here", event, CAL_TRIAL_PERIOD);
	return NULL;
}

static struct cal_error *describe(struct cal_catalog *catalog, const char *name, struct cal_renderer *renderer)
{
	static const struct cal_column columns[] = {
		{ "name", CAL_TAG_COLUMN, .meaning = "the event or measurement" },
		{ "property", CAL_TAG_COLUMN, .meaning = "what the row tells" },
		{ "value", CAL_TEXT_COLUMN, .meaning = "the answer" },
		{ 0 },
	};
	CAL_SCOPED(sheet) sheet = { .is_for_people = renderer->format->is_for_people, .table.name = "descriptions" };
	sheet.table.layout = sheet.is_for_people ? CAL_LIST : CAL_GRID;
	sheet.table.is_continuation = !sheet.is_for_people && renderer->table_count;
	cal_table_add_columns(&sheet.table, columns + sheet.is_for_people);
	const struct cal_built_in *built_in = cal_built_in_find(name);
	CAL_TRY(built_in ? describe_measurement(&sheet, built_in) : describe_set(&sheet, name));
	if (!sheet.name)
		CAL_TRY(describe_event(&sheet, catalog, name));
	sheet.table.title = sheet.name;
	cal_renderer_add(renderer, &sheet.table);
	return NULL;
}

struct cal_error *cal_guide_describe(struct cal_catalog *catalog, const char *const *names,
				     struct cal_renderer *renderer)
{
	if (catalog->other_processor)
		CAL_TRY(cal_catalog_read(catalog, false));
	for (const struct cal_built_in *built_in = cal_built_in_measurements; !*names && built_in->name; built_in++)
		CAL_TRY(describe(catalog, built_in->name, renderer));
	for (; *names; names++)
		CAL_TRY(describe(catalog, *names, renderer));
	return NULL;
}
