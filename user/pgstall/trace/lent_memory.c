// SPDX-License-Identifier: MIT
/* Answers the requests of bpf/trace/lent_memory.h. */
#include "pgstall/trace/lent_memory.h"

#include <bpf/bpf.h>

#include "bpf/shared/lent_memory.h"
#include "kernel/features.h"
#include "pgstall/server/procs.h"
#include "pgstall/trace/drain.h"

/* Two iterators take turns, and a piece must outlast the other's listing. */
#define IDLE_ROUNDS 2

struct lending {
	struct trace_bpf *bpf;
	const struct server *server;
	bool was_asked;
};

static bool piece_serve(void *context, const void *raw_key, const void *value)
{
	struct lending *lending = context;
	const struct lent_key *key = raw_key;
	struct lent_piece piece = *(const struct lent_piece *)value;
	struct remote process = server_process(lending->server, (pid_t)key->pid);

	if (piece.state != LENT_WANTED)
		return lending->bpf->bss->lent_round - piece.last_used >= IDLE_ROUNDS;
	piece.state = LENT_READ;
	if (key->size > LENT_BYTES || !remote_read(&process, key->address, piece.bytes, key->size))
		piece = (struct lent_piece){ .state = LENT_UNREADABLE,
					     .last_used = piece.last_used };
	if (bpf_map_update_elem(bpf_map__fd(lending->bpf->maps.lent_pieces), key, &piece,
				BPF_EXIST))
		map_failure_note();
	lending->was_asked = true;
	return false;
}

/* One gets the pointer to the event, and the next the event. */
int lent_memory_listings(void)
{
	return kernel_has(KERNEL_REMOTE_READS) ? 0 : 2;
}

bool lent_memory_serve(const struct probes *probes, const struct server *server)
{
	struct lending lending = { .bpf = probes->bpf, .server = server };

	if (kernel_has(KERNEL_REMOTE_READS))
		return false;
	map_drain(probes->bpf->maps.lent_pieces, piece_serve, &lending);
	probes->bpf->bss->lent_deferred_pid = 0;
	probes->bpf->bss->lent_round++;
	return lending.was_asked;
}
