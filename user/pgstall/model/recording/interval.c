// SPDX-License-Identifier: MIT
/* Adds up intervals. */
#include "pgstall/model/recording/interval.h"

#include <math.h>

#include "base/util.h"
#include "pgstall/model/groups.h"
#include "pgstall/model/merge.h"

const uint64_t rollup_spans[ROLLUP_LEVELS] = { 10, 60, 600, 3600 };

void vitals_add(struct vitals *to, const struct vitals *from)
{
	to->counted_ns += from->counted_ns;
	to->transactions += from->transactions;
	to->stalled_ns += from->stalled_ns;
	to->autovacuum_ns += from->autovacuum_ns;
	to->dirty_readings += from->dirty_readings;
	to->dirty_bytes = MAX(to->dirty_bytes, from->dirty_bytes);
	to->cpu_ns += from->cpu_ns;
	to->cpu_busy_ns += from->cpu_busy_ns;
	to->cpu_iowait_ns += from->cpu_iowait_ns;
	to->cpu_steal_ns += from->cpu_steal_ns;
}

double vitals_rate(const struct vitals *vitals)
{
	return vitals->counted_ns
		       ? (double)vitals->transactions * NS_PER_S / (double)vitals->counted_ns
		       : NAN;
}

/* A table that covers only part of a sum's time, as beside an older recording, has no true share.
 */
static void tables_narrow(struct conditions *conditions, const struct conditions *other)
{
	conditions->has_wait_events &= other->has_wait_events;
	conditions->has_lock_roots &= other->has_lock_roots;
	conditions->has_sessions &= other->has_sessions;
	conditions->has_profile &= other->has_profile;
	conditions->has_hint_spins &= other->has_hint_spins;
	conditions->basic_tracer |= other->basic_tracer;
}

void interval_add(struct interval *to, const struct interval *from)
{
	struct conditions *conditions = &to->snapshot.conditions, before = *conditions;
	bool mixed = to->span && before.hot != from->snapshot.conditions.hot;

	snapshot_merge(&to->snapshot, &to->label_bytes, &from->snapshot);
	/* Files that were recorded with different --hot can give only an estimate. */
	if (mixed) {
		conditions->hot = HOT_SAMPLED;
		conditions->has_acquires |= before.has_acquires;
		conditions->has_lookups |= before.has_lookups;
	}
	if (to->span && before.waits != conditions->waits)
		conditions->waits = WAITS_SLEEPS;
	if (to->span)
		tables_narrow(conditions, &before);
	tables_narrow(conditions, &from->snapshot.conditions);
	vitals_add(&to->vitals, &from->vitals);
	to->span += from->span;
	to->probed_cpu_ns += from->probed_cpu_ns;
}

void interval_add_by(struct interval *to, const struct interval *from, enum grouping by)
{
	struct interval grouped = *from;

	snapshot_regroup(&from->snapshot, by, &grouped.snapshot);
	interval_add(to, &grouped);
	snapshot_clear(&grouped.snapshot);
}

void interval_finish(struct interval *sum)
{
	uint64_t cpu_ns = sum->snapshot.activity.cpu_ns;

	/* The intervals that had a sampling window stand for those that had none. */
	if (sum->probed_cpu_ns && sum->probed_cpu_ns < cpu_ns)
		snapshot_scale_calls(&sum->snapshot, (double)cpu_ns / (double)sum->probed_cpu_ns);
	snapshot_finish(&sum->snapshot);
}

void interval_clear(struct interval *interval)
{
	snapshot_clear(&interval->snapshot);
	*interval = (struct interval){ 0 };
}
