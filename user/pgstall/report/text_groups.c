// SPDX-License-Identifier: MIT
/* The table of a text report that sets those who cause waiting beside those who suffer it. */
#include "pgstall/report/text_groups.h"

#include <ctype.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/model/groups.h"
#include "pgstall/report/describe.h"
#include "pgstall/report/overhead.h"

#define GROUP_COLUMNS 41
#define LOCK_COLUMNS 19
#define GROUP_FORMAT " %7s %5s %7s %6s %8s "

void write_groups(FILE *out, const struct snapshot *snapshot, size_t top)
{
	enum grouping by = snapshot->conditions.by;
	size_t count;
	struct group *groups = snapshot_groups(snapshot, &count);
	const struct lock_row *row;
	char heading[16] = "";
	double all_ns = snapshot_examined_ns(snapshot);

	for (size_t i = 0; grouping_names[by][i]; i++)
		heading[i] = (char)toupper(grouping_names[by][i]);
	if (count)
		fprintf(out, "\n%-*s" GROUP_FORMAT "%s\n", GROUP_COLUMNS, heading, "CAUSED",
			"SHARE", "WAITED", "WAITS", "ACQUIRES", "MAINLY ON");
	for (const struct group *group = groups; group < groups + MIN(count, top); group++) {
		double caused_ns = group_caused_ns(snapshot, group);

		row = group->held_ns > group->wait_ns ? group->most_held : group->most_waited;
		write_fitted(out, who_label(snapshot, &group->who, by).text, GROUP_COLUMNS);
		fprintf(out, GROUP_FORMAT,
			format_marked(detail_mark(snapshot), format_ns(caused_ns)).text,
			format_marked(*detail_mark(snapshot) ? "~" : "",
				      format_share(all_ns > 0 ? caused_ns / all_ns : NAN))
				.text,
			format_ns((double)group->wait_ns).text,
			format_count((double)group->waits).text,
			format_marked(calls_mark(snapshot),
				      format_count(group_acquires(snapshot, group)))
				.text);
		write_fitted(out, row ? row->key.name : "", LOCK_COLUMNS);
		fputc('\n', out);
	}
	write_omitted(out, count, top);
	free(groups);
}
