// SPDX-License-Identifier: MIT
/* Option parsing and messages, the same for every subcommand. */
#include "pgstall/cmd/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "pgstall/trace/host.h"

#define MAX_OPTIONS 32

void say(const char *format, ...)
{
	char line[2048];
	va_list args;

	va_start(args, format);
	text_format(line, sizeof(line), format, args);
	va_end(args);
	fprintf(stderr, "pgstall: %s\n", line);
}

int stdout_check(struct error *error)
{
	if (!fflush(stdout) && !ferror(stdout))
		return 0;
	return error_set(error, "cannot write the report: %s; send standard output elsewhere",
			 strerror(errno));
}

static int option_reject(char **argv, const char *problem, struct error *error)
{
	const char *word = argv[optind - 1];
	char letter[] = { '-', (char)optopt, '\0' };

	return error_usage(error, "%s %s; see pgstall %s --help",
			   optopt && strncmp(word, "--", 2) != 0 ? letter : word, problem, argv[0]);
}

int options_parse(int argc, char **argv, const struct command_syntax *syntax, void *settings,
		  struct error *error)
{
	struct option options[MAX_OPTIONS + 1] = { { "help", no_argument, NULL, 'h' } };
	char letters[2 * MAX_OPTIONS];
	int option;

	for (size_t i = 1; i < MAX_OPTIONS && syntax->options[i - 1].name; i++)
		options[i] = syntax->options[i - 1];
	snprintf(letters, sizeof(letters), ":h%s", syntax->short_options);
	while ((option = getopt_long(argc, argv, letters, options, NULL)) != -1) {
		if (option == 'h') {
			fputs(syntax->help, stdout);
			return 1;
		}
		if (option == ':')
			return option_reject(argv, "needs a value", error);
		if (option == '?')
			return option_reject(argv, "is not an option", error);
		if (syntax->take(option, optarg, settings, error))
			return -1;
	}
	if (syntax->operands >= 0 && argc - optind > syntax->operands)
		return error_usage(error, "unexpected argument \"%s\"; see pgstall %s --help",
				   argv[optind + syntax->operands], argv[0]);
	if (syntax->operands != ANY_NUMBER && argc - optind < abs(syntax->operands))
		return error_usage(error, "an argument is missing; see pgstall %s --help", argv[0]);
	return 0;
}

int parse_count(const char *option, const char *value, long most, long *count, struct error *error)
{
	char *end;

	*count = strtol(value, &end, 10);
	if (end == value || end[strspn(end, " \t\r\n")] || *count < 1 || *count > most)
		return error_usage(error, "%s takes a whole number from 1 to %ld, not \"%s\"",
				   option, most, value);
	return 0;
}

int parse_choice(const char *option, const char *value, const char *const *names, int count,
		 struct error *error)
{
	char choices[256] = "";
	size_t length = 0;

	for (int i = 0; i < count; i++) {
		if (!strcasecmp(value, names[i]))
			return i;
		length += snprintf(choices + length, sizeof(choices) - length, "%s%s",
				   !i		    ? ""
				   : i == count - 1 ? " or "
						    : ", ",
				   names[i]);
	}
	return error_usage(error, "%s takes %s, not \"%s\"", option, choices, value);
}

int target_take(struct target *target, int option, const char *value, struct error *error)
{
	long pid;

	if (option == 'D')
		target->data_dir = value;
	else if (parse_count("-p", value, INT_MAX, &pid, error))
		return -1;
	else
		target->pid = (pid_t)pid;
	if (target->pid && target->data_dir)
		return error_usage(error, "-p and -D both choose the cluster; give only one");
	return 0;
}

int target_find(const struct target *target, struct cluster *cluster, struct error *error)
{
	if (host_prepare(error))
		return -1;
	return cluster_find(target->pid, target->data_dir, cluster, error);
}
