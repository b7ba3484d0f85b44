// SPDX-License-Identifier: MIT
/* Describes who others waited behind for a heavyweight lock. */
#include "pgstall/report/lock_roots.h"

#include <stdarg.h>

#include "base/text.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/labels.h"

#define LINES_PER_ROW 3
#define DOINGS_SHOWN 2

const char *const root_doing_words[ROOT_DOING_COUNT] = {
	[ROOT_UNKNOWN] = "not seen",
	[ROOT_RUNNING] = "running",
	[ROOT_IDLE_IN_TRANSACTION] = "idle in transaction",
	[ROOT_IDLE] = "idle",
	[ROOT_PREPARED] = "prepared",
	[ROOT_FLUSHING_WAL] = "flushing WAL",
	[ROOT_AWAITING_STANDBY] = "awaiting a standby",
	[ROOT_IN_IO] = "in I/O",
	[ROOT_IN_LWLOCK] = "awaiting an LWLock",
	[ROOT_IN_OTHER_WAIT] = "in other waits",
	[ROOT_DEADLOCKED] = "deadlocked",
};

void label_add(struct label *label, const char *format, ...)
{
	size_t length = strlen(label->text);
	va_list args;

	va_start(args, format);
	text_format(label->text + length, sizeof(label->text) - length, format, args);
	va_end(args);
}

struct label heavy_object_label(const struct snapshot *snapshot, enum heavy_cause cause,
				const struct lock_tag *object)
{
	/* What goes before the object, and what stands for one that is not known. */
	static const char *const words[HEAVY_CAUSE_COUNT][2] = {
		[CAUSE_RELATION] = { "", "relations" },
		[CAUSE_ROW] = { "rows of ", "rows" },
		[CAUSE_KEY] = { "a unique key in ", "a unique key" },
		[CAUSE_TRANSACTION] = { "the end of transaction ", "the end of transactions" },
		[CAUSE_EXTEND] = { "the extension of ", "the extension of relations" },
		[CAUSE_NOTIFY] = { NULL, "the NOTIFY lock" },
		[CAUSE_ADVISORY] = { "advisory lock ", "advisory locks" },
	};
	struct label label = { "" };
	struct name_key key;
	bool unnamed = name_key_of_tag(object, &key) && !snapshot_name(snapshot, key);

	if (cause == CAUSE_OTHER_LOCK && tag_is_sum(object))
		label_add(&label, "%s locks", object->type);
	else if (cause == CAUSE_OTHER_LOCK)
		label_add(&label, "%s lock %s", object->type, tag_object(snapshot, object).text);
	else if (tag_is_sum(object) || !words[cause][0])
		label_add(&label, "%s", words[cause][1]);
	else
		label_add(&label, "%s%s%s", words[cause][0], unnamed ? "relation " : "",
			  tag_object(snapshot, object).text);
	return label;
}

struct label lock_root_object(const struct snapshot *snapshot, const struct lock_root_row *row)
{
	return heavy_object_label(snapshot, row->key.cause, &row->key.object);
}

struct label heavy_locker_label(const struct heavy_locker *locker, const char *gid)
{
	struct label label = { "" };

	if (locker->state == LOCKER_PREPARED) {
		label_add(&label, "prepared transaction");
		if (gid && gid[0])
			label_add(&label, " '%s'", gid);
		return label;
	}
	if (!locker->pid)
		return (struct label){ "a process that has gone" };
	label_add(&label, "pid %s", format_pid(locker->pid, locker->inner_pid).text);
	if (locker->application[0])
		label_add(&label, " \"%s\"", locker->application);
	if (locker->backend_type[0] && strcmp(locker->backend_type, "client backend") != 0)
		label_add(&label, " (%s)", locker->backend_type);
	return label;
}

struct label heavy_locker_state(const struct heavy_locker *locker)
{
	struct cell age = format_ns((double)locker->transaction_ns);
	struct label label = { "" };

	if (locker->state == LOCKER_PREPARED && locker->transaction_ns) {
		label_add(&label, "prepared %s ago", age.text);
		return label;
	}
	label_add(&label, "%s", locker_state_names[locker->state] ?: "");
	if (locker->state == LOCKER_ACTIVE && locker->wait_event[0])
		label_add(&label, " in %s", locker->wait_event);
	if (locker->state && locker->transaction_ns)
		label_add(&label, ", transaction age %s", age.text);
	return label;
}

