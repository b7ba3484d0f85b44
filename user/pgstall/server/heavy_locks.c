// SPDX-License-Identifier: MIT
/*
 * Builds the graph of waits from the PGPROC array and the shared lock table. Fast-path locks need
 * no reading: whoever asks for a mode that conflicts with one moves it into the table first.
 */
#include "pgstall/server/heavy_locks.h"

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/server/heavy_layout.h"
#include "pgstall/server/state.h"
#include "pgstall/server/status.h"

/* Small enough that a lock is read within microseconds of its first waiter. */
#define PROC_BYTES_AT_ONCE 32768
#define MOST_PROC_BYTES 1024

/* For one graph. A list that a concurrent change has turned into a circle ends there too. */
#define MOST_HOLD_READS 65536

/* What a PGPROC says about heavyweight locks. */
struct proc_fields {
	int32_t pid;
	uint32_t wait_event, mode;
	uint64_t leader, lock, wait_start;
	struct pg_list_link link;
};

struct graph_reading {
	struct heavy_reader *reader;
	const struct server *server;
	struct lock_graph *graph;
	struct graph_procs unordered; /* the waiters, whose `awaited` is set, before they queue */
	size_t hold_reads;
};

const char *heavy_locks_problem(const struct server *server)
{
	if (!server_fits(server, CHECK_VERSION) || !server_fits(server, CHECK_PROCS))
		return "the layout of PGPROC is not known";
	if (!server->current->segment.span.end)
		return "the shared memory segment was not found";
	return server->lock_types[0][0] ? NULL : "LockTagTypeNames was not found";
}

static bool shared_read(const struct server *server, uint64_t address, void *to, size_t size)
{
	return address % sizeof(uint64_t) == 0 &&
	       span_holds(server->current->segment.span, address, size) &&
	       remote_read(&server->postmaster, address, to, size);
}

static struct proc_fields proc_decode(const struct server *server, const uint8_t *bytes)
{
	const struct heavy_layout heavy = heavy_layout_of(server->layout->major);
	const struct proc_layout *layout = &server->layout->proc;
	struct proc_fields fields = { 0 };

	memcpy(&fields.pid, bytes + layout->pid, sizeof(fields.pid));
	memcpy(&fields.wait_event, bytes + layout->wait_event, sizeof(fields.wait_event));
	memcpy(&fields.leader, bytes + layout->group_leader, sizeof(fields.leader));
	memcpy(&fields.lock, bytes + heavy.wait_lock, sizeof(fields.lock));
	memcpy(&fields.mode, bytes + heavy.wait_mode, sizeof(fields.mode));
	memcpy(&fields.link, bytes + heavy.queue_link, sizeof(fields.link));
	if (heavy.wait_start)
		memcpy(&fields.wait_start, bytes + heavy.wait_start, sizeof(fields.wait_start));
	return fields;
}

static bool proc_read(const struct server *server, uint64_t address, struct proc_fields *fields)
{
	uint8_t bytes[MOST_PROC_BYTES];

	if (!shared_read(server, address, bytes, MIN(server->layout->proc.size, sizeof(bytes))))
		return false;
	*fields = proc_decode(server, bytes);
	return true;
}

bool heavy_wait_lasts(const struct server *server, const struct graph_proc *waiter)
{
	struct proc_fields now;

	/* A waiter sets its time stamp a little after it has joined the queue. */
	return proc_read(server, waiter->address, &now) && now.lock == waiter->awaited->address &&
	       (now.wait_start == waiter->wait_start || !waiter->wait_start);
}

static int by_server_pid(const void *first, const void *second)
{
	const struct pid_pair *a = first, *b = second;

	return DESCENDING(b->server_pid, a->server_pid);
}

/* The pid by which we know a process, or 0. */
static pid_t pid_of(const struct heavy_reader *reader, pid_t server_pid)
{
	const struct pid_pair key = { .server_pid = server_pid }, *pair;

	if (!reader->server->cluster->inner_pid || !server_pid)
		return server_pid;
	if (!reader->pid_count)
		return 0;
	pair = bsearch(&key, reader->pids, reader->pid_count, sizeof(key), by_server_pid);
	return pair ? pair->pid : 0;
}

static struct graph_proc *proc_find(const struct lock_graph *graph, uint64_t address)
{
	struct graph_proc *proc;

	HASH_FIND(hh, graph->procs, &address, sizeof(address), proc);
	return proc;
}

