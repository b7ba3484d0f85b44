/* SPDX-License-Identifier: MIT */
/* Walks a recording's lines without parsing them, and parses the ones that are wanted. */
#ifndef MODEL_RECORDING_LINES_H
#define MODEL_RECORDING_LINES_H

#include <sys/types.h>

#include "base/error.h"
#include "pgstall/model/recording/interval.h"

/* Where a line is, and what it covers. */
struct line {
	size_t number, length;
	off_t offset;
	uint64_t index, span, start_ns, length_ns; /* span is 0 in a header */
};

struct lines {
	const char *path;
	int fd;
	off_t size;   /* when it was opened, so that a file that grows reads the same twice */
	off_t offset; /* of buffer[0] */
	char *buffer;
	size_t used, filled;
	size_t number;
	bool has_header;
	size_t cut; /* the number of a last line that is not whole */
};

/* A `size` of 0 takes the file as it is now. Whatever it returns, the caller closes `lines`. */
int lines_open(struct lines *lines, const char *path, off_t size, struct error *error);
void lines_close(struct lines *lines);

/* 1 with a line, 0 at the end, -1 on failure. */
int lines_next(struct lines *lines, struct line *line, struct error *error);

/*
 * Decodes any line that lines_next() has given. Whatever it returns, the caller clears `interval`.
 */
int lines_decode(const struct lines *lines, const struct line *line, struct interval *interval,
		 struct error *error);

#endif
