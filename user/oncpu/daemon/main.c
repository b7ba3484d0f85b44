// SPDX-License-Identifier: MIT
/* The oncpu command. */
#include <bpf/libbpf.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "oncpu/daemon/provider.h"

static const char usage[] =
	"usage: oncpu state PID\n"
	"       oncpu serve [--socket PATH] [--group NAME] [--verbose]\n"
	"       oncpu --version\n"
	"\n"
	"state  Prints running, preempted or sleeping for a task of yours. Asks /dev/oncpu, or\n"
	"       else the server at $ONCPU_SOCKET or /run/oncpu.sock.\n"
	"serve  Provides the same from BPF, where the module is not loaded. Needs root,\n"
	"       or CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE.\n"
	"       --socket PATH  listen here rather than where clients look by default\n"
	"       --group NAME   admit only this group rather than every user\n"
	"       --verbose      show libbpf's warnings\n";

static int state_command(int argc, char **argv, struct error *error)
{
	static const char *const names[] = { "unknown", "running", "preempted", "sleeping" };
	char *end = NULL;
	long pid = argc == 2 ? strtol(argv[1], &end, 10) : 0;
	int state;

	if (pid <= 0 || pid > INT_MAX || *end)
		return error_usage(error, "state takes one PID, as in: oncpu state 812");
	state = oncpu_pid_state(pid);
	if (state == -ESRCH)
		return error_set(error, "pid %ld is gone, or is another user's", pid);
	if (state == -ENOENT)
		return error_set(error,
				 "no provider at %s or %s; load oncpu.ko or run `oncpu serve`",
				 DEVICE_PATH, socket_path());
	if (state == -EACCES)
		return error_set(error, "no permission to use %s or %s; join its group",
				 DEVICE_PATH, socket_path());
	if (state == -EPERM)
		return error_set(error,
				 "%s was made by another user than root or you; see oncpu(1)",
				 socket_path());
	if (state < 0)
		return error_set(error, "cannot ask about pid %ld: %s; check the provider", pid,
				 strerror(-state));
	puts(names[state & ONCPU_STATE_MASK]);
	return 0;
}

static int serve_command(int argc, char **argv, struct error *error)
{
	static const struct option options[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "group", required_argument, NULL, 'g' },
		{ "verbose", no_argument, NULL, 'v' },
		{ 0 },
	};
	const char *path = socket_path(), *group = NULL;
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	int option;

	while ((option = getopt_long(argc, argv, ":", options, NULL)) != -1) {
		if (option == 's')
			path = optarg;
		else if (option == 'g')
			group = optarg;
		else if (option == 'v')
			libbpf_set_print(print);
		else
			return error_usage(error, "%s %s; see oncpu --help", argv[optind - 1],
					   option == ':' ? "needs a value" : "is not an option");
	}
	if (optind < argc)
		return error_usage(error, "serve takes only options; see oncpu --help");
	return serve(path, group, error);
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	struct error error = { 0 };
	int result = 0;

	if (!strcmp(argv[argc - 1], "--help") || !strcmp(argv[argc - 1], "-h"))
		fputs(usage, stdout);
	else if (!strcmp(command, "--version") || !strcmp(command, "-V"))
		puts("oncpu " PGSTALL_VERSION);
	else if (!strcmp(command, "state"))
		result = state_command(argc - 1, argv + 1, &error);
	else if (!strcmp(command, "serve"))
		result = serve_command(argc - 1, argv + 1, &error);
	else
		result = error_usage(&error, "the commands are state and serve; see oncpu --help");
	if (!result && fflush(stdout))
		result = error_set(&error, "cannot write: %s", strerror(errno));
	if (!result)
		return 0;
	fprintf(stderr, "oncpu: %s\n", error.text);
	return error.usage ? 2 : 1;
}
