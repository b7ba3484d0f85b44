// SPDX-License-Identifier: MIT
/* Parses durations. */
#include "base/duration.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define LONGEST_SECONDS (10 * 365 * 86400.0)

static const struct {
	const char *names;
	double seconds;
} units[] = {
	{ " ms msec msecs millisecond milliseconds ", 0.001 },
	{ " s sec secs second seconds ", 1 },
	{ " m min mins minute minutes ", 60 },
	{ " h hr hrs hour hours ", 3600 },
	{ " d day days ", 86400 },
};

/* Reads a unit's name and returns its length in seconds, or 0. */
static double unit_read(const char **text)
{
	char word[16] = " ";
	size_t length = 1;

	while (isalpha((unsigned char)**text) && length < sizeof(word) - 2)
		word[length++] = (char)tolower(*(*text)++);
	word[length] = ' ';
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strstr(units[i].names, word))
			return units[i].seconds;
	return 0;
}

/* The whole text in seconds, or 0. */
static double seconds_read(const char *text)
{
	double total = 0;

	for (int part = 0; *(text += strspn(text, SPACES)); part++) {
		char *end;
		double number = strtod(text, &end), unit;

		/* strtod also takes signs, exponents, hexadecimal and "inf". */
		if (end == text || end != text + strspn(text, DIGITS "."))
			return 0;
		text = end + strspn(end, SPACES);
		/* A bare number is seconds, but what "1m30" means is a guess. */
		unit = *text || part ? unit_read(&text) : 1;
		if (unit == 0)
			return 0;
		total += number * unit;
	}
	return total;
}

int duration_parse(const char *option, const char *text, uint64_t *ns, struct error *error)
{
	double seconds = seconds_read(text);

	if (seconds < 0.001 || seconds > LONGEST_SECONDS)
		return error_usage(
			error,
			"%s takes a duration from 1ms to 10 years, such as 10, 10s, 2m or 500ms, not \"%s\"",
			option, text);
	*ns = (uint64_t)(seconds * NS_PER_S + 0.5);
	return 0;
}
