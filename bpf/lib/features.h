/* SPDX-License-Identifier: GPL-2.0 */
/* Chooses between a kernel's feature and its fallback. The verifier removes the other branch. */
#ifndef BPF_LIB_FEATURES_H
#define BPF_LIB_FEATURES_H

#include "bpf/lib/kernel.h"
#include "bpf/shared/features.h"

/* User space sets the KERNEL_FEATURE() bits of what the programs must do without. */
const volatile __u32 lacking_features;

static __always_inline bool kernel_has(enum kernel_feature feature)
{
	return !(lacking_features & 1U << feature);
}

#endif
