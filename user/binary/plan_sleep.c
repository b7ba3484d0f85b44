// SPDX-License-Identifier: MIT
/*
 * Finds where a backend waits on its semaphore. What it waits for is in its wait event, so nothing
 * more need be understood of these functions, however the compiler has inlined them.
 */
#include <string.h>

#include "binary/probe.h"
#include "base/util.h"

/* Lists the calls of, and the jumps to, a function. False if there are too many. */
static bool calls_list(struct program *program, const char *name, enum routine routine,
		       struct probe_point *points, size_t *count)
{
	uint64_t hits[PLAN_MAX_SLEEPS];
	size_t hit_count = calls_scan(program->image, name, hits, ARRAY_SIZE(hits));

	*count = 0;
	for (size_t i = 0; i < hit_count && hit_count <= ARRAY_SIZE(hits); i++) {
		struct insn insn;

		if (program_insn_around(program, hits[i], &insn) &&
		    insn_end(&insn) == hits[i] + 1 && insn.routine == routine && insn.can_probe)
			points[(*count)++] = probe_at(&insn);
	}
	return hit_count <= ARRAY_SIZE(hits);
}

static void add_sleepers(struct sleep_plan *sleeps, const struct probe_point *calls, size_t count,
			 struct symbol wrapper)
{
	for (size_t i = 0; i < count; i++)
		if (calls[i].address - wrapper.address >= wrapper.size)
			sleeps->sleepers[sleeps->sleeper_count++] = calls[i].address;
}

const char *plan_sleeps(struct program *program, struct sleep_plan *sleeps)
{
	struct probe_point calls[PLAN_MAX_SLEEPS];
	struct symbol wrapper = { 0 };
	size_t count;

	image_export(program->image, "PGSemaphoreLock", &wrapper);
	if (!calls_list(program, "sem_wait", ROUTINE_SEM_WAIT, sleeps->points,
			&sleeps->point_count) ||
	    !calls_list(program, "PGSemaphoreLock", ROUTINE_SEMAPHORE, calls, &count))
		return "the server waits on its semaphore in too many places";
	sleeps->wrapper = wrapper;
	add_sleepers(sleeps, sleeps->points, sleeps->point_count, wrapper);
	add_sleepers(sleeps, calls, count, wrapper);

	/* With System V semaphores, one function of libc both waits and posts. */
	if (!sleeps->point_count) {
		memcpy(sleeps->points, calls, count * sizeof(*calls));
		sleeps->point_count = count;
	}
	return sleeps->point_count ? NULL : "no call of sem_wait or PGSemaphoreLock was found";
}
