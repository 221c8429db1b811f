// The one resolver of event names.
#include "sources.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "cal/intern.h"
#include "cal/options.h"
#include "cal/text.h"

enum {
	MAX_CHOICES = 12,
	MAX_SUGGESTIONS = 3
};

const char *cal_catalog_keep(struct cal_catalog *catalog, const char *text)
{
	return cal_arena_copy(&catalog->arena, text, strlen(text));
}

// Numbers follow the order of the entries, which is fixed, and the generic events come first.
static void assign_initials(struct cal_catalog *catalog)
{
	CAL_SCOPED(cal_strings) taken = { 0 };
	CAL_AUTO_ARRAY struct cal_buffer initials = { 0 };
	cal_array_each(entry, &catalog->entries) {
		if (entry->source == CAL_TRACEPOINT) // they come and go with the kernel's modules
			continue;
		const char *name = entry->other_name && strchr(entry->other_name, '-') && !strchr(entry->name, '-')
					   ? entry->other_name
					   : entry->name;
		initials.count = 0;
		for (const char *at = name; *at; at++)
			if (isalnum((unsigned char)*at) && (at == name || !isalnum((unsigned char)at[-1])))
				cal_array_push(&initials, (uint8_t)toupper((unsigned char)*at));
		size_t length = initials.count;
		for (uint64_t number = 2; cal_strings_find(&taken, initials.items, initials.count); number++) {
			initials.count = length;
			cal_buffer_append_number(&initials, number, 0);
		}
		cal_strings_intern(&taken, initials.items, initials.count);
		entry->initials = entry->initials ?: cal_catalog_keep(catalog, cal_buffer_text(&initials));
	}
}

// The sources are always read in their order.
static struct cal_error *read_up_to(struct cal_catalog *catalog, enum cal_event_source last)
{
	for (; catalog->read_sources <= last; catalog->read_sources++) {
		enum cal_event_source source = catalog->read_sources;
		if (source == CAL_GENERIC_EVENT)
			cal_generic_list(catalog);
		else if (source == CAL_LIBRARY_EVENT)
			CAL_TRY(cal_library_list(catalog));
		else if (!catalog->other_processor)
			(source == CAL_SYSFS_EVENT ? cal_sysfs_list : cal_tracepoints_list)(catalog);
		assign_initials(catalog);
	}
	return NULL;
}

struct cal_error *cal_catalog_read(struct cal_catalog *catalog, bool with_tracepoints)
{
	return read_up_to(catalog, with_tracepoints ? CAL_TRACEPOINT : CAL_LIBRARY_EVENT);
}

void cal_catalog_release(struct cal_catalog *catalog)
{
	cal_library_stop(catalog);
	free(catalog->entries.items);
	cal_arena_release(&catalog->arena);
}

enum likeness {
	SAME_NAME,
	SAME_INITIALS,
	SAME_START
};

static bool is_like(const struct cal_event_entry *entry, const char *name, enum likeness likeness)
{
	if (likeness == SAME_INITIALS)
		return entry->initials && !strcasecmp(name, entry->initials);
	return cal_name_matches(name, entry->name, likeness == SAME_START) ||
	       (entry->other_name && cal_name_matches(name, entry->other_name, likeness == SAME_START));
}

// Returns how many entries up to a source are alike, and sets *found to the first.
static size_t search(const struct cal_catalog *catalog, const char *name, enum likeness likeness,
		     enum cal_event_source last, const struct cal_event_entry **found)
{
	size_t count = 0;
	cal_array_each(entry, &catalog->entries)
		if (entry->source <= last && is_like(entry, name, likeness) && !count++)
			*found = entry;
	return count;
}

static struct cal_error *fail_ambiguous(const struct cal_catalog *catalog, const char *name, size_t count)
{
	CAL_AUTO_ARRAY struct cal_buffer choices = { 0 };
	size_t listed = 0;
	cal_array_each(entry, &catalog->entries)
		if (is_like(entry, name, SAME_START) && listed++ < MAX_CHOICES)
			cal_buffer_printf(&choices, "%s%s", listed > 1 ? ", " : "", entry->name);
	return cal_fail_usage("event '%s' is ambiguous: %s%s", name, cal_buffer_text(&choices),
			      count > MAX_CHOICES ? ", ..." : "");
}

