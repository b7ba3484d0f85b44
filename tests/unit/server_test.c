// SPDX-License-Identifier: MIT
/* Feeds libserver files and shared memory that this process builds, and then damages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/server/datadir.h"
#include "pgstall/server/partitions.h"
#include "pgstall/server/postmaster.h"
#include "pgstall/server/tranches.h"

#define SEGMENT_BYTES (8 << 20)
#define NAME_SIZE 96

#define ADDRESS(pointer) ((uint64_t)(uintptr_t)(pointer))

struct table {
	struct pg_hash_header header;
	uint64_t counts[4];
	uint64_t directory[256];
};

struct index_element {
	struct pg_hash_element link;
	struct pg_index_entry entry;
};

static const int32_t mark = 4711;

/* A small server. */
static struct {
	struct remote remote;
	struct pg_segment_header *header;
	struct table *index;
	struct index_element *newest;
	struct segment_roots roots;
	struct segment segment;
	char *control;
} fake;

static void *allocate(size_t size)
{
	char *start = (char *)fake.header + fake.header->used;

	fake.header->used += roundup(size, PG_ALLOCATION_UNIT);
	assert_true(fake.header->used <= SEGMENT_BYTES);
	return start;
}

static void table_init(struct table *table, size_t key_size, size_t entry_size)
{
	table->header = (struct pg_hash_header){ .directory_size = 256,
						 .segments = 1,
						 .max_bucket = 255,
						 .high_mask = 511,
						 .low_mask = 255,
						 .key_size = key_size,
						 .entry_size = entry_size };
	table->directory[0] = ADDRESS(allocate(PG_HASH_SEGMENT_BUCKETS * sizeof(uint64_t)));
}

static void table_insert(struct table *table, struct pg_hash_element *element, size_t bucket)
{
	uint64_t *head = (uint64_t *)table->directory[0] + bucket % PG_HASH_SEGMENT_BUCKETS;

	element->next = *head;
	*head = ADDRESS(element);
}

static void *allocate_named(const char *name, size_t size)
{
	fake.newest = allocate(sizeof(*fake.newest));
	memcpy(fake.newest->entry.name, name, MIN(strlen(name), sizeof(fake.newest->entry.name)));
	fake.newest->entry.location = ADDRESS(allocate(size));
	fake.newest->entry.size = size;
	table_insert(fake.index, &fake.newest->link, size);
	return (void *)fake.newest->entry.location;
}

/* Returns the first of `count` elements of 40 bytes, which are inserted in a scattered order. */
static char *allocate_table(const char *name, size_t count)
{
	struct table *table = allocate_named(name, sizeof(*table));
	char *elements;

	table_init(table, 4, 24);
	elements = allocate(40 * count);
	for (size_t i = 0; i < count; i++)
		table_insert(table, (void *)(elements + 40 * i), i * 31);
	return elements;
}

static int make_server(void **state)
{
	(void)state;
	memset(&fake, 0, sizeof(fake));
	fake.remote = (struct remote){ getpid(), ADDRESS(&mark), mark };
	fake.header = mmap(NULL, SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			   -1, 0);
	*fake.header = (struct pg_segment_header){ .magic = PG_SEGMENT_MAGIC,
						   .size = SEGMENT_BYTES,
						   .used = PG_ALLOCATION_UNIT };
	fake.roots.shmem_lock = ADDRESS(allocate(1));
	fake.index = allocate(sizeof(*fake.index));
	table_init(fake.index, 48, sizeof(struct pg_index_entry));
	fake.header->index = ADDRESS(fake.index);
	fake.roots.proc_global = ADDRESS(allocate_named("Proc Header", 100));
	fake.control = allocate_named("XLOG Ctl", 2000);
	return 0;
}

static int end_server(void **state)
{
	(void)state;
	segment_close(&fake.segment);
	return munmap(fake.header, SEGMENT_BYTES);
}

static const char *attach(void)
{
	segment_close(&fake.segment);
	return segment_open(&fake.segment, &fake.remote, &fake.roots);
}

static const char *name_of(const void *address)
{
	static char name[NAME_SIZE];

	segment_name(&fake.segment, &fake.remote, ADDRESS(address), name, sizeof(name));
	return name;
}

