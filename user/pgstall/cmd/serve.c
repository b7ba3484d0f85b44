// SPDX-License-Identifier: MIT
/* pgstall serve: Prometheus metrics for one cluster, through its restarts. */
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/cmd/http.h"
#include "pgstall/cmd/session.h"
#include "pgstall/report/metrics/metrics.h"
#include "pgstall/trace/host.h"

#define DEFAULT_LISTEN "127.0.0.1:9753"

enum {
	OPTION_LISTEN = OPTION_FIRST_FREE
};

struct serve_command {
	struct session_options session;
	const char *listen;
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

static int on_attach(const struct cluster *cluster, void *context, struct error *error)
{
	struct serve_command *command = context;

	(void)error;
	command->metrics.attached = true;
	command->metrics.attaches++;
	memcpy(command->metrics.conditions.version, cluster->version, sizeof(cluster->version));
	publish(command);
	return 0;
}

static void on_detach(void *context)
{
	struct serve_command *command = context;

	metrics_detach(&command->metrics);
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

/* Returns whether SIGINT or SIGTERM has come. They stay blocked, and so wait to be taken here. */
static bool told_to_stop(time_t seconds)
{
	sigset_t signals = stop_signals();

	return sigtimedwait(&signals, NULL, &(struct timespec){ .tv_sec = seconds }) > 0;
}

/* At boot the exporter may well start before its server. */
static int serve(struct serve_command *command, struct error *error)
{
	const struct session_view view = { .context = command,
					   .follows = true,
					   .on_attach = on_attach,
					   .on_detach = on_detach,
					   .on_snapshot = on_snapshot };
	struct target *target = &command->session.target;
	struct error complaint = { "", false };
	struct cluster cluster;

	while (cluster_find(target->pid, target->data_dir, &cluster, error)) {
		/* Waiting is no cure for a wrong pid, or for a choice of several clusters. */
		if (target->pid || error->usage)
			return -1;
		if (strcmp(complaint.text, error->text) != 0)
			say("not attached, and waiting: %s", error->text);
		complaint = *error;
		if (told_to_stop(1))
			return 0;
	}
	*target = (struct target){ .pid = cluster.pid };
	cluster_close(&cluster);
	return session_run(&command->session, &view, error);
}

int command_serve(int argc, char **argv, struct error *error)
{
	struct serve_command command = { .listen = DEFAULT_LISTEN,
					 .session.interval_ns = NS_PER_S };
	int result = options_parse(argc, argv, &syntax, &command, error);
	sigset_t signals = stop_signals();

	if (result)
		return result < 0 ? -1 : 0;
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
