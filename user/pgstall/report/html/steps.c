// SPDX-License-Identifier: MIT
/* Takes a roll-up for a step where there is one, and otherwise sums successive lines. */
#include "pgstall/report/html/steps.h"

#include "base/util.h"
#include "pgstall/model/recording/coverage.h"

struct stepper {
	const struct stepping *stepping;
	uint64_t span, count;
	struct interval sum; /* of the lines of a step that is not yet whole */
	uint64_t end_ns;
};

/* The span of a roll-up if possible, so that a step is read from one line. */
static uint64_t step_span(const struct stepping *stepping)
{
	uint64_t least = (stepping->intervals - 1) / stepping->most + 1, span = 1;

	for (size_t i = 0; i < ROLLUP_LEVELS && span < least; i++)
		span = rollup_spans[i];
	return (least + span - 1) / span * span;
}

static bool may_sum(uint64_t start_ns, uint64_t end_ns, void *context)
{
	const struct stepping *stepping = ((const struct stepper *)context)->stepping;

	return !stepping->may_sum || stepping->may_sum(start_ns, end_ns, stepping->context);
}

static void step_visit(struct stepper *stepper, const struct interval *step)
{
	stepper->stepping->visit(step, stepper->end_ns, stepper->stepping->context);
	stepper->count++;
}

static void sum_end(struct stepper *stepper)
{
	if (!stepper->sum.span)
		return;
	snapshot_finish(&stepper->sum.snapshot);
	step_visit(stepper, &stepper->sum);
	interval_clear(&stepper->sum);
}

static bool sum_goes_on(struct stepper *stepper, const struct interval *next)
{
	const struct snapshot *sum = &stepper->sum.snapshot, *snapshot = &next->snapshot;

	/* A recording can have any number of gaps, so only the first ones may end a step. */
	if (stepper->count >= 3 * stepper->stepping->most)
		return true;
	return stepper->sum.span + next->span <= stepper->span && !snapshot->gaps.count &&
	       snapshot->start_ns >= sum->start_ns &&
	       snapshot->start_ns <= stepper->end_ns + RECORDING_GAP_NS &&
	       may_sum(sum->start_ns, snapshot->start_ns + snapshot->length_ns, stepper);
}

static void line_add(const struct interval *interval, void *context)
{
	struct stepper *stepper = context;

	if (stepper->sum.span && !sum_goes_on(stepper, interval))
		sum_end(stepper);
	stepper->end_ns = interval->snapshot.start_ns + interval->snapshot.length_ns;
	if (!stepper->sum.span && interval->span >= stepper->span) {
		step_visit(stepper, interval);
		return;
	}
	interval_add(&stepper->sum, interval);
	if (stepper->sum.span >= stepper->span)
		sum_end(stepper);
}

int steps_read(struct recording *recording, const struct stepping *stepping, struct error *error)
{
	struct stepper stepper = { .stepping = stepping, .span = step_span(stepping) };
	const struct reading reading = { .span = stepper.span,
					 .skim = stepping->skim,
					 .may_sum = may_sum,
					 .visit = line_add,
					 .context = &stepper };
	int result = recording_read_as(recording, &reading, error);

	sum_end(&stepper);
	return result;
}
