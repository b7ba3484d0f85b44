// SPDX-License-Identifier: MIT
/* Formats error messages. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int error_set(struct error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	error->usage = false;
	return -1;
}

int error_usage(struct error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	error->usage = true;
	return -1;
}

int error_bpf(struct error *error, const char *what, int result)
{
	return error_set(
		error, "the kernel refused to %s: %s; %s", what, strerror(-result),
		result == -EPERM || result == -EACCES
			? "run it as the host's root, without kernel lockdown (PGSTALL_DEBUG=1 shows more)"
			: "PGSTALL_DEBUG=1 shows why");
}
