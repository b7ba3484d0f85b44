/* SPDX-License-Identifier: MIT */
/* gzip through zlib and zstd through libzstd, behind the same few calls. */
#ifndef MODEL_RECORDING_COMPRESSION_H
#define MODEL_RECORDING_COMPRESSION_H

#include <stdbool.h>
#include <stddef.h>

#define COMPRESSION_MAGIC_BYTES 4

/* A step takes from the start of each and moves that on. */
struct transfer {
	const char *from;
	size_t from_left;
	char *to;
	size_t to_left;
};

enum step {
	STEP_FAILED = -1,
	STEP_MORE,
	STEP_DONE,
};

/* A member is one complete compressed stream: zstd's frame. A file may have several in a row. */
struct compression {
	const char *name, *suffix;

	void *(*packer_open)(void);
	/* Done once all the text so far can be unpacked and, if `last`, the member has ended. */
	enum step (*pack)(void *packer, struct transfer *transfer, bool last);
	void (*packer_close)(void *packer);

	/* An unpacker is for one member, and is done at its end. */
	void *(*unpacker_open)(void);
	enum step (*unpack)(void *unpacker, struct transfer *transfer, const char **problem);
	void (*unpacker_close)(void *unpacker);
};

/* By the suffix of a file's name, and by the first bytes of a member. NULL stands for none. */
const struct compression *compression_of_path(const char *path);
const struct compression *compression_of_member(const char *bytes, size_t size);

#endif
