// SPDX-License-Identifier: MIT
/* pgstall serve: Prometheus metrics for one cluster, through its restarts and upgrades. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/cmd/http.h"
#include "pgstall/cmd/session.h"
#include "pgstall/report/metrics/metrics.h"
#include "pgstall/trace/host.h"

#define DEFAULT_LISTEN "127.0.0.1:9753"

/* Looking for a server is cheap. Failing to attach to one is not, and seldom mends itself. */
#define SEARCH_SECONDS 1
#define RETRY_SECONDS 15

enum {
	OPTION_LISTEN = OPTION_FIRST_FREE
};

struct serve_command {
	struct session_options session;
	const char *listen;
	struct target asked;
	struct cluster traced; /* last; it is closed by now */
	char complaint[sizeof(((struct error *)0)->text)];
	struct metrics metrics;
	struct http http;
};

static int take_option(int option, const char *value, void *context, struct error *error)
{
	struct serve_command *command = context;

	if (option != OPTION_LISTEN)
		return session_take(&command->session, option, value, error);
	command->listen = value;
	return 0;
}

static const struct option options[] = {
	TARGET_OPTIONS,
	PROBE_OPTIONS,
	{ "listen", required_argument, NULL, OPTION_LISTEN },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall serve [OPTIONS]\n\n"
		"Serves Prometheus metrics at /metrics, and follows the cluster through restarts.\n\n" TARGET_HELP
		"      --listen ADDR:PORT  where (default: " DEFAULT_LISTEN ")\n" PROBE_HELP,
	.short_options = TARGET_SHORT_OPTIONS,
	.options = options,
	.take = take_option,
};

static void publish(struct serve_command *command)
{
	char *text = NULL;
	size_t length;
	FILE *page = open_memstream(&text, &length);

	if (!page)
		out_of_memory();
	metrics_write(page, &command->metrics);
	if (fclose(page))
		out_of_memory();
	http_publish(&command->http, text, length);
}

static void on_attach(const struct cluster *cluster, void *context)
{
	struct serve_command *command = context;

	command->traced = *cluster;
	command->complaint[0] = '\0';
	command->metrics.attached = true;
	command->metrics.attaches++;
	memcpy(command->metrics.conditions.version, cluster->version, sizeof(cluster->version));
	publish(command);
}

static int on_snapshot(struct snapshot *snapshot, bool last, void *context, struct error *error)
{
	struct serve_command *command = context;

	(void)last, (void)error;
	metrics_add(&command->metrics, snapshot);
	publish(command);
	return 0;
}

/*
 * Finds the server again. A pid dies with it, so its data directory stands in; but an upgrade can
 * move that, so if the user named no cluster, the only one running will do as well.
 */
static int server_find(struct serve_command *command, struct error *error)
{
	struct target *target = &command->session.target;
	struct cluster cluster;
	int result = -1;

	if (command->traced.pid && !command->asked.data_dir)
		result = cluster_find_again(&command->traced, &cluster, error);
	if (result && !(command->traced.pid && command->asked.pid))
		result = cluster_find(command->asked.pid, command->asked.data_dir, &cluster, error);
	if (result)
		return -1;
	*target = (struct target){ .pid = cluster.pid };
	cluster_close(&cluster);
	return 0;
}

/* Returns whether SIGINT or SIGTERM has come. They stay blocked, and so wait to be taken here. */
static bool told_to_stop(time_t seconds)
{
	sigset_t signals = stop_signals();

	return sigtimedwait(&signals, NULL, &(struct timespec){ .tv_sec = seconds }) > 0;
}

static int serve(struct serve_command *command, struct error *error)
{
	const struct session_view view = { .context = command,
					   .on_attach = on_attach,
					   .on_snapshot = on_snapshot };
	time_t pause;

	do {
		bool found = !server_find(command, error);
		bool failed = !found || session_run(&command->session, &view, error);

		/* Waiting is no cure for a wrong pid or option, or for a host that cannot trace. */
		if (failed && !command->metrics.attaches &&
		    (found || command->asked.pid || error->usage))
			return -1;
		if (failed && strcmp(command->complaint, error->text) != 0)
			say("not attached, and waiting: %s", error->text);
		if (failed)
			memcpy(command->complaint, error->text, sizeof(command->complaint));
		metrics_detach(&command->metrics);
		publish(command);
		pause = found && failed ? RETRY_SECONDS : SEARCH_SECONDS;
	} while (!told_to_stop(pause));
	return 0;
}

int command_serve(int argc, char **argv, struct error *error)
{
	struct serve_command command = { .listen = DEFAULT_LISTEN,
					 .session.interval_ns = NS_PER_S };
	int result = options_parse(argc, argv, &syntax, &command, error);
	sigset_t signals = stop_signals();

	if (result)
		return result < 0 ? -1 : 0;
	/* Each attach loads in a thread, and malloc_trim() cannot shrink a thread's own arena. */
	mallopt(M_ARENA_MAX, 1);
	command.asked = command.session.target;
	sigprocmask(SIG_BLOCK, &signals, NULL);
	if (http_open(&command.http, command.listen, error))
		return -1;
	result = host_prepare(error);
	if (!result) {
		publish(&command);
		say("serving http://%s/metrics", command.http.address);
		result = serve(&command, error);
	}
	http_close(&command.http);
	metrics_free(&command.metrics);
	return result;
}
