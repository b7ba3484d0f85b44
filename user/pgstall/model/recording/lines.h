/* SPDX-License-Identifier: MIT */
/* Walks a recording's lines without parsing them, and parses the ones that are wanted. */
#ifndef MODEL_RECORDING_LINES_H
#define MODEL_RECORDING_LINES_H

#include <sys/types.h>

#include "base/error.h"
#include "pgstall/model/recording/input.h"
#include "pgstall/model/recording/interval.h"

/* Where a line is, and what it covers. */
struct line {
	size_t number, length;
	off_t offset;
	char *copy; /* made by lines_keep(), for the caller to free */
	uint64_t index, span, start_ns, length_ns; /* span is 0 in a header */
};

struct lines {
	const char *path;
	struct input input;
	off_t offset; /* of buffer[0], in the unpacked text */
	char *buffer;
	size_t used, filled, room;
	struct origin origin; /* of the latest header */
	size_t number;
	bool has_header;
	size_t cut; /* the number of a last line that is not whole */
};

/* Whatever it returns, the caller closes `lines`. */
int lines_open(struct lines *lines, struct stored *stored, struct error *error);
void lines_close(struct lines *lines);

/* 1 with a line, 0 at the end, -1 on failure. */
int lines_next(struct lines *lines, struct line *line, struct error *error);

/* Must come before the next line is taken. A compressed file's line can be had only as a copy. */
void lines_keep(const struct lines *lines, struct line *line);

/* Decodes any line that was kept. Whatever it returns, the caller clears `interval`. */
int lines_decode(const struct lines *lines, const struct line *line, struct interval *interval,
		 struct error *error);

/*
 * The same, but several times as fast, as it needs to decode only the interval's times, vitals,
 * gaps, restarts, tallies and sessions.
 */
int lines_skim(const struct lines *lines, const struct line *line, struct interval *interval,
	       struct error *error);

#endif
