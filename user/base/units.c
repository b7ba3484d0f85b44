// SPDX-License-Identifier: MIT
/* Formats numbers and fits text to a terminal. */
#include "base/units.h"

#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <wchar.h>

#include "base/util.h"

#define MISSING ((struct cell){ "n/a" })

#define WIDEST_CHARACTER 2

static int line_columns = TEXT_COLUMNS;

/* Three significant digits, in the first of `units` that needs no more. */
static struct cell format_scaled(double value, const char *const *units, size_t count)
{
	struct cell cell;
	size_t unit = 0;
	int decimals;

	for (; value >= 999.5 && unit + 1 < count; unit++)
		value /= 1000;
	decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
	snprintf(cell.text, sizeof(cell.text), "%.*f%s", decimals, value, units[unit]);
	return cell;
}

struct cell format_ns(double ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	struct cell cell;

	if (isnan(ns))
		return MISSING;
	if (ns < 99999.0 * NS_PER_S)
		return format_scaled(ns, units, ARRAY_SIZE(units));
	snprintf(cell.text, sizeof(cell.text), "%.0fh", ns / NS_PER_S / 3600);
	return cell;
}

struct cell format_count(double count)
{
	static const char *const units[] = { "", "k", "M", "G", "T", "P", "E" };

	if (isnan(count))
		return MISSING;
	return format_scaled(count, units, count < 99999.5 ? 1 : ARRAY_SIZE(units));
}

struct cell format_share(double share)
{
	struct cell cell;

	if (isnan(share))
		return MISSING;
	if (share > 0 && share < 0.0005)
		return (struct cell){ "<0.1%" };
	snprintf(cell.text, sizeof(cell.text), "%.*f%%", share > 0 && share < 0.0995, share * 100);
	return cell;
}

struct cell format_instant(uint64_t ns)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct cell cell;
	struct tm parts;
	size_t length;

	length = strftime(cell.text, sizeof(cell.text), "%FT%T", gmtime_r(&seconds, &parts));
	snprintf(cell.text + length, sizeof(cell.text) - length, ".%03uZ",
		 (unsigned int)(ns % NS_PER_S / NS_PER_MS));
	return cell;
}

struct cell format_pid(pid_t pid, pid_t inner_pid)
{
	struct cell cell;

	if (inner_pid)
		snprintf(cell.text, sizeof(cell.text), "%d (%d inside)", pid, inner_pid);
	else
		snprintf(cell.text, sizeof(cell.text), "%d", pid);
	return cell;
}

struct cell format_marked(const char *mark, struct cell cell)
{
	struct cell marked;

	if (!strcmp(cell.text, MISSING.text))
		return cell;
	snprintf(marked.text, sizeof(marked.text), "%s%.32s", mark, cell.text);
	return marked;
}

void text_set_columns(int columns)
{
	line_columns = columns;
}

int text_columns(void)
{
	return line_columns;
}

/* How many bytes of `text` fit in `columns`, and how many columns they take. */
static size_t text_fit(const char *text, int columns, int *used)
{
	static locale_t utf8;
	locale_t previous;
	mbstate_t state = { 0 };
	size_t length = 0;

	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
	previous = uselocale(utf8);
	*used = 0;
	while (text[length]) {
		wchar_t character;
		ssize_t bytes = (ssize_t)mbrtowc(&character, text + length, MB_LEN_MAX, &state);
		/* What joins the previous character counts too, so that no line is long in bytes.
		 */
		int width = bytes > 0 ? MAX(wcwidth(character), 1) : 1;

		if (*used + width > columns)
			break;
		*used += width;
		length += bytes > 0 ? bytes : 1;
	}
	uselocale(previous);
	return length;
}

void write_fitted(FILE *out, const char *text, int columns)
{
	int used;
	size_t length = text_fit(text, columns, &used);
	const char *cut = text[length] ? ".." : "";

	if (*cut)
		length = text_fit(text, columns - 2, &used);
	fprintf(out, "%.*s%-*s", (int)length, text, columns - used, cut);
}

void write_omitted(FILE *out, size_t count, size_t shown)
{
	if (count > shown)
		fprintf(out, "... and %zu more (--top N shows them)\n", count - shown);
}

void write_wrapped(FILE *out, int indent, const char *format, ...)
{
	char paragraph[2048];
	const char *text = paragraph;
	va_list args;

	va_start(args, format);
	vsnprintf(paragraph, sizeof(paragraph), format, args);
	va_end(args);
	while (*text) {
		int used;
		size_t length = text_fit(text, MAX(line_columns - indent, WIDEST_CHARACTER), &used);
		const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;

		if (space && space > text)
			length = space - text;
		fprintf(out, "%*s%.*s\n", indent, "", (int)length, text);
		text += length + strspn(text + length, " ");
	}
}
