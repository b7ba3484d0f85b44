/* SPDX-License-Identifier: MIT */
/* Finds the file to probe when the server's executable is on overlayfs. */
#ifndef TRACE_OVERLAY_H
#define TRACE_OVERLAY_H

#include <bpf/libbpf.h>

#include "pgstall/server/cluster.h"

/*
 * A new descriptor of the file through which uprobes reach the server, or -1. `program` is any
 * loaded uprobe program; it is attached for a moment where it cannot run.
 */
int overlay_open_mapped(const struct cluster *cluster, struct bpf_program *program,
			struct error *error);

#endif
