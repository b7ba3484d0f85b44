// SPDX-License-Identifier: MIT
/* A report as folded stacks, which flame-graph tools read: "outer;inner;lock nanoseconds". */
#include <inttypes.h>

#include "pgstall/model/labels.h"
#include "pgstall/report/describe.h"
#include "pgstall/report/output.h"

static void write_frame(FILE *out, const char *text)
{
	for (; *text; text++)
		fputc(*text == ';' ? ',' : *text, out);
}

void output_folded(FILE *out, const struct snapshot *snapshot)
{
	enum grouping by = snapshot->conditions.by;
	const struct lock_row *row;

	for_each_row(row, snapshot->locks) {
		const char *stack = snapshot_text(snapshot, row->key.waiter.stack);

		if (!row->waits.wait_ns && !row->waits.open_ns)
			continue;
		if (stack) {
			fprintf(out, "%s;", stack);
		} else if (by > BY_CLASS) {
			write_frame(out, who_label(snapshot, &row->key.waiter, by).text);
			fputc(';', out);
		}
		fprintf(out, "%s:", lock_kinds[row->key.kind].name);
		write_frame(out, row->key.name);
		fprintf(out, " %" PRIu64 "\n", row->waits.wait_ns + row->waits.open_ns);
	}
}