static void first_waiter_add(struct label *line, const struct lock_root_row *row)
{
	const struct lock_root_peak *peak = &row->peak;

	if (!peak->first.pid || !peak->first.mode || !heavy_modes_matter(row->key.cause))
		return;
	label_add(line, "  `- %s wants %s", heavy_locker_label(&peak->first, NULL).text,
		  heavy_mode_names[peak->first.mode]);
	if (peak->behind_first)
		label_add(line, "; %u queued behind it", peak->behind_first);
}

static void lasting_lines(struct label lines[LINES_PER_ROW], const struct snapshot *snapshot,
			  const struct lock_root_row *row)
{
	const struct lock_root_peak *peak = &row->peak;
	struct label state = heavy_locker_state(&peak->root);

	label_add(&lines[0], "%s%s%s", heavy_locker_label(&peak->root, peak->gid).text,
		  state.text[0] ? ", " : "", state.text);
	if (row->key.cause == CAUSE_TRANSACTION)
		label_add(&lines[1], "  others await%s ", row->blocked_now ? "" : "ed");
	else
		label_add(&lines[1], "  %s ", row->blocked_now ? "holds" : "held");
	if (peak->root.mode && heavy_modes_matter(row->key.cause))
		label_add(&lines[1], "%s on ", heavy_mode_names[peak->root.mode]);
	label_add(&lines[1], "%s", lock_root_object(snapshot, row).text);
	if (peak->other_roots)
		label_add(&lines[1], " with %u more", peak->other_roots);
	label_add(&lines[1], ": %s%s blocked, ~%s of waiting",
		  row->blocked_now == row->most_blocked ? "" : "up to ",
		  format_count((double)row->most_blocked).text,
		  format_ns((double)row->wait_ns).text);
	first_waiter_add(&lines[2], row);
}

static void doings_add(struct label *line, const struct lock_root_row *row)
{
	uint32_t shown = 0;

	for (int i = 0; i < DOINGS_SHOWN; i++) {
		int most = -1;

		for (int doing = 0; doing < ROOT_DOING_COUNT; doing++)
			if (!(shown >> doing & 1) && row->doing_ns[doing] > row->wait_ns / 10 &&
			    (most < 0 || row->doing_ns[doing] > row->doing_ns[most]))
				most = doing;
		if (most < 0)
			return;
		label_add(line, "%s%s %s", shown ? ", " : "  holder ", root_doing_words[most],
			  format_share((double)row->doing_ns[most] / (double)MAX(row->wait_ns, 1))
				  .text);
		shown |= 1U << most;
	}
}

static void churning_lines(struct label lines[LINES_PER_ROW], const struct snapshot *snapshot,
			   const struct lock_root_row *row)
{
	const struct lock_root_peak *peak = &row->peak;

	label_add(&lines[0], "Up to %s waited for %s, held in turn: ~%s of waiting",
		  format_count((double)row->most_blocked).text,
		  lock_root_object(snapshot, row).text, format_ns((double)row->wait_ns).text);
	doings_add(&lines[1], row);
	if (lines[1].text[0] && peak->root.pid)
		label_add(&lines[1], "; such as %s", heavy_locker_label(&peak->root, NULL).text);
	if (peak->behind_first)
		first_waiter_add(&lines[2], row);
}

static void line_write(FILE *out, const char *text)
{
	/* A text has no more columns than bytes. */
	if (strlen(text) > (size_t)text_columns())
		write_fitted(out, text, text_columns());
	else
		fputs(text, out);
	fputc('\n', out);
}

int lock_roots_write_text(FILE *out, const struct snapshot *snapshot, int most_lines)
{
	size_t left = HASH_COUNT(snapshot->lock_roots);
	const struct lock_root_row *row;
	int written = 0;

	for_each_row(row, snapshot->lock_roots) {
		struct label lines[LINES_PER_ROW] = { { "" } };
		int needed = left > 1;

		(lock_root_lasted(row) ? lasting_lines : churning_lines)(lines, snapshot, row);
		for (int i = 0; i < LINES_PER_ROW; i++)
			needed += lines[i].text[0] != '\0';
		if (written && written + needed > most_lines)
			break;
		for (int i = 0; i < LINES_PER_ROW && written < most_lines; i++) {
			if (lines[i].text[0]) {
				line_write(out, lines[i].text);
				written++;
			}
		}
		left--;
	}
	if (left && written < most_lines) {
		fprintf(out, "and %zu more, with less waiting\n", left);
		written++;
	}
	return written;
}
