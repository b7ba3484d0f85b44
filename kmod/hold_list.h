/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Checks and indexes a list of held locks, alike in the module, the BPF provider and the library.
 */
#ifndef ONCPU_HOLD_LIST_H
#define ONCPU_HOLD_LIST_H

#ifndef __KERNEL__
#include <stdbool.h>
#endif

#include "oncpu_uapi.h"

static inline bool oncpu_hold_list_valid(const struct oncpu_hold_list *list)
{
	if (list->flags || list->reserved)
		return false;
	return !list->count ||
	       (list->entries && list->capacity && list->offset + sizeof(__u64) <= list->stride);
}

/* Where the lock's address is in the entry that is `age` before the last of `count`. */
static inline __u64 oncpu_hold_list_entry(const struct oncpu_hold_list *list, __u32 count,
					  __u32 age)
{
	return list->entries + (__u64)(count - 1 - age) * list->stride + list->offset;
}

#endif
