// SPDX-License-Identifier: MIT
/*
 * Unpacks one member after another. A recorder that was killed leaves a member without an end, and
 * `cat` can put another right behind that. No block of either format can begin as a member does, so
 * the unpacker is fed in pieces that stop wherever a member might begin. If it fails at once on
 * such a piece, one did begin there.
 */
#include "pgstall/model/recording/input.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define PACKED_BYTES (64 << 10)

int input_open(struct input *input, struct stored *stored, struct error *error)
{
	char magic[COMPRESSION_MAGIC_BYTES];
	ssize_t got;

	*input = (struct input){ .stored = stored };
	if (stored_open(stored, error))
		return -1;
	got = stored_read(stored, magic, sizeof(magic), 0, error);
	if (got < 0)
		return -1;
	input->compression = compression_of_member(magic, got);
	if (input->compression)
		input->packed = xcalloc(1, PACKED_BYTES);
	return 0;
}

static void member_end(struct input *input, bool whole)
{
	if (input->unpacker) {
		input->compression->unpacker_close(input->unpacker);
		input->unfinished |= !whole;
	}
	input->unpacker = NULL;
	input->draining = false;
}

void input_close(struct input *input)
{
	member_end(input, true);
	free(input->packed);
	stored_rest(input->stored);
}

static const struct compression *member_at(const struct input *input, size_t place)
{
	return compression_of_member(input->packed + place, input->filled - place);
}

/* The piece is empty only at the end of the file. */
static int piece_find(struct input *input, struct error *error)
{
	size_t left = input->filled - input->used, limit;

	if (left < 2 * COMPRESSION_MAGIC_BYTES) {
		ssize_t got;

		memmove(input->packed, input->packed + input->used, left);
		got = stored_read(input->stored, input->packed + left, PACKED_BYTES - left,
				  input->offset, error);
		if (got < 0)
			return -1;
		input->offset += got;
		input->used = 0;
		input->filled = left + got;
	}
	/* The last bytes of a full buffer may be the first of a member. */
	limit = input->filled - (input->filled == PACKED_BYTES ? COMPRESSION_MAGIC_BYTES : 0);
	input->piece_end = input->used + (input->used < limit);
	while (input->piece_end < limit && !member_at(input, input->piece_end))
		input->piece_end++;
	return 0;
}

static int refuse_damage(const struct input *input, const char *problem, struct error *error)
{
	return error_set(error,
			 "%s is damaged: %s; `%s -dc` can unpack what comes before the damage",
			 input->stored->path, problem, input->compression->name);
}

/* After a power failure some file systems have zeroes for what was written last. */
static bool zeroes_follow(const struct input *input, size_t place)
{
	return input->filled - place >= 4 && !memcmp(input->packed + place, "\0\0\0", 4);
}

/* Returns how many bytes of text one step gave, which can be 0, or -1. */
static ssize_t piece_unpack(struct input *input, char *text, size_t size, bool may_begin_member,
			    struct error *error)
{
	struct transfer transfer = { input->packed + input->used, input->piece_end - input->used,
				     text, size };
	const char *problem = "";
	enum step step = input->compression->unpack(input->unpacker, &transfer, &problem);
	size_t place = transfer.from - input->packed;

	if (step == STEP_FAILED && may_begin_member && transfer.to_left == size)
		place = input->used;
	else if (step == STEP_FAILED && !zeroes_follow(input, place))
		return refuse_damage(input, problem, error);
	input->used = place;
	input->draining = !transfer.to_left;
	if (step != STEP_MORE)
		member_end(input, step == STEP_DONE);
	return (ssize_t)(size - transfer.to_left);
}

ssize_t input_read(struct input *input, char *text, size_t size, struct error *error)
{
	ssize_t got = 0;

	if (!input->packed) {
		got = stored_read(input->stored, text, size, input->offset, error);
		input->offset += got;
		return got;
	}
	while (!got) {
		bool fresh = input->used == input->piece_end && !input->draining;
		const struct compression *next;

		if (fresh && piece_find(input, error))
			return -1;
		if (fresh && input->used == input->piece_end) {
			member_end(input, false);
			return 0;
		}
		next = member_at(input, input->used);
		if (input->unpacker) {
			got = piece_unpack(input, text, size, fresh && next, error);
		} else if (next) {
			input->compression = next;
			input->unpacker = next->unpacker_open();
		} else if (input->packed[input->used++]) {
			return refuse_damage(input, "other data follows the compressed data",
					     error);
		}
	}
	return got;
}
