/* SPDX-License-Identifier: MIT */
/* The text of a recording from its start to its end, whether or not it is compressed. */
#ifndef MODEL_RECORDING_INPUT_H
#define MODEL_RECORDING_INPUT_H

#include "pgstall/model/recording/compression.h"
#include "pgstall/model/recording/stored.h"

struct input {
	struct stored *stored;
	off_t offset; /* of the next stored byte to read */

	char *packed; /* NULL if it is not compressed, and then the rest is unused */
	size_t used, piece_end, filled;
	const struct compression *compression; /* of the latest member */
	void *unpacker;			       /* NULL between members */
	bool draining;			       /* the unpacker may have more text without input */
	bool unfinished;		       /* a member lacked its end */
};

/* Whatever it returns, the caller closes `input`. */
int input_open(struct input *input, struct stored *stored, struct error *error);
void input_close(struct input *input);

/* Returns how many bytes it gave, 0 at the end, or -1. */
ssize_t input_read(struct input *input, char *text, size_t size, struct error *error);

#endif
