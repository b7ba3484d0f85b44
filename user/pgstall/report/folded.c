// SPDX-License-Identifier: MIT
/* Waits, or time on a CPU, as the folded stacks that flame-graph tools read: "outer;inner ns". */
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

/* Without --by caller, a stack is only the function under the name of its file. */
static void write_functions(FILE *out, const struct snapshot *snapshot)
{
	const struct profile_row *row;

	for_each_row(row, snapshot->profile) {
		if (!row->own.samples)
			continue;
		write_frame(out, row->key.file);
		fputs(row->key.file[0] ? ";" : "", out);
		write_frame(out, row->key.function);
		fprintf(out, " %.0f\n", row->own.usage.ns);
	}
}

void output_folded_cpu(FILE *out, const struct snapshot *snapshot)
{
	const struct cpu_stack_row *row;

	if (snapshot->conditions.by != BY_CALLER) {
		write_functions(out, snapshot);
		return;
	}
	for_each_row(row, snapshot->cpu_stacks)
		fprintf(out, "%s %" PRIu64 "\n", snapshot_text(snapshot, row->key.stack) ?: OTHERS,
			row->cpu_ns);
}
