// SPDX-License-Identifier: MIT
/* Sums a snapshot's time by the name of the wait, and keeps the greatest sums. */
#include "pgstall/report/html/wait_mix.h"

#include "pgstall/model/labels.h"
#include "pgstall/report/describe.h"
#include "pgstall/report/html/pack.h"
#include "pgstall/report/verdict/time.h"
#include "pgstall/report/verdict/waits.h"

/* No time can exceed this, and it still fits a sum's integer. */
#define LONGEST_NS 1e18

static struct wait_mix mix_of(const struct snapshot *snapshot, uint64_t over_ns,
			      struct snapshot *names)
{
	struct wait_mix mix = { .total = over_ns ? 0 : NAN };
	size_t count;
	struct active_wait *waits = active_waits(snapshot, &count);

	for (size_t i = 0; over_ns && i < count && waits[i].ns; i++) {
		float sessions = (float)waits[i].ns / (float)over_ns;

		mix.total += sessions;
		if (i >= MIX_WAITS)
			continue;
		mix.waits[i].name = snapshot_intern(
			names, label_of("%s", wait_label(&waits[i].wait).text).text);
		mix.waits[i].sessions = sessions;
	}
	free(waits);
	return mix;
}

struct wait_mix mix_of_sessions(const struct snapshot *snapshot, struct snapshot *names)
{
	return mix_of(snapshot, snapshot->activity.tallies[TALLY_SAMPLED_NS], names);
}

/* The sums are the session rows of a snapshot that has nothing else. */
static void sum_add(struct snapshot *sums, const char *type, const char *name, double ns)
{
	struct active_key key = { 0 };
	struct active_row *row;

	snprintf(key.wait.type, sizeof(key.wait.type), "%s", type);
	snprintf(key.wait.name, sizeof(key.wait.name), "%.63s", name);
	row = row_get(&session_rows, sums, &key);
	row->active_ns += (uint64_t)fmin(fmax(ns, 0), LONGEST_NS);
}

static void light_locks_add(struct snapshot *sums, const struct snapshot *snapshot,
			    const struct verdict *verdict)
{
	struct wait_list list = waits_list(snapshot, verdict);

	for_each_wait(wait, &list)
		if (wait->key)
			sum_add(sums, lock_kinds[wait->key->kind].queues ? "LWLock" : "Spinlock",
				wait->name.text, wait->ns);
	free(list.waits);
}

static struct wait_mix mix_of_verdict(const struct snapshot *snapshot, bool only_locks,
				      struct snapshot *names)
{
	static const char *const parts[PART_COUNT] = {
		[PART_CPU] = WAIT_CPU, [PART_RUNQUEUE] = WAIT_CPU,   [PART_HEAVYWEIGHT] = "Lock",
		[PART_IO] = "IO",      [PART_OTHER] = "Other waits",
	};
	struct snapshot sums = { 0 };
	struct verdict verdict = { 0 };
	struct wait_mix mix;

	verdict_split_time(snapshot, &verdict);
	light_locks_add(&sums, snapshot, &verdict);
	for (int part = 0; part < PART_COUNT && !only_locks; part++)
		if (parts[part])
			sum_add(&sums, parts[part], parts[part], verdict.part_ns[part]);
	mix = mix_of(&sums, snapshot->length_ns, names);
	snapshot_clear(&sums);
	return mix;
}

struct wait_mix mix_of_light_locks(const struct snapshot *snapshot, struct snapshot *names)
{
	return mix_of_verdict(snapshot, true, names);
}

struct wait_mix mix_of_working_time(const struct snapshot *snapshot, struct snapshot *names)
{
	return mix_of_verdict(snapshot, false, names);
}

void mix_write(FILE *out, const struct wait_mix *mix)
{
	fputc('[', out);
	pack_number(out, mix->total, "");
	for (size_t i = 0; i < MIX_WAITS && mix->waits[i].name; i++) {
		fprintf(out, ",%u,", mix->waits[i].name);
		pack_number(out, mix->waits[i].sessions, "");
	}
	fputc(']', out);
}
