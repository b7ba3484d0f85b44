// SPDX-License-Identifier: MIT
/*
 * Fuzzes all that reads a server's memory. PGSTALL_FUZZ_CAPTURE names the copy of a real server,
 * and an input is the damage that is done to it.
 */
#include <stdlib.h>

#include "pgstall/blockers/blockers.h"
#include "pgstall/report/blockers.h"
#include "base/util.h"
#include "damage.h"
#include "fuzz.h"
#include "replay.h"
#include "pgstall/server/activity.h"
#include "pgstall/server/checkpoints.h"
#include "pgstall/server/settings.h"
#include "pgstall/server/statement_text.h"
#include "pgstall/server/status.h"
#include "pgstall/server/wait_events.h"
#include "pgstall/trace/lock_tags.h"
#include "pgstall/server/transactions.h"

#define ADDRESSES_NAMED 12

static const struct replay *replay;

static void read_process(struct server *server, const struct activity_reader *reader, pid_t pid)
{
	struct backend_progress progress;
	struct backend_identity identity;
	struct checkpoint_watch checkpoints;
	struct wait_event_name event;
	struct status_slot slot;
	const struct status_slot *found = &slot;
	struct backend_status status;
	char texts[2][STATEMENT_BYTES];
	struct backend_usage usage;

	if (server_read_identity(server, pid, &identity))
		check_clean(identity.backend_type);
	server_read_progress(server, pid, &progress);
	server_is_auxiliary(server, pid);
	if (server_read_status(server, pid, &slot, &status)) {
		server_read_statuses(server, &found, &status, texts, 1);
		statement_normalise(status.valid ? texts[0] : "", texts[1], sizeof(texts[1]));
		activity_fast_path_is_full(reader, status.fast_path_bits);
		server_wait_event(server, status.wait_event, &event);
	}
	activity_read_usage(reader, pid, &usage);
	checkpoint_watch_open(&checkpoints, server);
	checkpoint_watch_read(&checkpoints, pid, &(struct activity){ 0 });
}

static void read_activity(struct server *server)
{
	struct transaction_counter counter = {};
	struct backend_count backend = { 0 };
	uint64_t begun;
	struct statement_state statements;
	struct activity_reader reader;
	struct settings_reader settings;
	struct activity activity;

	activity_reader_open(&reader, server);
	transactions_count(&counter, server, &backend, 1, &begun);
	for (size_t i = 0; i < replay->tasks.count; i++)
		read_process(server, &reader, replay->tasks.samples[i].pid);
	activity_read_statements(&reader, &statements);
	activity_read_settings(&reader, activity.gauges);
	settings_reader_open(&settings, server);
	settings_read(&settings, activity.settings);
	transactions_count(&counter, server, &backend, 1, &begun);
	transactions_close(&counter);
	server_start_time(server);
}

/* The probes report whatever address and tranche a backend passes, also one that has gone. */
static void name_address(struct server *server, size_t number)
{
	pid_t pid = number % 4 ? replay->tasks.samples[number % replay->tasks.count].pid : INT_MAX;
	uint64_t address = damage_address(number) + number % 3 * 4096;
	uint8_t raw[16] = { [14] = number };
	char text[SERVER_NAME_SIZE];
	struct lwlock_name lock;
	struct lock_tag tag;
	struct page page;

	server_name_lwlock(server, pid, address, number % 128, &lock);
	check_clean(lock.name);
	if (server_name_address(server, pid, address, text))
		check_clean(text);
	if (server_read_constant(server, pid, address, text, sizeof(text)))
		check_clean(text);
	server_read_page(server, address, &page);
	server_describe_lock_tag(server, raw, &tag);
	check_clean(tag.type);
}

static void check_library(const struct library *library, void *unused)
{
	(void)unused;
	check_clean(library->path);
}

static void read_as_tracer(size_t salt)
{
	struct error error;
	struct server *server = server_open(&replay->cluster, &error);

	assert(server);
	read_activity(server);
	for (size_t i = 0; i < ADDRESSES_NAMED; i++)
		name_address(server, salt + 11 * i);
	/* These are slow, and read files far more than memory. */
	if (salt % 32 == 0) {
		server_lock_tag_settings(server, &(struct lock_tag_settings){});
		server_each_library(server, replay->cluster.pid, check_library, NULL);
	}
	server_close(server);
}

/* Returns how many locks it reports. */
static size_t read_as_blockers(void)
{
	struct blockers blockers;
	struct output output;
	struct error error;
	size_t count;

	if (!blockers_find(&replay->cluster, &blockers, &error)) {
		blockers_write_text(output_open(&output), &blockers);
		output_check(&output, false);
		blockers_write_json(output_open(&output), &blockers);
		output_check(&output, true);
	}
	count = blockers.lock_count;
	blockers_free(&blockers);
	return count;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *folder = getenv("PGSTALL_FUZZ_CAPTURE");

	(void)argc;
	(void)argv;
	if (!folder) {
		fputs("PGSTALL_FUZZ_CAPTURE must name a capture; `make fuzz` makes one\n", stderr);
		exit(EXIT_FAILURE);
	}
	replay = replay_open(folder);
	replay_rewind();
	read_as_tracer(0);
	fprintf(stderr, "undamaged, the capture has %zu locks\n", read_as_blockers());
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	damage_choose(data, size);
	replay_rewind();
	read_as_tracer(size > 1 ? data[size - 1] << 8 | data[size - 2] : 0);
	read_as_blockers();
	return 0;
}
