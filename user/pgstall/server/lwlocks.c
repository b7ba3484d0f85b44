// SPDX-License-Identifier: MIT
/* Reads the state of an LWLock or a content lock, and the locks that a process holds. */
#include "pgstall/server/procs.h"
#include "pgstall/server/state.h"

#define MAX_SIMUL_LWLOCKS (MOST_HELD - PINNED_BUFFERS)

static bool content_lock_read(const struct server *server, uint64_t address,
			      struct lwlock_state *lock)
{
	int32_t waiters[2];
	uint64_t state;

	if (!remote_read(&server->postmaster, address, &state, sizeof(state)) ||
	    !remote_read(&server->postmaster, address + CONTENT_WAITERS_OFFSET, waiters,
			 sizeof(waiters)))
		return false;
	*lock = (struct lwlock_state){
		.tranche = CONTENT_LOCK_TRANCHE,
		.exclusive = state & CONTENT_EXCLUSIVE,
		.shared = (state >> CONTENT_SHARED_SHIFT & CONTENT_SHARED_MASK) +
			  !!(state & CONTENT_SHARE_EXCLUSIVE),
		.first_waiter = proc_number(waiters[0]),
		.last_waiter = proc_number(waiters[1]),
	};
	return true;
}

uint64_t server_content_lock_near(const struct server *server, uint64_t address)
{
	uint64_t descriptor =
		server->facts.own_content_locks ? descriptor_around(server, address) : 0;

	return descriptor ? descriptor + server->layout->content_lock : 0;
}

bool server_read_lwlock(const struct server *server, pid_t pid, uint64_t address,
			struct lwlock_state *lock)
{
	struct remote process = server_process(server, pid);
	uint32_t exclusive = server->layout->lwlock_exclusive;
	struct pg_lwlock theirs;

	if (address && server_content_lock_near(server, address) == address)
		return content_lock_read(server, address, lock);
	if (!remote_read(&process, address, &theirs, sizeof(theirs)))
		return false;
	*lock = (struct lwlock_state){ theirs.tranche, theirs.state & exclusive,
				       theirs.state & (exclusive - 1),
				       proc_number(theirs.first_waiter),
				       proc_number(theirs.last_waiter) };
	return true;
}

static size_t lwlock_holds_read(const struct server *server, const struct remote *process,
				struct held_lock *held)
{
	struct pg_held_lwlock theirs[MAX_SIMUL_LWLOCKS];
	uint32_t count;

	if (!server->facts.held_lwlocks ||
	    !remote_read(process, server->facts.num_held_lwlocks, &count, sizeof(count)) ||
	    !count || count > MAX_SIMUL_LWLOCKS ||
	    !remote_read(process, server->facts.held_lwlocks, theirs, count * sizeof(*theirs)))
		return 0;
	for (uint32_t i = 0; i < count; i++)
		held[i] = (struct held_lock){ theirs[i].lock, theirs[i].mode == PG_LW_SHARED
								      ? MODE_SHARED
								      : MODE_EXCLUSIVE };
	return count;
}

static size_t content_holds_read(const struct server *server, const struct remote *process,
				 struct held_lock *held)
{
	static const enum wait_mode modes[] = {
		[CONTENT_HELD_SHARED] = MODE_SHARED,
		[CONTENT_HELD_SHARE_EXCLUSIVE] = MODE_SHARE_EXCLUSIVE,
		[CONTENT_HELD_EXCLUSIVE] = MODE_EXCLUSIVE,
	};
	struct pinned_buffer pinned[PINNED_BUFFERS];
	size_t count = 0;

	if (!server->facts.pinned_buffers ||
	    !remote_read(process, server->facts.pinned_buffers, pinned, sizeof(pinned)))
		return 0;
	for (const struct pinned_buffer *pin = pinned; pin < pinned + PINNED_BUFFERS; pin++) {
		uint64_t first;

		if (!pin->buffer || !pin->hold || pin->hold > CONTENT_HELD_EXCLUSIVE)
			continue;
		first = remote_pointer(process, server->facts.buffer_descriptors_pointer);
		held[count++] = (struct held_lock){
			first + (uint64_t)(pin->buffer - 1) * PG_BUFFER_DESCRIPTOR_SIZE +
				server->layout->content_lock,
			modes[pin->hold]
		};
	}
	return count;
}

size_t server_read_holds(const struct server *server, pid_t pid, struct held_lock held[MOST_HELD])
{
	struct remote process = server_process(server, pid);
	size_t count = lwlock_holds_read(server, &process, held);

	return count + content_holds_read(server, &process, held + count);
}
