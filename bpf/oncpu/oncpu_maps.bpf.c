// SPDX-License-Identifier: GPL-2.0
/* Says whether a BPF map still exists, which the system call for that tells only CAP_SYS_ADMIN. */
#include "bpf/lib/kernel.h"

struct bpf_map___oncpu {
	__u32 id;
} __attribute__((preserve_access_index));

struct bpf_iter__bpf_map___oncpu {
	struct bpf_map___oncpu *map;
} __attribute__((preserve_access_index));

char LICENSE[] SEC("license") = "GPL";

/* An id, which becomes 0 if there is such a map. */
__u32 sought;

SEC("iter/bpf_map")
int seek(struct bpf_iter__bpf_map___oncpu *ctx)
{
	struct bpf_map___oncpu *map = ctx->map;

	if (map && map->id == sought)
		sought = 0;
	return 0;
}
