// SPDX-License-Identifier: MIT
/* Writes a snapshot's verdict. */
#include "pgstall/report/write_verdict.h"

#include <math.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/lock_roots.h"
#include "pgstall/report/verdict/prose.h"

/* Paragraphs hang beside their labels. */
#define LABEL_COLUMNS 10

static const char *const part_headings[PART_COUNT] = {
	[PART_CPU] = "ON CPU",
	[PART_RUNQUEUE] = "RUN QUEUE",
	[PART_LOCKS] = "LIGHT LOCKS",
	[PART_HEAVYWEIGHT] = "HEAVY",
	[PART_IO] = "I/O",
	[PART_CLIENT] = "CLIENT",
	[PART_IDLE] = "IDLE",
	[PART_OTHER] = "OTHER",
};

static int part_columns(enum time_part part)
{
	return 1 + MAX((int)strlen(part_headings[part]) + 1, 6);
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
	fprintf(out, "%-12s", label);
	for (int part = 0; part < PART_COUNT; part++)
		fprintf(out, "%*s", part_columns(part),
			format_marked(part_is_estimate(verdict, part) ? "~" : "",
				      format(whole > 0 ? verdict->part_ns[part] / whole : NAN))
				.text);
	fputc('\n', out);
}

void write_time_parts(FILE *out, const struct snapshot *snapshot)
{
	struct verdict verdict;

	verdict_reach(snapshot, &verdict);
	fprintf(out, "%-12s", "TIME");
	for (int part = 0; part < PART_COUNT; part++)
		fprintf(out, "%*s", part_columns(part), part_headings[part]);
	fputc('\n', out);
	write_parts(out, "backend time", &verdict, verdict.backend_ns, format_share);
	write_parts(out, "backends", &verdict, (double)snapshot->length_ns, format_backends);
}

/* Empty if the finding is about no one object. */
static struct label object_label(const struct snapshot *snapshot, const struct finding *finding)
{
	struct label label = { "" }, object;

	if (finding->page)
		return page_label(snapshot, finding->page);
	if (finding->root)
		return lock_root_object(snapshot, finding->root);
	if (finding->tag) {
		object = tag_object(snapshot, finding->tag);
		snprintf(label.text, sizeof(label.text), "%s locks%s%.200s", finding->tag->type,
			 object.text[0] ? " on " : "", object.text);
	}
	return label;
}

/* Writes a paragraph beside its label, unless `out` is NULL. Returns how many lines it takes. */
static int write_hanging(FILE *out, const char *label, const char *text)
{
	char *wrapped;
	size_t size;
	FILE *memory = open_memstream(&wrapped, &size);
	int lines = 0;

	if (!memory)
		out_of_memory();
	write_wrapped(memory, LABEL_COLUMNS, "%s", text);
	if (fclose(memory))
		out_of_memory();
	for (size_t i = 0; i < size; i++)
		lines += wrapped[i] == '\n';
	if (out && size)
		fprintf(out, "%-*s%s", LABEL_COLUMNS, label, wrapped + LABEL_COLUMNS);
	free(wrapped);
	return lines;
}

/* Drops the last sentence, or from a lone sentence the last word. */
static void shorten(char *text)
{
	char *stop = NULL, *space = strrchr(text, ' ');

	for (char *next = text; (next = strstr(next, ". ")); next++)
		stop = next;
	if (stop)
		stop[1] = 0;
	else if (space && strlen(space) > strlen(".."))
		memcpy(space, "..", sizeof(".."));
	else
		*(space ? space : text) = 0;
}

struct paragraph {
	const char *label;
	struct prose prose;
	int lines; /* that it may take */
};

enum {
	HEADLINE,
	EVIDENCE,
	WHERE,
	WHO,
	NEXT,
	ALSO,
	PARAGRAPH_COUNT
};

static void add_unexplained(struct prose *prose, const struct verdict *verdict)
{
	const char *opening = "Cause unknown: ";

	for (size_t i = 0; i < verdict->unexplained_count; i++) {
		const struct unexplained *wait = &verdict->unexplained[i];

		if (wait->is_finding)
			continue;
		prose_add(prose, "%s%s (%s).", opening, wait->name, format_share(wait->share).text);
		opening = "";
	}
}

static void paragraphs_of_finding(const struct snapshot *snapshot, const struct finding *finding,
				  struct paragraph *paragraphs)
{
	paragraphs[EVIDENCE] = (struct paragraph){ "Evidence", finding->evidence, 0 };
	paragraphs[WHERE] = (struct paragraph){ .label = "Where" };
	prose_add(&paragraphs[WHERE].prose, "%s", object_label(snapshot, finding).text);
	paragraphs[WHO] = (struct paragraph){ "Who", finding->who, 0 };
	paragraphs[NEXT] = (struct paragraph){ "Next", finding->next_step, 0 };
}

static void paragraphs_of_verdict(const struct snapshot *snapshot, const struct verdict *verdict,
				  struct paragraph *paragraphs)
{
	/* Without a finding, this one is empty. */
	paragraphs_of_finding(snapshot, &verdict->findings[0], paragraphs);
	paragraphs[HEADLINE] = (struct paragraph){ "VERDICT", verdict->summary, 0 };
	paragraphs[NEXT].prose = verdict->next_step;
	paragraphs[ALSO] = (struct paragraph){ .label = "Also" };
}

