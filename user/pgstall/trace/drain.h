/* SPDX-License-Identifier: MIT */
/* Takes the rows of a BPF map, and puts their values into a snapshot's terms. */
#ifndef TRACE_DRAIN_H
#define TRACE_DRAIN_H

#include "pgstall/trace/source.h"

/* The usual context of a visitor. */
struct drain {
	struct trace *trace;
	const struct epoch *epoch;
};

/* Returns whether the row is to be deleted. */
typedef bool row_visitor(void *context, const void *key, const void *value);

void map_drain(const struct bpf_map *map, row_visitor *visit, void *context);

/* Counts a call on a map that failed. The core takes the count, as LOST_MAP_READS. */
void map_failure_note(void);
uint64_t map_failures_take(void);

/* Lowers one of the flags that say that a map has rows, and returns whether it was up. */
bool flag_take(__u8 *flag);

void counts_from_readings(struct count counts[COUNTER_COUNT],
			  const struct counter_reading readings[COUNTER_COUNT]);
struct page page_of(const struct buffer_tag *tag);

#endif
