// SPDX-License-Identifier: MIT
/* Appends to a paragraph of fixed size. */
#include "pgstall/report/verdict/prose.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void prose_add(struct prose *prose, const char *format, ...)
{
	size_t length = strlen(prose->text);
	va_list args;

	if (length && length + 1 < sizeof(prose->text))
		prose->text[length++] = ' ';
	va_start(args, format);
	vsnprintf(prose->text + length, sizeof(prose->text) - length, format, args);
	va_end(args);
	/* The cut may have split a character of a name. */
	text_clean(prose->text, sizeof(prose->text), prose->text, sizeof(prose->text));
}

void finding_retitle(struct finding *finding, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	text_format(finding->title, sizeof(finding->title), format, args);
	va_end(args);
}