/* Hands out lines one at a time, to each paragraph in turn, so that a long one starves no other. */
static void share_lines(struct paragraph *paragraphs, int lines)
{
	static const int order[] = { HEADLINE, WHO, NEXT, EVIDENCE, WHERE, ALSO };
	int wanted[PARAGRAPH_COUNT];

	for (int i = 0; i < PARAGRAPH_COUNT; i++)
		wanted[i] = write_hanging(NULL, "", paragraphs[i].prose.text);
	for (int before = 0; lines != before;) {
		before = lines;
		for (size_t i = 0; i < ARRAY_SIZE(order) && lines > 0; i++) {
			if (paragraphs[order[i]].lines < wanted[order[i]]) {
				paragraphs[order[i]].lines++;
				lines--;
			}
		}
	}
}

int write_verdict_brief(FILE *out, const struct snapshot *snapshot, int lines)
{
	struct paragraph paragraphs[PARAGRAPH_COUNT];
	struct verdict verdict;
	int written = 0, spare = 0;

	verdict_reach(snapshot, &verdict);
	paragraphs_of_verdict(snapshot, &verdict, paragraphs);
	for (size_t i = 1; i < verdict.finding_count; i++)
		prose_add(&paragraphs[ALSO].prose, "%s (%s).", verdict.findings[i].title,
			  format_share(verdict.findings[i].share).text);
	add_unexplained(&paragraphs[ALSO].prose, &verdict);
	share_lines(paragraphs, lines);
	for (struct paragraph *next = paragraphs; next < paragraphs + PARAGRAPH_COUNT; next++) {
		int room = next->lines + spare, used;

		while (write_hanging(NULL, "", next->prose.text) > room)
			shorten(next->prose.text);
		used = write_hanging(out, next->label, next->prose.text);
		spare = room - used;
		written += used;
	}
	return written;
}

static void write_paragraphs(FILE *out, const struct paragraph *paragraphs)
{
	for (int i = HEADLINE; i <= NEXT; i++)
		write_hanging(out, paragraphs[i].label, paragraphs[i].prose.text);
}

void write_verdict(FILE *out, const struct snapshot *snapshot)
{
	struct paragraph paragraphs[PARAGRAPH_COUNT];
	struct verdict verdict;

	verdict_reach(snapshot, &verdict);
	paragraphs_of_verdict(snapshot, &verdict, paragraphs);
	write_paragraphs(out, paragraphs);
	for (size_t i = 1; i < verdict.finding_count; i++) {
		const struct finding *finding = &verdict.findings[i];

		paragraphs_of_finding(snapshot, finding, paragraphs);
		paragraphs[HEADLINE] = (struct paragraph){ .label = "Also" };
		prose_add(&paragraphs[HEADLINE].prose, "%s: %s of the working time.",
			  finding->title, format_share(finding->share).text);
		fputc('\n', out);
		write_paragraphs(out, paragraphs);
	}
	add_unexplained(&paragraphs[ALSO].prose, &verdict);
	if (paragraphs[ALSO].prose.text[0])
		fputc('\n', out);
	write_hanging(out, "Also", paragraphs[ALSO].prose.text);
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
				     part_is_estimate(verdict, part)));
	}
	return object;
}

static json_t *json_of_finding(const struct snapshot *snapshot, const struct finding *finding)
{
	struct label object = object_label(snapshot, finding);

	/* Cutting a label to size can split a character. */
	text_clean(object.text, sizeof(object.text), object.text, sizeof(object.text));
	return json_pack("{ss ss so so ss ss? ss? so ss}", "id", finding->id, "title",
			 finding->title, "wait_ns", json_of_whole(finding->wait_ns), "share",
			 json_of_share(finding->share, 1), "evidence", finding->evidence.text,
			 "object", object.text[0] ? object.text : NULL, "who",
			 finding->who.text[0] ? finding->who.text : NULL, "pid",
			 json_of_whole(finding->pid ? (double)finding->pid : NAN), "next_step",
			 finding->next_step.text);
}

static json_t *json_of_unexplained(const struct verdict *verdict)
{
	json_t *array = json_checked(json_array());

	for (size_t i = 0; i < verdict->unexplained_count; i++) {
		const struct unexplained *wait = &verdict->unexplained[i];

		array_put(array, json_pack("{ss so so}", "name", wait->name, "wait_ns",
					   json_of_whole(wait->wait_ns), "share",
					   json_of_share(wait->share, 1)));
	}
	return array;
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
	return json_checked(json_pack("{so so ss ss ss? so so}", "time", json_of_time(&verdict),
				      "working_ns", json_of_whole(verdict.working_ns), "bottleneck",
				      bottleneck_names[verdict.bottleneck], "summary",
				      verdict.summary.text, "next_step",
				      verdict.next_step.text[0] ? verdict.next_step.text : NULL,
				      "findings", json_of_findings(snapshot, &verdict),
				      "unexplained", json_of_unexplained(&verdict)));
}