static struct cal_error *fail_unknown(const struct cal_catalog *catalog, const char *name, bool has_colon)
{
	CAL_AUTO_ARRAY struct cal_numbers ranking = { 0 };
	cal_array_each(entry, &catalog->entries) {
		size_t distance = cal_name_distance(name, entry->name);
		size_t other = entry->other_name ? cal_name_distance(name, entry->other_name) : SIZE_MAX;
		cal_array_push(&ranking, CAL_MIN(distance, other) << 32 | (size_t)(entry - catalog->entries.items));
	}
	cal_array_sort(&ranking, cal_compare_starts);
	CAL_AUTO_ARRAY struct cal_buffer nearest = { 0 };
	for (size_t i = 0; i < MAX_SUGGESTIONS && ranking.items[i] >> 32 <= (ranking.items[0] >> 32) + 1; i++)
		cal_buffer_printf(&nearest, "%s%s", i ? ", " : "",
				  catalog->entries.items[(uint32_t)ranking.items[i]].name);
	bool may_be_hidden = has_colon && !cal_tracepoints_are_visible();
	return cal_fail_usage(
		"there is no event '%s'; the nearest: %s%s", name, cal_buffer_text(&nearest),
		may_be_hidden ? ". A tracepoint needs tracefs, which is not mounted or not open to this user" : "");
}

// A whole name counts first. Then the generic events' short forms, so that they mean the same on every machine.
static struct cal_error *find_entry(struct cal_catalog *catalog, const char *name, bool has_masks,
				    const struct cal_event_entry **found)
{
	CAL_TRY(read_up_to(catalog, CAL_GENERIC_EVENT));
	if (search(catalog, name, SAME_NAME, CAL_GENERIC_EVENT, found))
		return NULL;
	CAL_TRY(read_up_to(catalog, CAL_LIBRARY_EVENT));
	if (search(catalog, name, SAME_NAME, CAL_LIBRARY_EVENT, found) ||
	    search(catalog, name, SAME_INITIALS, CAL_GENERIC_EVENT, found) ||
	    (!has_masks && search(catalog, name, SAME_START, CAL_GENERIC_EVENT, found) == 1) ||
	    search(catalog, name, SAME_INITIALS, CAL_LIBRARY_EVENT, found))
		return NULL;
	size_t count = search(catalog, name, SAME_START, CAL_LIBRARY_EVENT, found);
	if (count == 1)
		return NULL;
	return count ? fail_ambiguous(catalog, name, count) : fail_unknown(catalog, name, has_masks);
}

const char *cal_event_full_name(const char *text)
{
	CAL_SCOPED(cal_catalog) catalog = { 0 };
	const struct cal_event_entry *found = NULL;
	cal_generic_list(&catalog);
	assign_initials(&catalog);
	bool is_found = search(&catalog, text, SAME_NAME, CAL_GENERIC_EVENT, &found) ||
			search(&catalog, text, SAME_INITIALS, CAL_GENERIC_EVENT, &found) ||
			search(&catalog, text, SAME_START, CAL_GENERIC_EVENT, &found) == 1;
	return is_found ? found->name : NULL;
}

static void set_name(struct cal_event *event, const char *format, ...) CAL_PRINTF(2);

static void set_name(struct cal_event *event, const char *format, ...)
{
	CAL_AUTO_FREE char *name = CAL_FORMAT_ARGUMENTS(format);
	snprintf(event->name, sizeof(event->name), "%s", name);
	for (char *at = event->name; *at; at++)
		*at = (char)tolower((unsigned char)*at);
}

// `masks` are empty, or start with ':'.
static struct cal_error *encode_entry(struct cal_catalog *catalog, const char *masks, struct cal_event *event)
{
	const struct cal_event_entry *entry = &event->entry;
	set_name(event, "%s%s", entry->name, masks);
	if (entry->source == CAL_LIBRARY_EVENT) {
		CAL_AUTO_FREE char *text = cal_format("%s::%s%s", entry->unit, entry->name, masks);
		return cal_library_encode(catalog, text, event, &(struct cal_event_entry){ 0 });
	}
	if (*masks)
		return cal_fail_usage("%s takes :user, :kernel or :all, but not '%s'", entry->name, masks);
	if (entry->source == CAL_SYSFS_EVENT)
		return cal_sysfs_encode_name(entry->name, event);
	cal_generic_encode(entry, event);
	return NULL;
}

static void keep_first_mask(void *context, bool is_mask, const char *name, const char *meaning)
{
	char **masks = context;
	(void)meaning;
	if (is_mask && !*masks)
		*masks = cal_format(":%s", name);
}

struct cal_error *cal_event_of_entry(struct cal_catalog *catalog, const struct cal_event_entry *entry,
				     struct cal_event *out)
{
	*out = (struct cal_event){ .entry = *entry };
	CAL_AUTO(cal_error) error = encode_entry(catalog, "", out);
	CAL_AUTO_FREE char *masks = NULL;
	if (error)
		cal_event_each_attribute(entry, keep_first_mask, &masks);
	cal_generic_classify(out);
	return masks ? encode_entry(catalog, masks, out) : CAL_TAKE(error);
}

