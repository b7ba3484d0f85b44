// SPDX-License-Identifier: MIT
/* The walks along queues of heavyweight locks agree with a closure over every pair of blockers. */
#include "base/util.h"
#include "pgstall/model/lock_graph.h"
#include "pgstall/model/snapshot.h"
#include "tests/unit/property.h"

#define PROCS 12
#define LOCKS 3

static enum heavy_mode random_mode(void)
{
	return 1 + random_below(HEAVY_MODE_COUNT - 1);
}

/* It need not be a state that a server can be in: a torn reading is not either. */
static void graph_draw(struct lock_graph *graph)
{
	for (int i = 0; i < PROCS; i++) {
		struct graph_proc *proc = lock_graph_proc(graph, i);

		proc->who.transaction_ns = random_below(100);
		if (i && !random_below(4))
			proc->leader = lock_graph_proc(graph, random_below(i))->leader;
		if (random_below(3)) {
			proc->who.mode = random_mode();
			lock_graph_add_waiter(graph, lock_graph_lock(graph, random_below(LOCKS)),
					      proc);
		}
		for (int lock = 0; lock < LOCKS; lock++)
			if (!random_below(5))
				lock_graph_add_hold(
					(struct graph_hold){ proc, lock_graph_lock(graph, lock),
							     1U << random_mode(), 0 });
	}
}

/* behind[a][b]: whether the group that a leads waits for that of b, directly or not. */
static void closure_make(const struct lock_graph *graph, bool behind[PROCS][PROCS])
{
	for_each_proc(waiter, graph->waiters) {
		struct graph_procs blockers = graph_blockers_of(waiter, SIZE_MAX);

		for_each_proc(blocker, blockers)
			behind[waiter->leader->address][blocker->address] = true;
		free(blockers.list);
	}
	for (int via = 0; via < PROCS; via++)
		for (int a = 0; a < PROCS; a++)
			for (int b = 0; b < PROCS; b++)
				behind[a][b] |= behind[a][via] && behind[via][b];
}

static void waiter_check(const struct lock_graph *graph, const struct graph_proc *waiter,
			 bool behind[PROCS][PROCS])
{
	const bool *blockers = behind[waiter->leader->address];
	const struct graph_proc *oldest = NULL;

	for_each_proc(root, graph->roots)
		if (!oldest && !root->group_waiters.count && blockers[root->address])
			oldest = root;
	assert_non_null(waiter->first);
	if (oldest) {
		assert_ptr_equal(waiter->root, oldest);
		assert_ptr_equal(waiter->first->blocker, oldest);
	} else if (waiter->root) {
		assert_true(blockers[waiter->root->address]);
		assert_true(behind[waiter->root->address][waiter->root->address]);
	}
}

static void walks_agree_with_the_closure(void **state)
{
	(void)state;
	for (int round = 0; round < 3000; round++) {
		bool behind[PROCS][PROCS] = { 0 };
		struct lock_graph graph = { 0 };
		size_t linked = 0;

		graph_draw(&graph);
		closure_make(&graph, behind);
		lock_graph_find_roots(&graph);
		lock_graph_link(&graph);
		for_each_proc(waiter, graph.waiters) {
			waiter_check(&graph, waiter, behind);
			linked += waiter->behind;
		}
		assert_int_equal(linked, graph.waiters.count);
		for_each_proc(root, graph.roots) {
			size_t count = 0;

			for_each_proc(waiter, graph.waiters)
				count += waiter->leader != root &&
					 behind[waiter->leader->address][root->address];
			assert_int_equal(
				lock_graph_count_behind(&graph, &(struct graph_procs){ &root, 1 }),
				count);
		}
		lock_graph_free(&graph);
	}
}

static void many_roots_fold_and_lose_no_time(void **state)
{
	const struct lock_root_key worst = { .pid = 1, .cause = CAUSE_RELATION };
	struct snapshot snapshot = { 0 };
	struct lock_root_row *row;
	uint64_t sum = 0;

	(void)state;
	for (uint32_t i = 0; i < 10000; i++) {
		struct lock_root_key key = {
			2 + (pid_t)i, 0, CAUSE_ADVISORY, { { 5, i }, "advisory" }
		};

		row = row_get(&lock_root_rows, &snapshot, i == 5000 ? &worst : &key);
		row->wait_ns += i == 5000 ? 1000000 : 1;
		snapshot_trim(&snapshot);
	}
	snapshot_finish(&snapshot);
	for_each_row(row, snapshot.lock_roots)
		sum += row->wait_ns;
	assert_int_equal(sum, 1000000 + 9999);
	assert_in_range(HASH_COUNT(snapshot.lock_roots), 2, 128);
	assert_memory_equal(&snapshot.lock_roots->key, &worst, sizeof(worst));
	snapshot_clear(&snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(walks_agree_with_the_closure, seeded),
		cmocka_unit_test(many_roots_fold_and_lose_no_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
