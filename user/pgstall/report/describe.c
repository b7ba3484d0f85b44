// SPDX-License-Identifier: MIT
/* Describes locks, objects and groups in words. */
#include "pgstall/report/describe.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/model/labels.h"

/* The fourth field of an advisory lock's tag says whether its key is one number or two. */
#define ADVISORY_ONE_KEY 1

#define CALLERS_SHOWN 3

struct label label_of(const char *format, ...)
{
	struct label label;
	va_list args;

	va_start(args, format);
	text_format(label.text, sizeof(label.text), format, args);
	va_end(args);
	return label;
}

bool label_extend(struct label *label, const char *part, int columns)
{
	struct label longer = label_of("%s%s%s", label->text, label->text[0] ? ", " : "", part);

	if ((int)strlen(longer.text) <= columns)
		*label = longer;
	else if (!label->text[0])
		*label = label_of("%.*s..", columns - 2, part);
	return (int)strlen(longer.text) <= columns;
}

struct cell format_average(double processes)
{
	struct cell cell;

	if (isnan(processes) || processes >= 99.95 || processes == 0)
		return format_count(processes);
	snprintf(cell.text, sizeof(cell.text), processes < 0.005 ? "<.01" : "%.*f",
		 processes < 0.995 ? 2 : 1, processes);
	return cell;
}

struct cell format_clock(uint64_t ns)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct cell cell;
	struct tm parts;

	strftime(cell.text, sizeof(cell.text), "%T", localtime_r(&seconds, &parts));
	return cell;
}

double average_over(const struct snapshot *snapshot, double ns)
{
	return snapshot->length_ns ? ns / (double)snapshot->length_ns : NAN;
}

struct label lock_label(const struct lock_key *key)
{
	if (key->folded)
		return label_of("%s[*]", key->name);
	if (key->partition >= 0)
		return label_of("%s[%d]", key->name, key->partition);
	return label_of("%s", key->name);
}

struct label lock_place(const struct lock_key *key)
{
	const char *kind = lock_kinds[key->kind].words;
	const char *slash = strrchr(key->file, '/');

	if (key->function[0] && !key->file[0])
		return label_of("%s in %s", kind, key->function);
	if (key->function[0])
		return label_of("%s in %s (%s:%u)", kind, key->function,
				slash ? slash + 1 : key->file, key->line);
	if (key->address)
		return label_of("%s at 0x%" PRIx64, kind, key->address);
	return label_of("%s", kind);
}

struct label wait_event_label(const struct wait_event_key *key)
{
	if (!strcmp(key->name, WAIT_EVENT_NONE))
		return label_of("(asleep in no event)");
	if (!key->type[0] || !strcmp(key->type, key->name))
		return label_of("%s", key->name);
	return label_of("%s:%s", key->type, key->name);
}

const char *fork_name(uint32_t fork)
{
	static const char *const names[] = { "main", "fsm", "vm", "init" };

	return fork < ARRAY_SIZE(names) ? names[fork] : "unknown";
}

static struct label name_or_number(const struct snapshot *snapshot, struct name_key key)
{
	const char *name = snapshot_name(snapshot, key);

	return name ? label_of("%s", name) : label_of("%" PRIu64, key.id);
}

struct label page_label(const struct snapshot *snapshot, const struct page *page)
{
	struct name_key key = name_key_of_page(page);

	if (!snapshot_name(snapshot, key))
		key.kind = NAME_CACHED_FILE;
	return label_of(
		"block %u%s%s of %s%s, %s%s", page->block, page->fork ? " in the " : "",
		page->fork ? fork_name(page->fork) : "",
		snapshot_name(snapshot, key) ? "" : "relfilenode ",
		name_or_number(snapshot, key).text, page->database ? "database " : "shared",
		page->database
			? name_or_number(snapshot, name_key_of(NAME_DATABASE, page->database)).text
			: "");
}

struct label tag_object(const struct snapshot *snapshot, const struct lock_tag *tag)
{
	const uint32_t *field = tag->fields;
	struct name_key key;

	if (tag_is_sum(tag))
		return (struct label){ "" };
	if (name_key_of_tag(tag, &key)) {
		struct label relation = name_or_number(snapshot, key);

		if (!strcmp(tag->type, "tuple"))
			return label_of("%s (%u,%u)", relation.text, field[2], field[3]);
		return strcmp(tag->type, "page") ? relation
						 : label_of("%s (%u)", relation.text, field[2]);
	}
	if (!strcmp(tag->type, "transactionid") || !strcmp(tag->type, "frozenid"))
		return label_of("%u", field[0]);
	if (!strcmp(tag->type, "virtualxid") || !strcmp(tag->type, "spectoken"))
		return label_of("%u/%u", field[0], field[1]);
	if (!strcmp(tag->type, "advisory"))
		return field[3] == ADVISORY_ONE_KEY
			       ? label_of("%" PRId64,
					  (int64_t)((uint64_t)field[1] << 32 | field[2]))
			       : label_of("%d,%d", (int32_t)field[1], (int32_t)field[2]);
	return label_of("%u/%u/%u/%u", field[0], field[1], field[2], field[3]);
}

/* Puts the innermost caller first, because a label that is cut to fit keeps its start. */
static struct label callers_label(const char *stack)
{
	struct label label = { "" };
	size_t left = strlen(stack);

	for (int shown = 0; left && shown < CALLERS_SHOWN; shown++) {
		const char *separator = memrchr(stack, ';', left);
		const char *frame = separator ? separator + 1 : stack;

		label = label_of("%s%s%.*s", label.text, shown ? " < " : "",
				 (int)(stack + left - frame), frame);
		left = separator ? (size_t)(separator - stack) : 0;
	}
	return label;
}

struct label who_label(const struct snapshot *snapshot, const struct who *who, enum grouping by)
{
	const char *query = snapshot_name(snapshot, name_key_of(NAME_QUERY, who->query_id));

	if (by == BY_QUERY && who->query_id)
		return label_of("%" PRId64 "%s%s", (int64_t)who->query_id, query ? " " : "",
				query ? query : "");
	if (by == BY_DATABASE && who->database)
		return name_or_number(snapshot, name_key_of(NAME_DATABASE, who->database));
	if (by == BY_USER && who->user)
		return name_or_number(snapshot, name_key_of(NAME_USER, who->user));
	if (by == BY_BACKEND && snapshot_text(snapshot, who->backend_type))
		return label_of("%s", snapshot_text(snapshot, who->backend_type));
	if (by == BY_CALLER && snapshot_text(snapshot, who->stack))
		return callers_label(snapshot_text(snapshot, who->stack));
	if (by == BY_APPLICATION && snapshot_text(snapshot, who->application))
		return label_of("%s", *snapshot_text(snapshot, who->application)
					      ? snapshot_text(snapshot, who->application)
					      : "(no name)");
	if (by == BY_CLIENT && snapshot_text(snapshot, who->client))
		return label_of("%s", snapshot_text(snapshot, who->client));
	return who->others ? (struct label){ OTHERS } : (struct label){ "n/a" };
}
