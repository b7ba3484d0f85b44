/* SPDX-License-Identifier: MIT */
/* Appends intervals and their roll-ups to a recording, and rotates its files. */
#ifndef MODEL_RECORDING_WRITER_H
#define MODEL_RECORDING_WRITER_H

#include "base/error.h"
#include "pgstall/model/recording/interval.h"

struct writer_options {
	const char *path; /* its suffix chooses the compression; "-" is standard output */
	struct origin origin;
	bool replace;	       /* the first file; later ones take a name that is free */
	uint64_t rotate_bytes; /* 0: one file */
	size_t keep;	       /* files, of those that this writer made; 0: all */
};

/* NULL on failure. */
struct writer *writer_open(const struct writer_options *options, struct error *error);

/* After a failure the file still ends with a whole line. */
int writer_append(struct writer *writer, const struct interval *interval, struct error *error);

void writer_close(struct writer *writer);

#endif
