/* SPDX-License-Identifier: MIT */
/* The heavyweight locks' part of the text of `pgstall blockers`. */
#ifndef REPORT_BLOCKERS_TREE_H
#define REPORT_BLOCKERS_TREE_H

#include <stdio.h>

#include "pgstall/model/blockers.h"

/* Whether any waiter was put down to this root. */
bool heavy_tree_exists(const struct lock_graph *graph, const struct graph_proc *root);

/* What a root holds, and who waits behind it. */
void heavy_tree_write(FILE *out, const struct blockers *blockers, const struct graph_proc *root);

void heavy_advice_write(FILE *out, const struct graph_proc *root);

/* The waiters whose locks changed hands as they were read. */
void heavy_rootless_write(FILE *out, const struct blockers *blockers);

#endif
