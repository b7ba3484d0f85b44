// SPDX-License-Identifier: MIT
/* Reads the PGPROC array. */
#include "pgstall/server/procs.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "pgstall/server/state.h"

#define BYTES_AT_ONCE 65536

uint32_t procs_locate(const struct server *server, uint64_t *first)
{
	const struct remote *postmaster = &server->postmaster;
	uint64_t header = remote_pointer(postmaster, server->variables.proc_global);
	uint32_t count;

	*first = remote_pointer(postmaster, header);
	if (!*first ||
	    !remote_read(postmaster, header + server->layout->proc_count, &count, sizeof(count)))
		return 0;
	return count <= MAX_PROCS ? count : 0;
}

static int proc_witness(const struct server *server, const struct remote *process, uint64_t pointer)
{
	const struct proc_layout *layout = &server->layout->proc;
	uint64_t proc = remote_pointer(process, pointer), first;
	uint32_t count = procs_locate(server, &first);
	int32_t pid, listed;

	if (!proc || !remote_read(process, server->variables.own_pid, &pid, sizeof(pid)))
		return -1;
	return (proc - first) % layout->size == 0 && (proc - first) / layout->size < count &&
	       remote_read(process, proc + layout->pid, &listed, sizeof(listed)) && listed == pid;
}

const char *procs_open(const struct server *server)
{
	uint64_t first;

	if (!server->variables.own_proc || !procs_locate(server, &first))
		return "ProcGlobal or MyProc was not found";
	if (!checks_ask_children(server, proc_witness, server->variables.own_proc))
		return "a PGPROC does not have the expected size, or its pid in the expected place";
	return NULL;
}

static struct proc_group decode_group(const uint8_t *bytes)
{
	struct pg_group_link link;

	memcpy(&link, bytes, sizeof(link));
	return (struct proc_group){ link.member, proc_number(link.next) };
}

static void decode(const struct server *server, const uint8_t *bytes, struct server_proc *proc)
{
	const struct proc_layout *layout = &server->layout->proc;
	const struct ipc_events *events = &server->layout->ipc;
	uint32_t link[2];

	memcpy(&proc->pid, bytes + layout->pid, sizeof(proc->pid));
	memcpy(&proc->wait_event, bytes + layout->wait_event, sizeof(proc->wait_event));
	proc->lwlock_waiting = bytes[layout->lwlock_waiting];
	proc->lwlock_mode = MIN(bytes[layout->lwlock_waiting + 1], MODE_UNKNOWN);
	proc->in_group_update =
		proc->wait_event == PG_WAIT_EVENT(WAIT_CLASS_IPC, events->proc_array_group) ||
		proc->wait_event == PG_WAIT_EVENT(WAIT_CLASS_IPC, events->xact_group);
	proc->in_spin_delay = server->layout->spin_delay_event &&
			      proc->wait_event == PG_WAIT_EVENT(WAIT_CLASS_TIMEOUT,
								server->layout->spin_delay_event);
	proc->awaited_tranche = -1;
	if (proc->wait_event == PG_WAIT_EVENT(WAIT_CLASS_LWLOCK, (uint16_t)proc->wait_event)) {
		proc->awaited_tranche = (uint16_t)proc->wait_event;
	} else if (server->facts.own_content_locks && event_is_content_lock(proc->wait_event)) {
		proc->awaited_tranche = CONTENT_LOCK_TRANCHE;
		proc->lwlock_mode = content_event_mode(proc->wait_event);
	}
	memcpy(link, bytes + layout->lwlock_link, sizeof(link));
	proc->next_waiter = proc_number(link[0]);
	proc->previous_waiter = proc_number(link[1]);
	proc->proc_array_group = decode_group(bytes + layout->proc_array_group);
	proc->xact_group = decode_group(bytes + layout->xact_group);
}

struct server_proc *server_read_procs(const struct server *server, size_t *count)
{
	const struct proc_layout *layout = &server->layout->proc;
	uint8_t bytes[BYTES_AT_ONCE];
	size_t total, at_once = sizeof(bytes) / layout->size;
	struct server_proc *procs;
	uint64_t first;

	*count = 0;
	total = server_fits(server, CHECK_PROCS) ? procs_locate(server, &first) : 0;
	procs = total ? calloc(total, sizeof(*procs)) : NULL;
	if (!procs)
		return NULL;
	for (size_t i = 0; i < total; i++) {
		procs[i].address = first + i * layout->size;
		if (i % at_once == 0 && !remote_read(&server->postmaster, procs[i].address, bytes,
						     MIN(at_once, total - i) * layout->size)) {
			free(procs);
			return NULL;
		}
		decode(server, bytes + i % at_once * layout->size, &procs[i]);
	}
	*count = total;
	return procs;
}

uint64_t server_proc_of(const struct server *server, pid_t pid)
{
	struct remote process = remote_sibling(&server->postmaster, pid);

	return remote_pointer(&process, server->variables.own_proc);
}

struct remote server_process(const struct server *server, pid_t pid)
{
	return remote_sibling(&server->postmaster, pid);
}