static bool has_only_an_offset(const void *address)
{
	return !strncmp(name_of(address), "shared memory+", strlen("shared memory+"));
}

static void damaged_header_is_refused(void **state)
{
	const struct pg_segment_header good = *fake.header;
	struct pg_segment_header bad[] = { good, good, good, good };

	(void)state;
	bad[0].magic++;
	bad[1].size = SEGMENT_BYTES + 1;
	bad[2].size = UINT64_MAX;
	bad[3].used = SEGMENT_BYTES + 1;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		*fake.header = bad[i];
		assert_non_null(attach());
		assert_false(span_holds(fake.segment.span, ADDRESS(fake.control), 1));
	}
	*fake.header = good;
	assert_null(attach());
	assert_string_equal(name_of(fake.control + 9), "XLOG Ctl+9");
	fake.roots.shmem_lock = ADDRESS(&mark);
	assert_non_null(attach());
}

static void damaged_index_leaves_offsets(void **state)
{
	const struct {
		uint64_t *where, value;
	} damage[] = {
		{ &fake.header->index, 0 },
		{ &fake.header->index, ADDRESS(fake.header) + SEGMENT_BYTES - 8 },
		{ &fake.index->header.entry_size, UINT64_MAX },
		{ &fake.index->header.key_size, 40 },
		{ &fake.index->header.segments, 200 },
		{ &fake.index->directory[0], ADDRESS(&fake) },
		{ &fake.newest->link.next, ADDRESS(fake.newest) },
		{ &fake.newest->link.next, ADDRESS(&fake) },
		{ &fake.newest->link.next, UINT64_MAX - 7 },
		{ &fake.newest->entry.location, fake.roots.proc_global + 8 },
		{ &fake.roots.proc_global, ADDRESS(fake.control) },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(damage); i++) {
		uint64_t saved = *damage[i].where;

		*damage[i].where = damage[i].value;
		assert_non_null(attach());
		assert_true(has_only_an_offset(fake.control));
		*damage[i].where = saved;
		assert_null(attach());
	}
}

static void later_damage_loses_no_names(void **state)
{
	(void)state;
	assert_null(attach());
	allocate_named("late", 8);
	fake.newest->link.next = ADDRESS(fake.newest);
	assert_true(has_only_an_offset((void *)fake.newest->entry.location));
	assert_string_equal(name_of(fake.control), "XLOG Ctl+0");
}

static void hostile_entries_are_tamed(void **state)
{
	char *endless = allocate_named("0123456789012345678901234567890123456789012345678", 8);
	char *escape = allocate_named("\033]0;\xff\n", 9), *huge = allocate_named("huge", 10);

	(void)state;
	fake.newest->entry.size = UINT64_MAX;
	assert_null(attach());
	assert_string_equal(name_of(endless), "012345678901234567890123456789012345678901234567+0");
	assert_string_equal(name_of(escape), "?]0;??+0");
	assert_true(has_only_an_offset(huge));
}

static void table_larger_than_a_walk_is_covered(void **state)
{
	const size_t count = 150000;
	char *elements = allocate_table("large", count), *after = allocate(64);

	(void)state;
	assert_null(attach());
	for (size_t i = 300; i < count - 300; i += 97)
		assert_string_equal(name_of(elements + 40 * i + 20), "large");
	assert_true(has_only_an_offset(after));
}

static void table_with_a_cycle_claims_nothing_more(void **state)
{
	char *elements = allocate_table("cyclic", 10), *after = allocate(64);

	(void)state;
	((struct pg_hash_element *)elements)->next = ADDRESS(elements);
	assert_null(attach());
	assert_string_equal(name_of(elements + 39), "cyclic");
	assert_true(has_only_an_offset(after));
}

static void random_damage_gives_clean_names(void **state)
{
	unsigned int seed = 1;
	uint64_t *words = (uint64_t *)fake.header;
	size_t count, refused = 0;

	(void)state;
	allocate_table("table", 20);
	count = fake.header->used / sizeof(*words);
	for (int round = 0; round < 400; round++) {
		const uint64_t values[] = { 0, UINT64_MAX, rand_r(&seed),
					    ADDRESS(&words[rand_r(&seed) % count]) };
		struct partition_map partitions = { .count = 1 };
		uint64_t saved;
		size_t at;

		/* Nearly every word is 0 and has no effect. */
		do
			at = rand_r(&seed) % count;
		while (!words[at]);
		saved = words[at];
		words[at] = values[round % ARRAY_SIZE(values)];
		refused += !!attach();
		partitions_read_structures(&partitions, &fake.remote, &fake.segment, 56);
		for (size_t i = 0; fake.segment.span.end && i < count; i += 64) {
			for (const char *name = name_of(&words[i]); *name; name++)
				assert_true((unsigned char)*name >= ' ');
		}
		words[at] = saved;
	}
	assert_in_range(refused, 1, 399);
}

