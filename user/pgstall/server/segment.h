/* SPDX-License-Identifier: MIT */
/* Names the parts of the main shared memory segment. */
#ifndef SERVER_SEGMENT_H
#define SERVER_SEGMENT_H

#include "pgstall/server/elements.h"

struct region {
	struct span span;
	uint64_t entries; /* of a hash table that has them in its own allocation; else 0 */
	char name[REGION_NAME_SIZE];
};

/* Where to start from: addresses in the server, of which one of the first two is required. */
struct segment_roots {
	uint64_t shmem_lock;  /* *ShmemLock */
	uint64_t proc_global; /* *ProcGlobal */
	struct span lwlocks;  /* the main LWLock array */
	bool indexed_procs, shared_allocator;
};

/* Zeroed, it holds no address. */
struct segment {
	struct segment_roots roots;
	struct span span;
	uint64_t used_end; /* of the part that was allocated when we last looked */
	uint64_t index;	   /* the header of ShmemIndex; 0 if it does not fit */
	uint64_t indexed_end, indexed_ns;
	struct region *regions; /* sorted and disjoint */
	size_t region_count;
	struct element_map elements;
};

/* What does not fit, or NULL. If only the index does not, addresses still get their offset. */
const char *segment_open(struct segment *segment, const struct remote *remote,
			 const struct segment_roots *roots);
void segment_close(struct segment *segment);

/* Learns of structures that have been added. */
void segment_refresh(struct segment *segment, const struct remote *remote);

const struct region *segment_region(const struct segment *segment, const char *name);

/* For an address in its span. With a NULL `remote`, only what is already known is used. */
void segment_name(struct segment *segment, const struct remote *remote, uint64_t address,
		  char *name, size_t size);
void segment_name_by_offset(const struct segment *segment, uint64_t address, char *name,
			    size_t size);

#endif