static struct graph_proc *proc_add_alone(struct graph_reading *reading, uint64_t address,
					 const struct proc_fields *fields)
{
	struct graph_proc *proc = lock_graph_proc(reading->graph, address);

	proc->server_pid = MAX(fields->pid, 0);
	proc->who.pid = pid_of(reading->reader, proc->server_pid);
	proc->who.inner_pid = reading->server->cluster->inner_pid ? proc->server_pid : 0;
	proc->wait_event = fields->wait_event;
	return proc;
}

/* A process's group is settled when it is first seen, so that no leader has a leader. */
static struct graph_proc *proc_add(struct graph_reading *reading, uint64_t address,
				   const struct proc_fields *fields)
{
	bool known = proc_find(reading->graph, address);
	struct graph_proc *proc = proc_add_alone(reading, address, fields), *leader;
	struct proc_fields of_leader;

	if (known || !fields->leader)
		return proc;
	leader = proc_find(reading->graph, fields->leader);
	if (!leader && proc_read(reading->server, fields->leader, &of_leader))
		leader = proc_add_alone(reading, fields->leader, &of_leader);
	if (leader)
		proc->leader = leader->leader;
	return proc;
}

/*
 * A LOCK is reused for another tag as soon as nobody wants it. The number of a waiter's event is
 * the type of its tag, which catches most of that, and stands in for the tag if so.
 */
static void lock_tag_read(const struct server *server, struct graph_lock *lock, uint32_t event)
{
	bool has_event = event >> 24 == WAIT_CLASS_LOCK;
	struct pg_lock_tag tag;

	if (!shared_read(server, lock->address, &tag, sizeof(tag)) ||
	    (has_event && tag.type != (uint8_t)event))
		tag = (struct pg_lock_tag){ .type = has_event ? (uint8_t)event : UINT8_MAX };
	server_describe_lock_tag(server, (const uint8_t *)&tag, &lock->tag);
}

static void waiter_add(struct graph_reading *reading, uint64_t address,
		       const struct proc_fields *fields)
{
	struct graph_proc *proc = proc_add(reading, address, fields);
	uint64_t began = timestamp_ns((int64_t)fields->wait_start), now = clock_ns(CLOCK_REALTIME);

	proc->awaited = lock_graph_lock(reading->graph, fields->lock);
	if (!proc->awaited->tag.type[0])
		lock_tag_read(reading->server, proc->awaited, fields->wait_event);
	proc->who.mode = fields->mode;
	proc->next_link = fields->link.next;
	proc->previous_link = fields->link.previous;
	proc->wait_start = fields->wait_start;
	proc->wait_ns = began && began < now ? now - began : 0;
	graph_procs_add(&reading->unordered, proc);
}

static bool waiters_find(struct graph_reading *reading)
{
	const struct server *server = reading->server;
	size_t size = server->layout->proc.size, at_once = PROC_BYTES_AT_ONCE / size;
	uint8_t bytes[PROC_BYTES_AT_ONCE];
	uint64_t first;
	size_t count = procs_locate(server, &first);

	for (size_t i = 0; i < count; i++) {
		struct proc_fields fields;

		if (i % at_once == 0 &&
		    !shared_read(server, first + i * size, bytes, MIN(at_once, count - i) * size))
			return false;
		fields = proc_decode(server, bytes + i % at_once * size);
		if (fields.lock && fields.pid > 0 && fields.mode && fields.mode < HEAVY_MODE_COUNT)
			waiter_add(reading, first + i * size, &fields);
	}
	return count;
}

static bool is_queued(const struct graph_proc *proc)
{
	const struct graph_procs *queue = &proc->awaited->queue;

	return proc->position < queue->count && queue->list[proc->position] == proc;
}

/* Queues a waiter, and then those that its links lead to. */
static void queue_extend(struct graph_reading *reading, struct graph_proc *proc)
{
	uint16_t link = heavy_layout_of(reading->server->layout->major).queue_link;
	struct graph_lock *lock = proc->awaited;

	while (proc && proc->awaited == lock && !is_queued(proc)) {
		lock_graph_add_waiter(reading->graph, lock, proc);
		proc = proc_find(reading->graph, proc->next_link - link);
	}
}

/* A queue that changed as it was read comes in pieces. The one that starts at the head is first. */
static void queues_order(struct graph_reading *reading)
{
	for_each_proc(proc, reading->unordered)
		if (proc->previous_link == proc->awaited->address + offsetof(struct pg_lock, queue))
			queue_extend(reading, proc);
	for_each_proc(proc, reading->unordered)
		queue_extend(reading, proc);
}

