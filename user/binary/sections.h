/* SPDX-License-Identifier: MIT */
/* The critical-section map: the instructions of one ELF file that run with a spinlock held. */
#ifndef BINARY_SECTIONS_H
#define BINARY_SECTIONS_H

#include "binary/frames.h"
#include "binary/image.h"
#include "binary/rule.h"

/*
 * A task whose next instruction lies in [start, end) holds the spinlock at `lock`. A rule with no
 * base register has a link-time address as its displacement.
 */
struct section_range {
	uint64_t start, end;
	struct address_rule lock;
	/* Just after the exchange: the lock is held only if the lock word in this register is 0. */
	uint8_t won_if_zero; /* REG_NONE elsewhere */
	/*
	 * These instructions also run for an object that needs no lock, such as a hash table that
	 * is not partitioned. `lock` is then that object's unused lock, which nobody waits for. So
	 * they show a holder only for a lock that is known to be held.
	 */
	bool conditional;
};

/*
 * A call that returns with a spinlock held. The rule holds in the caller's frame at that moment,
 * and uses only the stack pointer and callee-saved registers. Calls of s_lock are among them, so a
 * return address proves nothing unless it was found by unwinding with a frame_table.
 */
struct section_call {
	uint64_t return_address;
	struct address_rule lock;
	uint64_t callee;	    /* perhaps a PLT stub; 0 if the call is indirect */
	struct frame_import import; /* got_slot is 0 unless it goes through the GOT */
	bool conditional;	    /* as in section_range */
};

/* A call of s_lock, named as its arguments name it. */
struct section_site {
	uint64_t address;
	char function[64]; /* raw bytes of the file; empty if not known */
	char file[64];
	uint32_t line;
	bool mapped; /* every instruction and call of its section has a rule */
	/* Where it does not depend on the caller: the lock, by a rule that uses no register. */
	bool lock_is_global;
	struct address_rule lock;
};

struct section_map {
	struct section_range *ranges; /* sorted, disjoint */
	size_t range_count;
	struct section_call *calls; /* sorted */
	size_t call_count;
	struct section_site *sites;
	size_t site_count, mapped_count;
};

/* For the server or an extension. A file that never calls s_lock has an empty map. */
int section_map_build(const struct image *image, struct section_map *map, struct error *error);
void section_map_free(struct section_map *map);

#endif
