/* SPDX-License-Identifier: MIT */
/* Finds out whether a client still holds a BPF map that we have closed. */
#ifndef ONCPU_DAEMON_MAPS_H
#define ONCPU_DAEMON_MAPS_H

#include <stdbool.h>
#include <stdint.h>

struct oncpu_maps_bpf;

/* NULL, with errno set, on failure. */
struct oncpu_maps_bpf *maps_open(void);
void maps_close(struct oncpu_maps_bpf *maps);

/* Also true when that cannot be found out. */
bool maps_include(struct oncpu_maps_bpf *maps, uint32_t id);

#endif
