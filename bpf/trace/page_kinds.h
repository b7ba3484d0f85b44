/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Notes what a page is as a process begins to wait for it. User space would come too late for the
 * rightmost leaf of a B-tree, which under a rising key splits within milliseconds.
 */
#ifndef BPF_TRACE_PAGE_KINDS_H
#define BPF_TRACE_PAGE_KINDS_H

#include "bpf/shared/page_kind.h"
#include "bpf/trace/task.h"

#define PAGES_PER_POLL 2048

const volatile __u64 buffer_blocks_pointer; /* &BufferBlocks, or 0 */
const volatile __u32 buffer_block_size;

/* User space empties it at each poll, and reads for itself a page that it lacks. */
HASH_MAP(page_kinds, struct buffer_tag, __u32, PAGES_PER_POLL);

/* `lock` is the content lock of the buffer that has that tag, which the current task has pinned. */
static __always_inline void page_kind_note(const struct buffer_tag *tag, __u64 lock)
{
	/* Linux 6.1 refuses a key behind a global function's pointer. */
	const struct buffer_tag copy = *tag, *page = &copy;
	__u32 size = buffer_block_size, kind;
	struct page_shape shape;
	struct page_tail tail;
	__u64 first, address;

	if (!buffer_blocks_pointer || !page->relfilenode ||
	    bpf_map_lookup_elem(&page_kinds, page) ||
	    !user_read(&first, sizeof(first), settings.buffer_descriptors_pointer, NULL) ||
	    !user_read(&address, sizeof(address), buffer_blocks_pointer, NULL))
		return;
	address += (lock - first) / settings.buffer_descriptor_size * size;
	/* These fail if this process has yet to touch the buffer. Another waiter may have. */
	if (!user_read(&shape, sizeof(shape), address + PG_PAGE_SHAPE_OFFSET, NULL) ||
	    !user_read(&tail, sizeof(tail), address + size - sizeof(tail), NULL))
		return;
	kind = page_kind_of(page->fork, page->block, size, &shape, &tail);
	if (kind)
		bpf_map_update_elem(&page_kinds, page, &kind, BPF_NOEXIST);
}

#endif
