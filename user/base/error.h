/* SPDX-License-Identifier: MIT */
/* An error message on its way to whoever can show it. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdbool.h>

struct error {
	char text[1024]; /* one line: the thing, the cause and the remedy */
	bool usage;	 /* the user must ask differently: exit status 2 */
};

/* Both return -1, so that a failing function can end with `return error_set(...)`. */
int error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
int error_usage(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a call of libbpf that returned the negative errno `result` when asked to do `what`. */
int error_bpf(struct error *error, const char *what, int result);

#endif
