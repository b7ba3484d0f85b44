// SPDX-License-Identifier: MIT
/* Loads and runs the iterator over the kernel's BPF maps. */
#include "oncpu/daemon/maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

/* The analyser assumes that what only a system header declares frees nothing. */
struct bpf_object_skeleton;
void bpf_object__destroy_skeleton(struct bpf_object_skeleton *s);

#include "oncpu_maps.skel.h"

struct oncpu_maps_bpf *maps_open(void)
{
	struct oncpu_maps_bpf *maps = oncpu_maps_bpf__open_and_load();
	int result = maps ? oncpu_maps_bpf__attach(maps) : 0;

	if (!result)
		return maps;
	maps_close(maps);
	errno = -result;
	return NULL;
}

void maps_close(struct oncpu_maps_bpf *maps)
{
	oncpu_maps_bpf__destroy(maps);
}

bool maps_include(struct oncpu_maps_bpf *maps, uint32_t id)
{
	int iterator = bpf_iter_create(bpf_link__fd(maps->links.seek));
	ssize_t result;
	char output;

	if (iterator < 0)
		return true;
	maps->bss->sought = id;
	while ((result = read(iterator, &output, 1)) < 0 && errno == EAGAIN)
		;
	close(iterator);
	return result < 0 || !maps->bss->sought;
}
