// SPDX-License-Identifier: MIT
/* Writes a snapshot's verdict. */
#include "pgstall/report/write_verdict.h"

#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/describe.h"
#include "pgstall/report/verdict/verdict.h"

#define ROW_LABEL "%-12s"

static const char *const part_headings[PART_COUNT] = {
	[PART_CPU] = "ON CPU",
	[PART_RUNQUEUE] = "RUN QUEUE",
	[PART_LOCKS] = "THESE LOCKS",
	[PART_HEAVYWEIGHT] = "HEAVYWEIGHT",
	[PART_IO] = "I/O",
	[PART_CLIENT] = "CLIENT",
	[PART_IDLE] = "IDLE",
	[PART_OTHER] = "OTHER",
};

static int part_columns(enum time_part part)
{
	return 2 + MAX((int)strlen(part_headings[part]), 6);
}

static struct cell format_backends(double backends)
{
	struct cell cell;

	if (isnan(backends) || backends >= 999.95)
		return format_count(backends);
	snprintf(cell.text, sizeof(cell.text), "%.1f", backends);
	return cell;
}

static void write_parts(FILE *out, const char *label, const struct verdict *verdict, double whole,
			struct cell (*format)(double))
{
	fprintf(out, ROW_LABEL, label);
	for (int part = 0; part < PART_COUNT; part++)
		fprintf(out, "%*s", part_columns(part),
			format_marked(part >= PART_HEAVYWEIGHT ? "~" : "",
				      format(whole > 0 ? verdict->part_ns[part] / whole : NAN))
				.text);
	fputc('\n', out);
}

/* Empty if the finding is about no one object. */
static struct label object_label(const struct snapshot *snapshot, const struct finding *finding)
{
	struct label label = { "" }, object;

	if (finding->page)
		return page_label(snapshot, finding->page);
	if (finding->tag) {
		object = tag_object(snapshot, finding->tag);
		snprintf(label.text, sizeof(label.text), "%s locks%s%.200s", finding->tag->type,
			 object.text[0] ? " on " : "", object.text);
	}
	return label;
}

void write_verdict(FILE *out, const struct snapshot *snapshot)
{
	struct verdict verdict;

	verdict_reach(snapshot, &verdict);
	fprintf(out, "\n" ROW_LABEL, "VERDICT");
	for (int part = 0; part < PART_COUNT; part++)
		fprintf(out, "%*s", part_columns(part), part_headings[part]);
	fputc('\n', out);
	write_parts(out, "backend time", &verdict, verdict.backend_ns, format_share);
	write_parts(out, "backends", &verdict, (double)snapshot->length_ns, format_backends);

	fputc('\n', out);
	write_wrapped(out, 0, "%s", verdict.summary.text);
	if (verdict.next_step.text[0])
		write_wrapped(out, 0, "Next: %s", verdict.next_step.text);
	for (size_t i = 0; i < verdict.finding_count; i++) {
		const struct finding *finding = &verdict.findings[i];
		struct label object = object_label(snapshot, finding);

		fputc('\n', out);
		write_wrapped(out, 0, "%zu. %s (%s of working time)", i + 1, finding->title,
			      format_share(finding->share).text);
		write_wrapped(out, 3, "%s", finding->evidence.text);
		if (object.text[0])
			write_wrapped(out, 3, "Where: %s", object.text);
		write_wrapped(out, 3, "Next: %s", finding->next_step.text);
	}
}

static json_t *json_of_share(double part, double whole)
{
	return json_of_fraction(whole > 0 ? part / whole : NAN);
}

static json_t *json_of_time(const struct verdict *verdict)
{
	json_t *object = json_checked(json_object());

	for (int part = 0; part < PART_COUNT; part++) {
		double ns = verdict->part_ns[part];

		object_set(object, time_part_names[part],
			   json_pack("{so so sb}", "ns", json_of_whole(ns), "share",
				     json_of_share(ns, verdict->backend_ns), "estimate",
				     part >= PART_HEAVYWEIGHT));
	}
	return object;
}

static json_t *json_of_finding(const struct snapshot *snapshot, const struct finding *finding)
{
	struct label object = object_label(snapshot, finding);

	/* Cutting a label to size can split a character. */
	text_clean(object.text, sizeof(object.text), object.text, sizeof(object.text));
	return json_pack("{ss ss so so ss ss? ss}", "id", finding->id, "title", finding->title,
			 "wait_ns", json_of_whole(finding->wait_ns), "share",
			 json_of_share(finding->share, 1), "evidence", finding->evidence.text,
			 "object", object.text[0] ? object.text : NULL, "next_step",
			 finding->next_step.text);
}

static json_t *json_of_findings(const struct snapshot *snapshot, const struct verdict *verdict)
{
	json_t *array = json_checked(json_array());

	for (size_t i = 0; i < verdict->finding_count; i++)
		array_put(array, json_of_finding(snapshot, &verdict->findings[i]));
	return array;
}

json_t *json_of_verdict(const struct snapshot *snapshot)
{
	struct verdict verdict;

	verdict_reach(snapshot, &verdict);
	return json_checked(json_pack("{so so ss ss ss? so}", "time", json_of_time(&verdict),
				      "working_ns", json_of_whole(verdict.working_ns), "bottleneck",
				      bottleneck_names[verdict.bottleneck], "summary",
				      verdict.summary.text, "next_step",
				      verdict.next_step.text[0] ? verdict.next_step.text : NULL,
				      "findings", json_of_findings(snapshot, &verdict)));
}
