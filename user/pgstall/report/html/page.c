// SPDX-License-Identifier: MIT
/* Fills the page's template with its styles, its scripts and the data. */
#include "pgstall/report/html/page.h"

#include "base/util.h"

#define EMBED(name, path)                                                                          \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");    \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_template, "user/pgstall/report/html/page.html");
EMBED(page_style, "user/pgstall/report/html/page.css");
EMBED(page_elements, "user/pgstall/report/html/elements.js");
EMBED(page_charts, "user/pgstall/report/html/charts.js");
EMBED(page_tables, "user/pgstall/report/html/tables.js");
EMBED(dygraphs_style, "dygraph.css");
EMBED(dygraphs_script, "dygraph.min.js");
EMBED(dygraphs_synchronizer, "extras/synchronizer.js");
EMBED(dygraphs_licence, "copyright");

/* In the order of the template's "@@". NULL stands for the data. */
static const char *const parts[] = {
	dygraphs_style,	       page_style,    NULL,	   dygraphs_licence, dygraphs_script,
	dygraphs_synchronizer, page_elements, page_charts, page_tables,
};

/* Inside a script element only "<" has a meaning to HTML, and in JSON it occurs only in strings. */
static int write_escaped(const char *text, size_t length, void *out)
{
	for (size_t i = 0; i < length; i++)
		if (text[i] == '<')
			fputs("\\u003c", out);
		else
			fputc(text[i], out);
	return 0;
}

void page_write(FILE *out, const json_t *data)
{
	const char *rest = page_template;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		const char *mark = strstr(rest, "@@");

		fwrite(rest, 1, mark - rest, out);
		if (parts[i])
			fputs(parts[i], out);
		else
			json_dump_callback(data, write_escaped, out,
					   JSON_COMPACT | JSON_REAL_PRECISION(6));
		rest = mark + 2;
	}
	fputs(rest, out);
}
