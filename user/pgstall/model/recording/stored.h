/* SPDX-License-Identifier: MIT */
/* The bytes of a file or a pipe, which read the same however often they are read. */
#ifndef MODEL_RECORDING_STORED_H
#define MODEL_RECORDING_STORED_H

#include <sys/types.h>

#include "base/error.h"

/* Start with zeroes and a path. */
struct stored {
	const char *path; /* for messages too */
	off_t size;	  /* when it was first opened, since it may grow; of a pipe, so far */
	int fd;		  /* of a pipe, a nameless file with what has come through it */
	int pipe;	  /* -1 once it has ended */
	bool known, is_open;
	bool stays_open; /* it cannot be opened again by its path */
};

int stored_open(struct stored *stored, struct error *error);

/* Fills `bytes` unless the end comes first. Returns how many there are, or -1. */
ssize_t stored_read(struct stored *stored, void *bytes, size_t size, off_t offset,
		    struct error *error);

/* Frees the descriptor until the next stored_open(), as there may be thousands of files. */
void stored_rest(struct stored *stored);

void stored_close(struct stored *stored);

#endif
