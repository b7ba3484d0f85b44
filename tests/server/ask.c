// SPDX-License-Identifier: MIT
/*
 * Puts questions to libserver for the tests: `ask [-p PID | -D DATADIR]` prints the cluster, then
 * answers each line of its input with one line of tab-separated fields. Numbers are decimal.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "pgstall/server/procs.h"
#include "pgstall/server/status.h"
#include "pgstall/server/wait_events.h"

static void print_library(const struct library *library, void *context)
{
	struct stat file = {};

	(void)context;
	fstat(library->fd, &file);
	printf("%" PRIu64 " %ju %s\t", library->start, (uintmax_t)file.st_ino, library->path);
}

static void print_procs(const struct server *server)
{
	size_t count;
	struct server_proc *procs = server_read_procs(server, &count);

	for (const struct server_proc *proc = procs; procs && proc < procs + count; proc++)
		printf("%" PRIu64 " %d %u %u %u %d %d\t", proc->address, proc->pid,
		       proc->wait_event, proc->lwlock_waiting, proc->lwlock_mode, proc->next_waiter,
		       proc->proc_array_group.next);
	free(procs);
}

static void print_status(const struct server *server, pid_t pid)
{
	char text[1][STATEMENT_BYTES];
	struct backend_status status;
	struct status_slot slot;
	const struct status_slot *found = &slot;

	if (!server_read_status(server, pid, &slot, &status))
		return;
	server_read_statuses(server, &found, &status, text, 1);
	printf("type=%s\tclient=%s\tstate=%s\tapplication=%s\ttext=%s\t", slot.backend_type,
	       slot.client, session_state_names[status.state], status.application, text[0]);
	printf("xid=%u\txmin=%u\tbegan=%" PRIu64 "\tproc=%" PRIu64 "\tleader=%" PRIu64, status.xid,
	       status.xmin, status.transaction_start_ns / 1000, slot.proc, status.leader);
}

/* False if the verb is not one of these. */
static bool answer_about_backend(struct server *server, const char *verb, const uint64_t *numbers)
{
	struct wait_event_name event;
	struct backend_identity who;
	struct lwlock_state lock;
	struct lock_tag tag;
	struct page page;

	if (!strcmp(verb, "identity")) {
		if (server_read_identity(server, numbers[0], &who))
			printf("%" PRId64 "\t%u\t%u\t%s", (int64_t)who.query_id, who.database,
			       who.user, who.backend_type);
	} else if (!strcmp(verb, "status")) {
		print_status(server, numbers[0]);
	} else if (!strcmp(verb, "event")) {
		server_wait_event(server, numbers[0], &event);
		printf("%s\t%s", event.type, event.name);
	} else if (!strcmp(verb, "page")) {
		if (server_read_page(server, numbers[0], &page))
			printf("%u\t%u\t%u\t%u\t%u", page.tablespace, page.database,
			       page.relfilenode, page.fork, page.block);
	} else if (!strcmp(verb, "tag")) {
		server_describe_lock_tag(server, (const uint8_t *)numbers, &tag);
		printf("%s\t%u\t%u\t%u\t%u", tag.type, tag.fields[0], tag.fields[1], tag.fields[2],
		       tag.fields[3]);
	} else if (!strcmp(verb, "state")) {
		if (server_read_lwlock(server, numbers[0], numbers[1], &lock))
			printf("%d\t%u\t%d", lock.exclusive, lock.shared, lock.first_waiter);
	} else if (!strcmp(verb, "procs")) {
		print_procs(server);
	} else if (!strcmp(verb, "tranches")) {
		printf("%u\t%u", server_facts(server)->lock_manager_tranche,
		       server_facts(server)->buffer_content_tranche);
	} else {
		return false;
	}
	return true;
}

static void answer_about_process(struct server *server, const char *verb, pid_t pid,
				 uint64_t address, uint16_t tranche)
{
	struct backend_progress progress;
	char text[SERVER_NAME_SIZE] = "";
	struct lwlock_name lock;

	if (!strcmp(verb, "lwlock")) {
		server_name_lwlock(server, pid, address, tranche, &lock);
		printf("%s\t%d", lock.name, lock.partition);
	} else if (!strcmp(verb, "address")) {
		printf("%s", server_name_address(server, pid, address, text) ? text : "none");
	} else if (!strcmp(verb, "constant")) {
		bool found = server_read_constant(server, pid, address, text, sizeof(text));

		printf("%s", found ? text : "none");
	} else if (!strcmp(verb, "progress")) {
		if (server_read_progress(server, pid, &progress))
			printf("%" PRIu32 "\t%" PRIu64, progress.transactions, progress.buffers);
	} else if (!strcmp(verb, "auxiliary")) {
		printf("%d", server_is_auxiliary(server, pid));
	} else if (!strcmp(verb, "libraries")) {
		printf("%d", server_each_library(server, pid, print_library, NULL));
	} else {
		abort();
	}
}

static void answer(const struct cluster *cluster, struct server *server, char *line)
{
	const struct server_facts *facts = server_facts(server);
	const char *verb = strsep(&line, " \n");
	uint64_t numbers[3] = {};
	pid_t pids[8];

	for (size_t i = 0; line && i < ARRAY_SIZE(numbers); i++)
		numbers[i] = strtoull(line, &line, 10);
	if (!strcmp(verb, "problems")) {
		for (int i = 0; i < CHECK_COUNT; i++)
			printf("%s=%s\t", server_check(server, i)->what,
			       server_check(server, i)->problem);
	} else if (!strcmp(verb, "facts")) {
		printf("%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu32 "\t%" PRIu32,
		       facts->wait_event_pointer, facts->held_lwlocks, facts->num_held_lwlocks,
		       facts->table_name_offset, facts->table_shared_offset);
	} else if (!strcmp(verb, "groups")) {
		printf("%s\t%s", server_group_update_name(server, true),
		       server_group_update_name(server, false));
	} else if (!strcmp(verb, "siblings")) {
		size_t count = cluster_siblings(cluster, pids, ARRAY_SIZE(pids));

		for (size_t i = 0; i < MIN(count, ARRAY_SIZE(pids)); i++)
			printf("%d\t", pids[i]);
	} else if (!strcmp(verb, "refresh")) {
		server_refresh(server);
	} else if (!answer_about_backend(server, verb, numbers)) {
		answer_about_process(server, verb, numbers[0], numbers[1], numbers[2]);
	}
	printf("\n");
}

int main(int argc, char **argv)
{
	const char *option = argc > 2 ? argv[1] : "";
	struct server *server = NULL;
	struct cluster cluster;
	struct error error;
	char line[256];

	setlinebuf(stdout);
	if (!cluster_find(strcmp(option, "-p") ? 0 : strtol(argv[2], NULL, 10),
			  strcmp(option, "-D") ? NULL : argv[2], &cluster, &error))
		server = server_open(&cluster, &error);
	if (!server) {
		fprintf(stderr, "%s\n", error.text);
		return error.usage ? 2 : 1;
	}
	printf("%d\t%d\t%s\t%s\t%s\t%" PRIu64 "\n", cluster.pid, cluster.major, cluster.version,
	       cluster.exe, cluster.data_dir, cluster.bias);
	while (fgets(line, sizeof(line), stdin))
		answer(&cluster, server, line);
	server_close(server);
	cluster_close(&cluster);
	return 0;
}
