// SPDX-License-Identifier: MIT
/* Parses the ends of a range of time. */
#include "pgstall/model/recording/times.h"

#include <stdlib.h>
#include <string.h>

#include "base/duration.h"
#include "base/util.h"

#define NS_PER_DAY (86400 * NS_PER_S)

/* For a recording that began at 14:03, "14:00" means its start, and not 14:00 on the next day. */
#define LEAD_NS (3600 * NS_PER_S)

/* What follows the time of day: ".250", then "Z", "UTC" or "+02:00". */
static bool trimmings_parse(const char *text, int64_t *shift_ns)
{
	struct tm zone = { 0 };
	char *end;

	*shift_ns = 0;
	if (*text == '.') {
		*shift_ns = (int64_t)(strtod(text, &end) * NS_PER_S);
		if (end != text + 1 + strspn(text + 1, "0123456789"))
			return false;
		text = end;
	}
	text += strspn(text, " ");
	if (!*text || !strcasecmp(text, "UTC") || !strcasecmp(text, "Z"))
		return true;
	text = strptime(text, "%z", &zone);
	*shift_ns -= zone.tm_gmtoff * (int64_t)NS_PER_S;
	return text && !*text;
}

static bool clock_parse(const char *text, uint64_t start_ns, uint64_t *ns)
{
	struct tm date = { 0 }, clock = { 0 };
	const char *dated = strptime(text, "%Y-%m-%d", &date), *rest = dated ?: text;
	int64_t shift_ns;

	rest += dated && (*rest == 'T' || *rest == 't');
	if (*rest || !dated)
		rest = strptime(rest, " %H:%M", &clock);
	if (rest && *rest == ':')
		rest = strptime(rest, ":%S", &clock);
	if (!rest || !trimmings_parse(rest, &shift_ns) ||
	    (dated && (date.tm_year < 71 || date.tm_year > 300)))
		return false;
	*ns = (clock.tm_hour * 3600 + clock.tm_min * 60 + clock.tm_sec) * NS_PER_S + shift_ns;
	if (dated) {
		int day = date.tm_mday;

		*ns += timegm(&date) * NS_PER_S;
		return date.tm_mday == day; /* not 30 February */
	}
	start_ns -= LEAD_NS;
	*ns = start_ns + (*ns + 3 * NS_PER_DAY - start_ns % NS_PER_DAY) % NS_PER_DAY;
	return true;
}

/* Zero is a time since the start, though it is no duration. */
static bool is_zero(const char *text)
{
	const char *unit = text + strspn(text, "0");

	if (*unit == '.')
		unit += 1 + strspn(unit + 1, "0");
	return *text == '0' && (!strcmp(unit, "ms") || (strlen(unit) <= 1 && strchr("smh", *unit)));
}

int time_parse(const char *option, const char *text, uint64_t start_ns, uint64_t *ns,
	       struct error *error)
{
	if (is_zero(text)) {
		*ns = start_ns;
		return 0;
	}
	if (!duration_parse(option, text, ns, error)) {
		*ns += start_ns;
		return 0;
	}
	if (clock_parse(text, start_ns, ns))
		return 0;
	return error_usage(
		error,
		"%s takes a time since the start (90s), a time of day (14:05) or a date and time (2026-03-01 14:05:30), not \"%s\"",
		option, text);
}
