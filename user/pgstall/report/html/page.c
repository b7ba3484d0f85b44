// SPDX-License-Identifier: MIT
/* Fills the page's template with its styles, its scripts, its module and the data. */
#include "pgstall/report/html/page.h"

#include "base/util.h"
#include "pgstall/report/html/pack.h"

/* A file's bytes run from `name` to `name_end`, where a NUL follows them. */
#define EMBED(name, path)                                                                          \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n" #name                    \
		"_end: .byte 0\n.popsection");                                                     \
	extern const char(name)[] __attribute__((visibility("hidden"))),                           \
		name##_end[] __attribute__((visibility("hidden")))

#define HERE "user/pgstall/report/html/"

EMBED(page_template, HERE "page.html");
EMBED(page_style, HERE "page.css");
EMBED(page_elements, HERE "elements.js");
EMBED(page_module, HERE "module.js");
EMBED(page_lines, HERE "lines.js");
EMBED(page_series, HERE "series.js");
EMBED(page_charts, HERE "charts.js");
EMBED(page_cursor, HERE "cursor.js");
EMBED(page_summary, HERE "summary.js");
EMBED(page_table, HERE "table.js");
EMBED(page_tables, HERE "tables.js");
EMBED(page_main, HERE "main.js");
EMBED(page_wasm, PAGE_WASM);
EMBED(wasi_licence, WASI_LICENCE);
EMBED(dygraphs_style, DYGRAPHS "/dygraph.css");
EMBED(dygraphs_script, DYGRAPHS "/dygraph.min.js");
EMBED(dygraphs_licence, DYGRAPHS_DOC "/copyright");

/* In the order of the template's "@@". NULL stands for the data. */
static const char *const parts[] = {
	dygraphs_style,	 page_style,	NULL,	     page_wasm,	  dygraphs_licence, wasi_licence,
	dygraphs_script, page_elements, page_module, page_lines,  page_series,	    page_charts,
	page_cursor,	 page_summary,	page_table,  page_tables, page_main,
};

/* Inside a script element only "<" has a meaning to HTML, and in JSON it occurs only in strings. */
static int write_escaped(const char *text, size_t length, void *out)
{
	for (const char *bracket; (bracket = memchr(text, '<', length)); text = bracket + 1) {
		fwrite(text, 1, bracket - text, out);
		fputs("\\u003c", out);
		length -= bracket + 1 - text;
	}
	fwrite(text, 1, length, out);
	return 0;
}

static void module_write(FILE *out)
{
	char *text = base64_of((const unsigned char *)page_wasm,
			       (uintptr_t)page_wasm_end - (uintptr_t)page_wasm);

	fputs(text, out);
	free(text);
}

void page_write(FILE *out, const json_t *data)
{
	const char *rest = page_template;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		const char *mark = strstr(rest, "@@");

		fwrite(rest, 1, mark - rest, out);
		if (parts[i] == page_wasm)
			module_write(out);
		else if (parts[i])
			fputs(parts[i], out);
		else
			json_dump_callback(data, write_escaped, out,
					   JSON_COMPACT | JSON_REAL_PRECISION(12));
		rest = mark + 2;
	}
	fputs(rest, out);
}