static uint16_t *add_locks(size_t count, uint16_t tranche)
{
	uint16_t *first = allocate(count * PG_LWLOCK_STRIDE);

	for (size_t i = 0; i < count; i++)
		first[i * PG_LWLOCK_STRIDE / sizeof(*first)] = tranche;
	return first;
}

static void retuned_partitions_are_measured(void **state)
{
	uint64_t array = ADDRESS(allocate(0)), mapping, named;
	struct partition_map map;
	uint16_t *manager;

	(void)state;
	for (uint16_t i = 0; i < 48; i++)
		add_locks(1, i);
	mapping = ADDRESS(add_locks(1024, 60));
	manager = add_locks(2, 61);
	add_locks(16, 62);
	named = ADDRESS(add_locks(3, 80));

	assert_null(partitions_read_main(&map, &fake.remote, array, ADDRESS(allocate(0))));
	assert_int_equal(partitions_find(&map, mapping + 1023 * PG_LWLOCK_STRIDE, 60), 1023);
	assert_int_equal(partitions_find(&map, named + 2 * PG_LWLOCK_STRIDE, 80), 2);
	assert_int_equal(partitions_find(&map, mapping + 4, 60), -1);
	assert_int_equal(partitions_find(&map, mapping, 61), -1);
	assert_null(partitions_read_main(&map, &fake.remote, array, UINT64_MAX - 127));

	*manager = 7;
	assert_non_null(partitions_read_main(&map, &fake.remote, array, 0));
	assert_int_equal(partitions_find(&map, mapping, 60), -1);
	assert_non_null(partitions_read_main(&map, &fake.remote, UINT64_MAX, 0));
}

static void hostile_tranche_arrays(void **state)
{
	const char *builtin[8] = { [4] = "ProcArray", [5] = (char *)1, [6] = "" };
	char *endless = memset(allocate(4096), 'x', 4096);
	const char *user[600] = { endless, "a\tb" }, **registered = user;
	int32_t count = -1;
	struct tranche_roots roots = { .builtin = ADDRESS(builtin),
				       .registered = ADDRESS(&registered),
				       .registered_count = ADDRESS(&count),
				       .first_user = ARRAY_SIZE(builtin) };
	struct tranche_map map;

	(void)state;
	assert_null(tranches_open(&map, &fake.remote, &roots));
	for (uint16_t tranche = 5; tranche < 10; tranche++)
		assert_null(tranches_name(&map, tranche));
	count = INT32_MAX;
	tranches_learn(&map, &fake.remote, getpid(), 0, UINT32_MAX);
	assert_int_equal(strlen(tranches_name(&map, 8)), NAME_SIZE - 1);
	assert_string_equal(tranches_name(&map, 9), "a?b");
	registered = NULL;
	tranches_learn(&map, &fake.remote, getpid(), UINT16_MAX, UINT16_MAX + 1);
	assert_null(tranches_name(&map, UINT16_MAX));
	tranches_close(&map);

	builtin[4] = "XidGen";
	assert_non_null(tranches_open(&map, &fake.remote, &roots));
	assert_null(tranches_name(&map, 4));
	roots.first_user = UINT32_MAX;
	assert_non_null(tranches_open(&map, &fake.remote, &roots));
}

static void strings_at_the_end_of_a_mapping(void **state)
{
	char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *last = pages + 4096 - 3, text[NAME_SIZE];

	(void)state;
	memcpy(last, "across", sizeof("across"));
	assert_true(remote_string(&fake.remote, ADDRESS(last), text, sizeof(text)));
	assert_string_equal(text, "across");
	assert_int_equal(mprotect(pages + 4096, 4096, PROT_NONE), 0);
	assert_false(remote_string(&fake.remote, ADDRESS(last), text, sizeof(text)));
	last[2] = '\0';
	assert_true(remote_string(&fake.remote, ADDRESS(last), text, sizeof(text)));
	assert_string_equal(text, "ac");

	fake.remote.mark++;
	assert_false(remote_string(&fake.remote, ADDRESS(last), text, sizeof(text)));
	munmap(pages, 8192);
}