// Cuts off :user, :kernel and :all, and perf's letters for them and for precision.
static void take_modifiers(char *text, struct cal_event *event)
{
	for (char *last; (last = strrchr(text, ':')) && last > text && last[-1] != ':' && last[1]; *last++ = 0) {
		const char *word = last + 1;
		bool are_letters = !word[strspn(word, "ukp")];
		bool is_all = !strcmp(word, "all"); // ALL is a unit mask
		bool in_user = is_all || !strcasecmp(word, "user") || (are_letters && strchr(word, 'u'));
		bool in_kernel = is_all || !strcasecmp(word, "kernel") || (are_letters && strchr(word, 'k'));
		if (!are_letters && !in_user && !in_kernel)
			return;
		event->level |= (in_user ? CAL_USER_CODE : 0U) | (in_kernel ? CAL_KERNEL_CODE : 0U);
		for (const char *letter = word; are_letters && *letter; letter++)
			event->precision += *letter == 'p' && event->precision < 3;
	}
}

static bool encode_raw(const char *text, struct cal_event *event)
{
	const char *digits = text + 1 + (strncasecmp(text + 1, "0x", 2) ? 0 : 2);
	size_t length = strspn(digits, "0123456789abcdefABCDEF");
	if (text[0] != 'r' || !length || length > 16 || digits[length] || !strpbrk(text, "0123456789")) // not "ref"
		return false;
	event->encodings[0] = (struct cal_encoding){ .type = PERF_TYPE_RAW, .configs = { strtoull(digits, NULL, 16) } };
	event->encoding_count = 1;
	cal_sysfs_spread_over_cores(event);
	return true;
}

static struct cal_error *resolve_terms(char *text, struct cal_event *event)
{
	const char *unit = cal_next_field(&text, '/');
	const char *terms = cal_next_field(&text, '/');
	if (!text || *text)
		return cal_fail_usage("an event with terms is written UNIT/TERM=VALUE,.../");
	if (!strchr(terms, '='))
		set_name(event, "%s", *terms ? terms : unit);
	return cal_sysfs_encode_terms(unit, terms, event);
}

static struct cal_error *resolve(struct cal_catalog *catalog, const char *text, struct cal_event *out)
{
	*out = (struct cal_event){ 0 };
	CAL_AUTO_FREE char *name = cal_format("%s", text);
	take_modifiers(name, out);
	set_name(out, "%s", name);
	if (!name[strspn(name, "-_:.")])
		return cal_fail_usage("'%s' names no event", text);
	if (strchr(name, '/'))
		return resolve_terms(name, out);
	if (strstr(name, "::")) {
		set_name(out, "%s", strstr(name, "::") + 2);
		return cal_library_encode(catalog, name, out, &out->entry);
	}
	if (cal_tracepoint_encode(name, out) || cal_tracepoint_encode(out->name, out) || encode_raw(name, out))
		return NULL;

	size_t length = strcspn(name, ":.");
	CAL_AUTO_FREE char *masks = cal_format("%s%s", name[length] ? ":" : "", name + length + (name[length] != 0));
	name[length] = 0;
	const struct cal_event_entry *entry = NULL;
	CAL_TRY(find_entry(catalog, name, *masks, &entry));
	out->entry = *entry;
	return encode_entry(catalog, masks, out);
}

struct cal_error *cal_event_resolve(struct cal_catalog *catalog, const char *text, struct cal_event *out)
{
	CAL_TRY(resolve(catalog, text, out));
	cal_generic_classify(out);
	return NULL;
}

void cal_event_of_attributes(const struct perf_event_attr *attributes, const char *perf_name, struct cal_event *out)
{
	*out = (struct cal_event){ .encoding_count = 1,
				   .encodings = { { .type = attributes->type, .configs = { attributes->config } } } };
	out->level =
		(attributes->exclude_user ? 0U : CAL_USER_CODE) | (attributes->exclude_kernel ? 0U : CAL_KERNEL_CODE);
	cal_generic_classify(out);

	CAL_AUTO_FREE char *copy = cal_format("%s", perf_name);
	char *name = copy;
	char *last = strrchr(name, ':');
	if (last && !last[1 + strspn(last + 1, "ukhIGHpPSDWebR")]) // perf's modifiers
		*last = 0;
	char *terms = strchr(name, '/');
	if (terms && isalpha((unsigned char)terms[1]) && terms[1 + strcspn(terms + 1, "=,/")] != '=') // UNIT/NAME,.../
		name = strsep(&(char *){ terms + 1 }, ",/");
	const char *generic = cal_generic_name(attributes->type, attributes->config);
	if (generic || *name)
		set_name(out, "%s", generic ?: name);
	else if (attributes->type == PERF_TYPE_RAW)
		set_name(out, "r%llx", attributes->config);
	else
		set_name(out, "%u/config=0x%llx/", attributes->type, attributes->config);
}
