// SPDX-License-Identifier: MIT
/* The table of a text report that sets those who cause waiting beside those who suffer it. */
#include "pgstall/report/text_groups.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/model/groups.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/describe.h"
#include "pgstall/report/overhead.h"

#define GROUP_COLUMNS 41
#define ACTIVE_COLUMNS 8
#define LOCK_COLUMNS 19
#define GROUP_FORMAT " %7s %5s %7s %6s %8s "

/* Without a login, a query's text can still be among the sampled statements. */
static struct label group_label(const struct snapshot *snapshot, const struct who *who)
{
	struct label label = who_label(snapshot, who, snapshot->conditions.by);
	const struct active_row *row;

	if (!who->query_id || snapshot_name(snapshot, name_key_of(NAME_QUERY, who->query_id)))
		return label;
	for_each_row(row, snapshot->statements) {
		if (row->key.owner.who.query_id != who->query_id || !row->key.owner.text[0])
			continue;
		snprintf(label.text, sizeof(label.text), "%" PRId64 " %.*s", (int64_t)who->query_id,
			 GROUP_COLUMNS, row->key.owner.text);
		break;
	}
	return label;
}

/* The lock that it held or waited for most, unless more of its time went on something else. */
static void write_main_cause(FILE *out, const struct group *group)
{
	const struct lock_row *row =
		group->held_ns > group->wait_ns ? group->most_held : group->most_waited;

	if (group->main_wait.ns > MAX(group->held_ns, group->wait_ns) &&
	    strcmp(group->main_wait.wait.type, "LWLock") != 0)
		write_fitted(out, wait_label(&group->main_wait.wait).text, LOCK_COLUMNS);
	else
		write_fitted(out, row ? row->key.name : group->main_wait.wait.name, LOCK_COLUMNS);
}

static void write_group(FILE *out, const struct snapshot *snapshot, const struct group *group,
			int active_columns)
{
	double caused_ns = group_caused_ns(snapshot, group),
	       all_ns = snapshot_examined_ns(snapshot);

	write_fitted(out, group_label(snapshot, &group->who).text, GROUP_COLUMNS - active_columns);
	if (active_columns)
		fprintf(out, "%*s", active_columns,
			format_marked("~", format_ns((double)group->active_ns)).text);
	fprintf(out, GROUP_FORMAT, format_marked(detail_mark(snapshot), format_ns(caused_ns)).text,
		format_marked(*detail_mark(snapshot) ? "~" : "",
			      format_share(all_ns > 0 ? caused_ns / all_ns : NAN))
			.text,
		format_ns((double)group->wait_ns).text, format_count((double)group->waits).text,
		format_marked(calls_mark(snapshot), format_count(group_acquires(snapshot, group)))
			.text);
	write_main_cause(out, group);
	fputc('\n', out);
}

void write_groups(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const char *name = grouping_names[snapshot->conditions.by];
	/* A query needs the room for its text, and the table of statements has its active time. */
	bool with_active = groups_have_active_time(snapshot) && snapshot->conditions.by != BY_QUERY;
	int active_columns = with_active ? ACTIVE_COLUMNS : 0;
	size_t count;
	struct group *groups = snapshot_groups(snapshot, &count);
	char heading[16] = "";

	for (size_t i = 0; name[i]; i++)
		heading[i] = (char)toupper(name[i]);
	if (count)
		fprintf(out, "\n%-*s%*s" GROUP_FORMAT "%s\n", GROUP_COLUMNS - active_columns,
			heading, active_columns, active_columns ? "ACTIVE" : "", "CAUSED", "SHARE",
			"WAITED", "WAITS", "ACQUIRES", "MAINLY ON");
	for (size_t i = 0; i < MIN(count, top); i++)
		write_group(out, snapshot, &groups[i], active_columns);
	write_omitted(out, count, top);
	free(groups);
}