static void pid_files(void **state)
{
	static const struct {
		const char *text;
		int number;
	} files[] = {
		{ "640\n/data\n", 640 }, { "640\r\n", 640 },
		{ "640", 640 },		 { "", -1 },
		{ "0\n", -1 },		 { "-640\n", -1 }, /* single-user mode */
		{ " 640\n", -1 },	 { "640x\n", -1 },
		{ "\n640\n", -1 },	 { "4294967936", -1 }, /* 640 in 32 bits */
	};
	char path[] = "/tmp/pgstall-unit-XXXXXX";
	int dir;

	(void)state;
	assert_non_null(mkdtemp(path));
	dir = open(path, O_PATH);
	assert_int_equal(datadir_number(dir, "file"), 0);
	for (size_t i = ARRAY_SIZE(files); i--;) {
		int fd = openat(dir, "file", O_WRONLY | O_CREAT | O_TRUNC, 0600);

		dprintf(fd, "%s", files[i].text);
		close(fd);
		assert_int_equal(datadir_number(dir, "file"), files[i].number);
	}
	assert_int_equal(symlinkat("file", dir, "link") | mkfifoat(dir, "fifo", 0600), 0);
	assert_int_equal(datadir_number(dir, "link"), -1);
	assert_int_equal(datadir_number(dir, "fifo"), -1);
	assert_int_equal(datadir_number(dir, "."), -1);
	assert_int_equal(unlinkat(dir, "file", 0) | unlinkat(dir, "link", 0) |
				 unlinkat(dir, "fifo", 0) | rmdir(path) | close(dir),
			 0);
}

static void version_strings(void **state)
{
	static const struct {
		const char *text, *version;
		int major;
	} files[] = {
		{ "PostgreSQL 15.2 (Debian 15.2-1) on x86_64, compiled by gcc", "15.2", 15 },
		{ "PostgreSQL 19beta1 on x86_64, compiled by gcc", "19beta1", 19 },
		{ "PostgreSQL 16.1-\033[m on x86_64, compiled by gcc", "16.1", 16 },
		{ "before upgrading to PostgreSQL 9.1.", "unknown", 0 },
		{ "PostgreSQL 99999999999999999999 on x, compiled by gcc", "unknown", 0 },
		{ "PostgreSQL ", "unknown", 0 },
	};

	(void)state;
	/* Each is placed at every distance from the end of the first chunk that is read. */
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		for (off_t offset = 65536 - 80; offset < 65536 + 600; offset += 5) {
			int fd = memfd_create("postgres", 0);
			char version[32];

			assert_true(pwrite(fd, files[i].text, strlen(files[i].text), offset) > 0);
			assert_int_equal(postmaster_version(fd, version, sizeof(version)),
					 files[i].major);
			assert_string_equal(version, files[i].version);
			close(fd);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(damaged_header_is_refused, make_server, end_server),
		cmocka_unit_test_setup_teardown(damaged_index_leaves_offsets, make_server,
						end_server),
		cmocka_unit_test_setup_teardown(later_damage_loses_no_names, make_server,
						end_server),
		cmocka_unit_test_setup_teardown(hostile_entries_are_tamed, make_server, end_server),
		cmocka_unit_test_setup_teardown(table_larger_than_a_walk_is_covered, make_server,
						end_server),
		cmocka_unit_test_setup_teardown(table_with_a_cycle_claims_nothing_more, make_server,
						end_server),
		cmocka_unit_test_setup_teardown(random_damage_gives_clean_names, make_server,
						end_server),
		cmocka_unit_test_setup_teardown(retuned_partitions_are_measured, make_server,
						end_server),
		cmocka_unit_test_setup_teardown(hostile_tranche_arrays, make_server, end_server),
		cmocka_unit_test_setup_teardown(strings_at_the_end_of_a_mapping, make_server,
						end_server),
		cmocka_unit_test(pid_files),
		cmocka_unit_test(version_strings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
