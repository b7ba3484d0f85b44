// SPDX-License-Identifier: MIT
/* For each line "Type Name" of input, prints the finding for a server that only waits for that. */
#include <stdio.h>

#include "base/util.h"
#include "pgstall/report/verdict/verdict.h"

int main(void)
{
	static struct verdict verdict;
	struct wait_event_key key;

	while (scanf("%15s %95s", key.type, key.name) == 2) {
		struct snapshot snapshot = { .conditions.has_wait_events = true,
					     .length_ns = NS_PER_S,
					     .backend_ns = 10 * NS_PER_S };
		struct wait_event_row *row = snapshot_wait_event(&snapshot, key.type, key.name);

		row->ns = snapshot.backend_ns;
		row->waits = 1000;
		row->max_ns = row->ns / row->waits;
		snapshot_finish(&snapshot);
		verdict_reach(&snapshot, &verdict);
		printf("%s\n", verdict.finding_count ? verdict.findings[0].id : "-");
		snapshot_clear(&snapshot);
	}
	return 0;
}
