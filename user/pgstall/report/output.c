// SPDX-License-Identifier: MIT
/* Chooses a report's format. */
#include "pgstall/report/output.h"

#include "pgstall/model/groups.h"

const char *const format_names[FORMAT_COUNT] = {
	[FORMAT_TEXT] = "text",
	[FORMAT_JSON] = "json",
	[FORMAT_CSV] = "csv",
	[FORMAT_FOLDED] = "folded",
	[FORMAT_FOLDED_CPU] = "folded-cpu",
};

void output_text(FILE *out, const struct snapshot *snapshot, const struct output_options *options)
{
	bool grouped = snapshot->conditions.by > BY_CLASS;
	struct snapshot locks;

	if (grouped)
		snapshot_regroup(snapshot, BY_LOCK, &locks);
	(options->verbose ? output_text_verbose
			  : output_text_brief)(out, snapshot, grouped ? &locks : snapshot, options);
	if (grouped)
		snapshot_clear(&locks);
}

void output_report(FILE *out, const struct snapshot *snapshot, const struct output_options *options,
		   bool first)
{
	if (options->format == FORMAT_JSON) {
		output_json(out, snapshot);
	} else if (options->format == FORMAT_FOLDED) {
		output_folded(out, snapshot);
	} else if (options->format == FORMAT_FOLDED_CPU) {
		output_folded_cpu(out, snapshot);
	} else if (options->format == FORMAT_CSV) {
		if (first)
			output_csv_header(out);
		output_csv(out, snapshot);
	} else {
		if (!first)
			fputc('\n', out);
		output_text(out, snapshot, options);
	}
}
