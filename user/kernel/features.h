/* SPDX-License-Identifier: MIT */
/*
 * Asks the running kernel what it can do. Its version says little, since vendors backport freely.
 * Call these with the capabilities for loading BPF programs. Each answer is found once.
 */
#ifndef KERNEL_FEATURES_H
#define KERNEL_FEATURES_H

#include <stdint.h>

#include "base/error.h"
#include "bpf/shared/features.h"

/* Names features, separated by commas, to do without even if the kernel has them. */
#define KERNEL_LACKS_VARIABLE "PGSTALL_KERNEL_LACKS"

/* A kernel that lacks any of these gets the basic tracer, or on arm64 none. */
#define KERNEL_FULL_TRACER                                                                         \
	(KERNEL_FEATURE(TASK_STORAGE) | KERNEL_FEATURE(TASK_REGISTERS) | KERNEL_FEATURE(ATOMICS) | \
	 KERNEL_FEATURE(ATTACH_COOKIES))

struct kernel_feature_text {
	const char *name; /* as KERNEL_LACKS_VARIABLE has it */
	const char *what;
	const char *cost; /* of its absence */
};

const struct kernel_feature_text *kernel_feature_describe(enum kernel_feature feature);

/* Fails if KERNEL_LACKS_VARIABLE names something that is no feature. Call it first. */
int kernel_features_check(struct error *error);

/* The KERNEL_FEATURE() bits of those that KERNEL_LACKS_VARIABLE names. */
uint32_t kernel_features_withheld(void);

/* If the kernel will load no program at all, this is true, so that the real attempt says why. */
bool kernel_has(enum kernel_feature feature);

/* Those of the KERNEL_FEATURE() bits in `wanted` that the kernel lacks. */
uint32_t kernel_lacks(uint32_t wanted);

/* The BTF ids of bpf_task_from_pid() and bpf_task_release(), given KERNEL_TASK_LOOKUP. */
struct task_lookup_ids {
	int from_pid, release;
} kernel_task_lookup_ids(void);

/* The names of a set of features, as KERNEL_LACKS_VARIABLE has them. */
struct kernel_feature_names {
	char text[256];
} kernel_features_name(uint32_t features);

#endif
