// SPDX-License-Identifier: MIT
/* What the page's scripts call in the WebAssembly module, to sum lines and get their view. */
#include "pgstall/report/html/arch/wasm32/module.h"

#include "base/alloc.h"
#include "pgstall/model/recording/codec.h"
#include "pgstall/report/html/view.h"

static struct interval sum;

struct interval *line_decode(const json_t *line)
{
	struct interval *interval = xcalloc(1, sizeof(*interval));

	if (!interval_decode(line, interval))
		return interval;
	line_free(interval);
	return NULL;
}

void line_free(struct interval *interval)
{
	interval_clear(interval);
	free(interval);
}

void sum_add(const struct interval *interval, enum grouping by)
{
	interval_add_by(&sum, interval, by);
}

json_t *sum_take_view(void)
{
	json_t *view;

	interval_finish(&sum);
	view = view_make(&sum);
	interval_clear(&sum);
	return view;
}

json_t *sum_take_groups(enum grouping rows)
{
	json_t *groups;

	interval_finish(&sum);
	groups = view_groups(&sum.snapshot, rows);
	interval_clear(&sum);
	return groups;
}
