// SPDX-License-Identifier: MIT
/*
 * The chain of frame pointers skips the caller of any function that has not set one up, as most of
 * libc's never do. So the innermost frames are unwound, until they meet that chain.
 */
#include "pgstall/trace/sources/profile/stacks.h"

#include <stdio.h>

#include "pgstall/model/labels.h"

#define MOST_FRAMES (SAMPLE_STACK_WORDS + SAMPLE_CALLERS + 2)

/* A recording keeps no longer a text. */
#define LONGEST_STACK 8000

/* Innermost first. Each address lies within its instruction. */
static size_t frames_list(struct places *places, const struct sample_record *record,
			  bool frame_pointers, uint64_t addresses[MOST_FRAMES])
{
	const __u64 *chain = record->stack.callers;
	size_t length =
		(record->size - offsetof(struct sample_record, stack.callers)) / sizeof(*chain);
	struct sample_frame frame = frame_innermost(record);
	size_t count = 0;

	if (!frame_pointers)
		length = 0;
	if (address_is_kernel(record->ip))
		addresses[count++] = record->ip;
	addresses[count++] = frame.regs[USER_REG_IP];
	while (frame_step(places, &frame) && (length < 2 || frame.regs[USER_REG_IP] != chain[1]))
		addresses[count++] = frame.regs[USER_REG_IP] - 1;
	for (size_t i = 1; i < length; i++)
		addresses[count++] = chain[i] - 1;
	return count;
}

struct cpu_stack_row *stack_row_find(struct places *places, const struct sample_record *record,
				     bool frame_pointers, struct snapshot *snapshot)
{
	uint64_t addresses[MOST_FRAMES];
	size_t count = frames_list(places, record, frame_pointers, addresses);
	size_t first_caller = 1 + address_is_kernel(record->ip);
	char text[LONGEST_STACK], *start = text + sizeof(text) - 1;
	struct who key = { 0 };

	*start = '\0';
	for (size_t i = 0; i < count; i++) {
		char frame[NAME_SIZE + sizeof("_[k];")];
		struct profile_key name;
		int length;

		/* The chain has run into a function that uses the register for something else. */
		if (i >= first_caller && address_is_kernel(addresses[i]))
			break;
		if (!places_name(places, (pid_t)record->pid, addresses[i], &name) &&
		    i >= first_caller)
			break;
		length = snprintf(frame, sizeof(frame), "%s%s%s", name.function,
				  address_is_kernel(addresses[i]) ? "_[k]" : "", i ? ";" : "");
		if (length > start - text)
			break;
		start = memcpy(start - length, frame, length);
	}
	key.stack = snapshot_intern(snapshot, start);
	return row_get(&cpu_stack_rows, snapshot, &key);
}
