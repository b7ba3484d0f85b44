// SPDX-License-Identifier: MIT
/* Adds to one lock's row, and keeps its holders, tags and functions within their bounds. */
#include "pgstall/model/lock_row.h"

#include "base/alloc.h"
#include "pgstall/model/field_list.h"

/* Each type of lock tag may have a sum of its own, beside the ROW_TAGS that are not sums. */
#define MOST_TAGS (2 * ROW_TAGS)

#define OWNER struct held_function
const struct field held_function_fields[] = {
	FIELD(FIELD_TEXT, "function", name),
	COUNT(cpu_ns),
	{ 0 },
};
#undef OWNER

static struct holder holder_folded(struct holder holder)
{
	return (struct holder){ .wait_ns = holder.wait_ns,
				.state = holder.state,
				.who.others = !who_is_nobody(&holder.who) };
}

/* A full row forgets who its smallest holder was, and keeps the state and the time. */
void lock_add_holding(struct lock_row *row, struct holder added)
{
	struct holder *smallest = NULL;

	if (!added.wait_ns)
		return;
	for (size_t i = 0; i < row->holder_count; i++) {
		struct holder *holder = &row->holders[i];

		if (holder->pid == added.pid && holder->state == added.state &&
		    !memcmp(&holder->who, &added.who, sizeof(added.who))) {
			holder->wait_ns += added.wait_ns;
			return;
		}
		if (holder->pid && (!smallest || holder->wait_ns < smallest->wait_ns))
			smallest = holder;
	}
	if (!added.pid && row->holder_count >= 2 * ROW_HOLDERS && !who_is_anonymous(&added.who)) {
		lock_add_holding(row, holder_folded(added));
		return;
	}
	if (!added.pid || !smallest || row->holder_count < ROW_HOLDERS) {
		*ARRAY_APPEND(row->holders, row->holder_count) = added;
		return;
	}
	if (smallest->wait_ns < added.wait_ns) {
		struct holder evicted = *smallest;

		*smallest = added;
		added = evicted;
	}
	/* Forget only the pid at first: many pids share a query or user, so those may fit. */
	added.pid = added.inner_pid = 0;
	lock_add_holding(row, added);
}

void lock_add_holder(struct lock_row *row, pid_t pid, enum holder_state state, uint64_t wait_ns)
{
	lock_add_holding(row, (struct holder){ .wait_ns = wait_ns, .pid = pid, .state = state });
}

/* A full row adds its rarest tag to a sum for that type. */
void lock_add_tag(struct lock_row *row, struct tag_count added)
{
	struct tag_count *rarest = NULL;

	for (size_t i = 0; i < row->tag_count; i++) {
		struct tag_count *entry = &row->tags[i];

		if (!memcmp(&entry->tag, &added.tag, sizeof(added.tag))) {
			entry->waits += added.waits;
			return;
		}
		if (!tag_is_sum(&entry->tag) && (!rarest || entry->waits < rarest->waits))
			rarest = entry;
	}
	if (tag_is_sum(&added.tag) || !rarest || row->tag_count < ROW_TAGS) {
		*ARRAY_APPEND(row->tags, row->tag_count) = added;
		return;
	}
	if (rarest->waits <= added.waits) {
		struct tag_count evicted = *rarest;

		*rarest = added;
		added = evicted;
	}
	memset(added.tag.fields, 0, sizeof(added.tag.fields));
	lock_add_tag(row, added);
}

static bool function_is_sum(const struct held_function *function)
{
	return !strcmp(function->name, OTHERS);
}

static void function_add_to_sum(struct lock_row *row, uint64_t cpu_ns)
{
	lock_add_function(row, (struct held_function){ OTHERS, cpu_ns });
}

/* A full row adds its least function to the sum of the rest. */
void lock_add_function(struct lock_row *row, struct held_function added)
{
	struct held_function *least = NULL;
	uint64_t evicted_ns = added.cpu_ns;

	if (!added.cpu_ns)
		return;
	for (size_t i = 0; i < row->function_count; i++) {
		struct held_function *function = &row->functions[i];

		if (!strcmp(function->name, added.name)) {
			function->cpu_ns += added.cpu_ns;
			return;
		}
		if (!function_is_sum(function) && (!least || function->cpu_ns < least->cpu_ns))
			least = function;
	}
	if (function_is_sum(&added) || !least || row->function_count < ROW_FUNCTIONS) {
		*ARRAY_APPEND(row->functions, row->function_count) = added;
		return;
	}
	if (least->cpu_ns <= added.cpu_ns) {
		evicted_ns = least->cpu_ns;
		*least = added;
	}
	function_add_to_sum(row, evicted_ns);
}

