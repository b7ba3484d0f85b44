// SPDX-License-Identifier: MIT
/* Statements' texts, cgroups' quotas, and the bounds on sessions and identities. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cmocka.h>

#include "base/util.h"
#include "pgstall/model/groups.h"
#include "pgstall/model/who_bounds.h"
#include "pgstall/server/cgroup.h"
#include "pgstall/server/statement_text.h"

static void statements_lose_their_constants_and_comments(void **state)
{
	static const char *const cases[][3] = {
		{ " select  1;\n", "select ?", "SELECT" },
		{ "UPDATE t1 SET b = b + -42 WHERE a=1.5e-3", "UPDATE t1 SET b = b + ? WHERE a=?",
		  "UPDATE" },
		{ "SELECT a -1, $1", "SELECT a -?, $1", "SELECT" },
		{ "/* a /* secret */ b */ END -- secret", "END", "END" },
		{ "ALTER ROLE \"a'1\" PASSWORD 'it''s'", "ALTER ROLE \"a'1\" PASSWORD ?", "ALTER" },
		{ "SET a = E'\\' secret'", "SET a = ?", "SET" },
		{ "SET a = '\\'; SET b = 'secret'", "SET a = ?; SET b = ?", "SET" },
		{ "DO $x$ $$ secret $x$; DO $$'$$", "DO ?; DO ?", "DO" },
		{ "(SELECT 1 IN (1, 2, 3))", "(SELECT ? IN (?...))", "SELECT" },
		{ "INSERT INTO t VALUES (1, 'a'), (2, 'b')", "INSERT INTO t VALUES (?...)",
		  "INSERT" },
		{ "SELECT 'a secret that was cu", "SELECT ?", "SELECT" },
		{ "SELECT /* a secret that was cu", "SELECT", "SELECT" },
		{ "secret", "secret", "" },
		{ "", "", "" },
	};
	char text[64];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		statement_normalise(cases[i][0], text, sizeof(text));
		assert_string_equal(text, cases[i][1]);
		assert_string_equal(statement_command(text), cases[i][2]);
	}
	statement_normalise("SELECT something", text, 10);
	assert_string_equal(text, "SELECT so");
}

static void file_write(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static int file_remove(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static void the_least_quota_up_a_unified_hierarchy_binds(void **state)
{
	char folder[] = "/tmp/pgstall-cgroups-XXXXXX";
	struct cpu_hierarchy hierarchy;
	struct cpu_quota quota;

	(void)state;
	assert_true(mkdtemp(folder) && !chdir(folder));
	assert_false(mkdir("top", 0700) || mkdir("top/pod", 0700) || mkdir("top/pod/db", 0700));
	file_write("mounts", "30 1 0:1 / memory rw - cgroup cgroup rw,memory,cpuset\n"
			     "31 1 0:2 /node top rw shared:4 - cgroup2 cgroup2 rw\n");
	file_write("top/pod/db/cpu.max", "max 100000\n");
	file_write("top/pod/cpu.max", "10000 50000\n");
	file_write("top/pod/cpu.stat", "nr_periods 9\nnr_throttled 4\nthrottled_usec 7\n");
	file_write("top/cpu.max", "150000 100000\n");
	cpu_hierarchy_find(&hierarchy, "mounts");

	file_write("cgroups", "3:cpuset:/elsewhere\n0::/node/pod/db\n");
	assert_true(cpu_quota_read(&hierarchy, "cgroups", &quota));
	assert_int_equal(quota.millicpus, 200);
	assert_true(quota.periods == 9 && quota.throttled_periods == 4 &&
		    quota.throttled_ns == 7000);
	file_write("cgroups", "0::/node2/pod\n");
	assert_false(cpu_quota_read(&hierarchy, "cgroups", &quota));
	assert_false(chdir("/") || nftw(folder, file_remove, 8, FTW_DEPTH | FTW_PHYS));
}

static void folded_sessions_keep_their_waits_and_their_users(void **state)
{
	struct snapshot snapshot = { 0 };
	struct active_wait *waits;
	struct active_sum *sums;
	size_t count;

	(void)state;
	for (pid_t pid = 1; pid <= 1000; pid++) {
		struct active_key key = { .owner = { .pid = pid, .who.user = 1 + pid % 2 },
					  .wait = { "Lock", "tuple" } };

		((struct active_row *)row_get(&session_rows, &snapshot, &key))->active_ns = pid;
	}
	active_keep(&session_rows, &snapshot, 10);
	sums = active_sums(&session_rows, &snapshot, BY_LOCK, &count);
	assert_true(count == 12 && sums[0].owner.pid == 1000 && sums[10].owner.who.others);
	free(sums);
	sums = active_sums(&session_rows, &snapshot, BY_USER, &count);
	assert_true(count == 2 && sums[0].active_ns == 250500 && sums[1].active_ns == 250000);
	free(sums);
	waits = active_waits(&snapshot, &count);
	assert_true(count == 1 && waits[0].ns == 500500);
	assert_string_equal(wait_label(&waits[0].wait).text, "Lock:tuple");
	free(waits);
	snapshot_clear(&snapshot);
}

static struct group *groups_by(const struct snapshot *snapshot, enum grouping by, size_t *count)
{
	struct snapshot grouped;
	struct group *groups;

	snapshot_regroup(snapshot, by, &grouped);
	groups = snapshot_groups(&grouped, count);
	snapshot_clear(&grouped);
	return groups;
}

static void rare_queries_become_others_and_the_lock_stays_one(void **state)
{
	struct snapshot snapshot = { 0 }, by_lock;
	struct group *groups;
	struct lock_key key;
	size_t count;

	(void)state;
	lock_key_init(&key, LOCK_LWLOCK, "WALWrite");
	key.address = 4096;
	for (uint64_t query = 1; query <= 3000; query++) {
		key.waiter = (struct who){ .query_id = query, .database = 5 };
		lock_add_waits(snapshot_lock(&snapshot, &key),
			       &(struct waits){ .count = 1, .wait_ns = query }, NULL);
	}
	assert_true(snapshot_keep_identities(&snapshot, 20));
	assert_false(snapshot_keep_identities(&snapshot, 20));

	groups = groups_by(&snapshot, BY_QUERY, &count);
	assert_int_equal(count, 21);
	assert_true(groups[0].who.others && groups[0].waits == 2980 &&
		    groups[1].who.query_id == 3000);
	free(groups);
	groups = groups_by(&snapshot, BY_DATABASE, &count);
	assert_true(count == 1 && !groups[0].who.others && groups[0].wait_ns == 3000 * 3001 / 2);
	free(groups);
	snapshot_regroup(&snapshot, BY_LOCK, &by_lock);
	assert_int_equal(HASH_COUNT(by_lock.locks), 1);
	snapshot_clear(&by_lock);
	snapshot_clear(&snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(statements_lose_their_constants_and_comments),
		cmocka_unit_test(the_least_quota_up_a_unified_hierarchy_binds),
		cmocka_unit_test(folded_sessions_keep_their_waits_and_their_users),
		cmocka_unit_test(rare_queries_become_others_and_the_lock_stays_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
