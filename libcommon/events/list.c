// Lists of events, with sets, alternatives and optional items.
#include "cal/events.h"

#include <ctype.h>

#include "cal/options.h"
#include "cal/text.h"

// The commas between the slashes of UNIT/TERMS/ separate nothing.
static char *next_item(char **rest)
{
	char *item = *rest;
	char *end = item;
	for (bool is_in_terms = false; *end && (*end != ',' || is_in_terms); end++)
		is_in_terms ^= *end == '/';
	*rest = *end ? end + 1 : NULL;
	*end = 0;
	return cal_next_field(&item, 0);
}

// EVENT, or METRIC=FACTOR*EVENT.
static struct cal_error *take_event(const struct cal_event_choice *choice, char *text)
{
	char *star = strchr(text, '*');
	const char *metric = NULL;
	uint64_t factor = 1;
	if (star) {
		metric = cal_next_field(&text, '=');
		if (!text || text > star || !isalpha((unsigned char)*metric))
			return cal_fail_usage("a weighted event is written METRIC=FACTOR*EVENT");
		CAL_TRY(cal_parse_positive(cal_next_field(&text, '*'), &factor));
	}
	struct cal_event event;
	CAL_TRY(cal_event_resolve(choice->catalog, cal_next_field(&text, 0), &event));
	event.entry = (struct cal_event_entry){ 0 };
	if (metric)
		*stpncpy(event.name, metric, sizeof(event.name) - 1) = 0;
	return choice->take(choice->context, &event, factor);
}

// A wrong name among alternatives is another processor's, so the reason that counts is the first of another kind.
static struct cal_error *better_reason(struct cal_error *first, struct cal_error *second)
{
	bool is_second = second->kind == CAL_ERROR_EXHAUSTED ||
			 (first && first->kind == CAL_ERROR_USAGE && second->kind != CAL_ERROR_USAGE);
	return is_second ? cal_error_first(second, first) : cal_error_first(first, second);
}

static struct cal_error *take_first(const struct cal_event_choice *choice, const char *alternatives, const char *level)
{
	CAL_AUTO_FREE char *copy = cal_format("%s", alternatives);
	CAL_AUTO(cal_error) reason = NULL;
	for (char *rest = copy; rest;) {
		CAL_AUTO_FREE char *text = cal_format("%s%s", cal_next_field(&rest, '|'), level);
		struct cal_error *error = take_event(choice, text);
		if (!error)
			return NULL;
		reason = better_reason(reason, error);
	}
	return CAL_TAKE(reason);
}

// The members of all sets with this name; empty if there is none.
static void list_members(const struct cal_words *sets, const char *name, struct cal_buffer *members)
{
	cal_array_each(set, sets) {
		CAL_AUTO_FREE char *copy = cal_format("%s", *set);
		char *rest = copy;
		if (cal_name_matches(name, cal_next_field(&rest, ':'), false) && rest)
			cal_buffer_printf(members, "%s%s", members->count ? "," : "", rest);
	}
}

// A set gives those of its members that the machine has, and must give one.
static struct cal_error *take_item(const struct cal_event_choice *choice, const char *item)
{
	const char *level = strchrnul(item, ':');
	CAL_AUTO_FREE char *name = cal_allocated(strndup(item, (size_t)(level - item)));
	CAL_AUTO_ARRAY struct cal_buffer members = { 0 };
	list_members(choice->sets, name, &members);
	if (!members.count)
		return take_first(choice, item, "");

	CAL_AUTO(cal_error) reason = NULL;
	bool has_one = false;
	for (char *rest = cal_buffer_text(&members); rest;) {
		struct cal_error *error = take_first(choice, next_item(&rest), level);
		if (error && error->kind == CAL_ERROR_EXHAUSTED)
			return cal_error_wrap(error, "%s", name);
		has_one |= !error;
		reason = error ? better_reason(reason, error) : reason;
	}
	if (!has_one && reason->kind == CAL_ERROR_USAGE)
		return cal_fail("this machine has none of the events of the set '%s'; cal-events lists what it has",
				name);
	return has_one ? NULL : cal_error_wrap(CAL_TAKE(reason), "%s", name);
}

struct cal_error *cal_events_choose(const struct cal_event_choice *choice, const char *list)
{
	CAL_AUTO_FREE char *copy = cal_format("%s", list);
	for (char *rest = copy; rest;) {
		const char *item = next_item(&rest);
		if (!*item || cal_name_matches(item, "NO_EVENT", false) || cal_name_matches(item, "None", false))
			continue;
		bool is_optional = *item == '?';
		item += is_optional;
		CAL_AUTO(cal_error) error = take_item(choice, item);
		if (error && !is_optional)
			return CAL_TAKE(error);
		if (error)
			cal_buffer_printf(choice->left_out, "%s%.*s", choice->left_out->count ? ", " : "",
					  (int)strcspn(item, "|"), item);
	}
	return NULL;
}