static void buckets_add(struct lock_row *row, const uint64_t *buckets)
{
	if (!buckets)
		return;
	if (!row->buckets)
		row->buckets = xcalloc(HISTOGRAM_BUCKETS, sizeof(*row->buckets));
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		row->buckets[i] += buckets[i];
}

void lock_parts_add(void *to, const void *from, const struct row_transfer *transfer)
{
	const struct lock_row *row = from;
	struct lock_row *sum = to;

	if (sum->key.page.relfilenode)
		sum->page_kind = page_kind_merge(sum->page_kind, row->page_kind);
	buckets_add(sum, row->buckets);
	for (size_t i = 0; i < row->holder_count; i++) {
		struct holder holder = row->holders[i];

		if (transfer)
			transfer->who_rewrite(&holder.who, transfer->context);
		lock_add_holding(sum, holder);
	}
	for (size_t i = 0; i < row->tag_count; i++) {
		struct tag_count tag = row->tags[i];

		if (transfer && transfer->bound_tags && sum->tag_count >= MOST_TAGS)
			tag.tag = (struct lock_tag){ .type = "unknown" };
		lock_add_tag(sum, tag);
	}
	for (size_t i = 0; i < row->function_count; i++)
		lock_add_function(sum, row->functions[i]);
}

void lock_add_row(struct lock_row *to, const struct lock_row *from)
{
	row_add(&lock_rows, to, from, NULL);
}

void lock_add_waits(struct lock_row *row, const struct waits *waits, const uint64_t *buckets)
{
	lock_add_row(row, &(struct lock_row){ .waits = *waits });
	buckets_add(row, buckets);
}

static int holder_rank(const void *first, const void *second)
{
	const struct holder *a = first, *b = second;

	return DESCENDING(a->wait_ns, b->wait_ns);
}

static int tag_rank(const void *first, const void *second)
{
	const struct tag_count *a = first, *b = second;

	return DESCENDING(a->waits, b->waits);
}

static int function_rank(const void *first, const void *second)
{
	const struct held_function *a = first, *b = second;

	return function_is_sum(a) - function_is_sum(b)
		       ?: DESCENDING(a->cpu_ns, b->cpu_ns) ?: strcmp(a->name, b->name);
}

static void functions_rank(struct lock_row *row)
{
	if (row->function_count)
		qsort(row->functions, row->function_count, sizeof(*row->functions), function_rank);
}

void lock_parts_rank(void *row)
{
	struct lock_row *lock = row;

	if (lock->holder_count)
		qsort(lock->holders, lock->holder_count, sizeof(*lock->holders), holder_rank);
	if (lock->tag_count)
		qsort(lock->tags, lock->tag_count, sizeof(*lock->tags), tag_rank);
	functions_rank(lock);
}

void lock_keep_functions(struct lock_row *row, size_t room)
{
	uint64_t rest_ns = 0;

	functions_rank(row);
	while (row->function_count > room)
		rest_ns += row->functions[--row->function_count].cpu_ns;
	function_add_to_sum(row, rest_ns);
}

void lock_keep_holders(struct lock_row *row, size_t room)
{
	struct holder *holders = row->holders;
	size_t count = row->holder_count;

	if (count)
		qsort(holders, count, sizeof(*holders), holder_rank);
	row->holders = NULL;
	row->holder_count = 0;
	for (size_t i = 0; i < count; i++)
		if (i < room)
			lock_add_holding(row, holders[i]);
		else
			lock_add_holding(row, holder_folded(holders[i]));
	free(holders);
}

void lock_parts_free(void *row)
{
	struct lock_row *lock = row;

	free(lock->buckets);
	free(lock->holders);
	free(lock->tags);
	free(lock->functions);
}

void lock_free(struct lock_row *row)
{
	lock_parts_free(row);
	free(row);
}