static void hold_add(struct graph_reading *reading, struct graph_lock *lock, uint64_t address,
		     const struct pg_proc_lock *theirs, uint32_t conflicts)
{
	struct graph_proc *proc = proc_find(reading->graph, theirs->proc);
	struct proc_fields fields;

	if (!proc && proc_read(reading->server, theirs->proc, &fields))
		proc = proc_add(reading, theirs->proc, &fields);
	if (proc)
		lock_graph_add_hold(
			(struct graph_hold){ proc, lock, theirs->held_modes & conflicts, address });
}

static void holds_read(struct graph_reading *reading, struct graph_lock *lock)
{
	uint64_t head = lock->address + offsetof(struct pg_lock, proc_locks);
	struct pg_proc_lock proc_lock;
	uint32_t conflicts = 0;
	struct pg_lock theirs;
	struct lock_tag tag;
	int64_t grants = 0;

	if (!shared_read(reading->server, lock->address, &theirs, sizeof(theirs)))
		return;
	server_describe_lock_tag(reading->server, (const uint8_t *)&theirs.tag, &tag);
	if (memcmp(&tag, &lock->tag, sizeof(tag)) != 0)
		return;
	for_each_proc(waiter, lock->queue)
		conflicts |= heavy_conflicts(waiter->who.mode);
	for (int mode = 0; mode < HEAVY_MODE_COUNT; mode++)
		grants += conflicts >> mode & 1 ? theirs.granted[mode] : 0;

	/* The list has the waiters too, mostly after the holders, so counting grants saves reads.
	 */
	for (uint64_t link = theirs.proc_locks.next;
	     link != head && grants > 0 && reading->hold_reads < MOST_HOLD_READS;
	     link = proc_lock.lock_link.next) {
		uint64_t address = link - offsetof(struct pg_proc_lock, lock_link);

		reading->hold_reads++;
		if (!shared_read(reading->server, address, &proc_lock, sizeof(proc_lock)) ||
		    proc_lock.lock != lock->address)
			return;
		if (proc_lock.held_modes & conflicts)
			hold_add(reading, lock, address, &proc_lock, conflicts);
		grants -= __builtin_popcount(proc_lock.held_modes & conflicts);
	}
}

static bool hold_lasts(const struct server *server, const struct graph_hold *hold)
{
	struct pg_proc_lock now;

	return shared_read(server, hold->address, &now, sizeof(now)) &&
	       now.lock == hold->lock->address && now.proc == hold->proc->address &&
	       now.held_modes & hold->modes;
}

/* What a root was doing counts only if it had not let go by the time that this was read. */
static void root_describe(struct heavy_reader *reader, struct graph_proc *root)
{
	heavy_proc_describe(reader, root);
	if (hold_lasts(reader->server, root->group_holds.list))
		return;
	root->who.state = LOCKER_UNKNOWN;
	root->who.transaction_ns = root->state_ns = 0;
	root->who.wait_event[0] = '\0';
}

/* Waits that were read at different moments can look like a cycle. It is one if all still last. */
static void cycles_confirm(struct heavy_reader *reader, struct lock_graph *graph)
{
	size_t kept = 0;

	for_each_proc(root, graph->roots) {
		if (root->in_cycle) {
			heavy_proc_describe(reader, root);
			root->who.state = LOCKER_DEADLOCKED;
		}
	}
	for_each_proc(waiter, graph->waiters)
		if (waiter->leader->in_cycle && waiter->root &&
		    !heavy_wait_lasts(reader->server, waiter))
			waiter->root->who.state = LOCKER_UNKNOWN;
	for_each_proc(waiter, graph->waiters) {
		if (waiter->root && waiter->root->in_cycle &&
		    waiter->root->who.state != LOCKER_DEADLOCKED)
			waiter->root = NULL;
	}
	for_each_proc(root, graph->roots)
		if (!root->in_cycle || root->who.state == LOCKER_DEADLOCKED)
			graph->roots.list[kept++] = root;
	graph->roots.count = kept;
}

bool heavy_locks_read(struct heavy_reader *reader, struct lock_graph *graph)
{
	struct graph_reading reading = { .reader = reader,
					 .server = reader->server,
					 .graph = graph };
	struct graph_lock *lock;
	bool whole;

	if (reader->pid_count && reader->server->cluster->inner_pid)
		qsort(reader->pids, reader->pid_count, sizeof(*reader->pids), by_server_pid);
	whole = waiters_find(&reading);
	queues_order(&reading);
	free(reading.unordered.list);
	for_each_row(lock, graph->locks)
		holds_read(&reading, lock);
	lock_graph_find_roots(graph);
	for_each_proc(root, graph->roots)
		root_describe(reader, root);
	lock_graph_link(graph);
	cycles_confirm(reader, graph);
	return whole;
}
