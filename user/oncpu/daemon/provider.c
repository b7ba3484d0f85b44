// SPDX-License-Identifier: MIT
/* The BPF provider's tables: who may have one, and what each request does to it. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "bpf/shared/oncpu.h"
#include "base/capabilities.h"
#include "kernel/features.h"
#include "kmod/hold_list.h"
#include "kmod/ranges.h"
#include "oncpu/daemon/maps.h"
#include "oncpu/daemon/provider.h"

/* The analyser assumes that what only a system header declares frees nothing. */
void bpf_object__destroy_skeleton(struct bpf_object_skeleton *s);

#include "oncpu.skel.h"

struct table_key {
	uint64_t user;
	uint64_t pid_namespace;
	struct oncpu_token token;
};

struct table {
	bool live;
	struct table_key key;
	int shares[SHARE_COUNT];
	const struct oncpu_table *view;
	struct range_list *ranges;
	struct bells *bells; /* the waker reads this pointer under provider.lock */
	uint32_t next_slot, generation;
	/* A client can keep these maps after the table is gone. They still count as a table. */
	uint32_t map_ids[SHARE_BELLS];
};

struct provider {
	struct oncpu_bpf *bpf;
	struct oncpu_maps_bpf *maps;
	struct ring_buffer *wakes;
	pthread_t waker;
	bool stopping;
	bool filters_tasks; /* the kernel can run an iterator over one task or process */
	pthread_mutex_t lock;
	struct table tables[MAX_TABLES];
	struct oncpu_range merged[ONCPU_MAX_RANGES + RANGES_PER_REQUEST];
};

static int bell_ring(void *context, void *data, size_t size)
{
	struct provider *provider = context;
	const struct wake_event *event = data;
	struct bells *bells;

	if (size < sizeof(*event) || event->table >= MAX_TABLES)
		return 0;
	pthread_mutex_lock(&provider->lock);
	bells = provider->tables[event->table].bells;
	if (bells) {
		__atomic_add_fetch(&bells->slots[event->slot], 1, __ATOMIC_SEQ_CST);
		futex_wake(&bells->slots[event->slot], FUTEX_ANY, INT_MAX);
	}
	pthread_mutex_unlock(&provider->lock);
	return 0;
}

static void heartbeats_set(struct provider *provider, uint64_t value)
{
	pthread_mutex_lock(&provider->lock);
	for (struct table *table = provider->tables; table < provider->tables + MAX_TABLES; table++)
		if (table->bells)
			__atomic_store_n(&table->bells->heartbeat, value, __ATOMIC_RELEASE);
	pthread_mutex_unlock(&provider->lock);
}

static void *waker_run(void *context)
{
	struct provider *provider = context;
	uint64_t last_beat = 0;
	struct error error;

	/* It is needed most when every CPU is busy, and does one futex call for each switch. */
	if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ 1 }))
		fputs("oncpu: no real-time priority, so sleepers may wake late; "
		      "grant CAP_SYS_NICE and a real-time budget\n",
		      stderr);
	if (capabilities_keep(0, &error))
		fprintf(stderr, "oncpu: %s\n", error.text);
	while (!__atomic_load_n(&provider->stopping, __ATOMIC_ACQUIRE)) {
		uint64_t now;

		ring_buffer__poll(provider->wakes, HEARTBEAT_PERIOD_MS);
		now = heartbeat_now();
		if (now - last_beat >= HEARTBEAT_PERIOD_MS / 2) {
			heartbeats_set(provider, now);
			last_beat = now;
		}
	}
	heartbeats_set(provider, 0);
	return NULL;
}

static int kernel_check(struct error *error)
{
	uint32_t lacking = kernel_lacks(KERNEL_FEATURE(TASK_REGISTERS) | KERNEL_FEATURE(ATOMICS) |
					KERNEL_FEATURE(TIMERS));

	if (!lacking)
		return kernel_features_check(error);
	return error_set(error, "this kernel's BPF lacks %s; load the module oncpu.ko instead",
			 kernel_features_name(lacking).text);
}

struct provider *provider_start(struct error *error)
{
	struct provider *provider;
	pthread_mutexattr_t inherit;
	const char *step = "load";

	if (kernel_check(error))
		return NULL;
	provider = calloc(1, sizeof(*provider));
	if (!provider) {
		error_set(error, "out of memory");
		return NULL;
	}
	pthread_mutexattr_init(&inherit);
	pthread_mutexattr_setprotocol(&inherit, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&provider->lock, &inherit);

	provider->filters_tasks = kernel_has(KERNEL_ITERATOR_FILTER);
	provider->bpf = oncpu_bpf__open_and_load();
	provider->maps = provider->bpf ? maps_open() : NULL;
	if (!provider->maps)
		goto fail;
	step = "attach";
	bpf_program__set_autoattach(provider->bpf->progs.control, false);
	if (oncpu_bpf__attach(provider->bpf))
		goto fail;
	step = "listen to";
	provider->wakes =
		ring_buffer__new(bpf_map__fd(provider->bpf->maps.wakes), bell_ring, provider, NULL);
	if (!provider->wakes)
		goto fail;
	errno = pthread_create(&provider->waker, NULL, waker_run, provider);
	if (!errno)
		return provider;
fail:
	error_set(error, "cannot %s the BPF programs: %s; %s", step, strerror(errno),
		  errno == EPERM ? "run it as the host's root"
				 : "they need a kernel with BTF (--verbose says more)");
	ring_buffer__free(provider->wakes);
	maps_close(provider->maps);
	oncpu_bpf__destroy(provider->bpf);
	free(provider);
	return NULL;
}

static uint32_t table_index(const struct provider *provider, const struct table *table)
{
	return table - provider->tables;
}

static void table_release(struct provider *provider, struct table *table)
{
	struct bells *bells = table->bells;

	pthread_mutex_lock(&provider->lock);
	table->bells = NULL;
	pthread_mutex_unlock(&provider->lock);
	if (bells) {
		bells->heartbeat = 0;
		munmap(bells, sizeof(*bells));
	}
	if (table->view)
		munmap((void *)table->view, sizeof(*table->view));
	if (table->ranges)
		munmap(table->ranges, sizeof(*table->ranges));
	for (int share = 0; share < SHARE_COUNT; share++)
		if (table->shares[share] >= 0)
			close(table->shares[share]);
	table->live = false;
}

static void table_destroy(struct provider *provider, struct table *table)
{
	uint32_t index = table_index(provider, table);

	bpf_map_delete_elem(bpf_map__fd(provider->bpf->maps.tables), &index);
	bpf_map_delete_elem(bpf_map__fd(provider->bpf->maps.range_lists), &index);
	bpf_map_delete_elem(bpf_map__fd(provider->bpf->maps.wanted), &index);
	table_release(provider, table);
}

void provider_stop(struct provider *provider)
{
	__atomic_store_n(&provider->stopping, true, __ATOMIC_RELEASE);
	pthread_join(provider->waker, NULL);
	if (provider->bpf->bss->lost_wakes)
		fprintf(stderr, "oncpu: %llu wake-ups were lost, and left to their timeouts\n",
			provider->bpf->bss->lost_wakes);
	for (struct table *table = provider->tables; table < provider->tables + MAX_TABLES; table++)
		if (table->live)
			table_release(provider, table);
	ring_buffer__free(provider->wakes);
	maps_close(provider->maps);
	oncpu_bpf__destroy(provider->bpf);
	free(provider);
}

/* Makes a map of one mappable value, and puts it where the programs will look for it. */
static int value_create(struct bpf_map *per_table, uint32_t index, size_t size, uint32_t *id)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	struct bpf_map_info info = { 0 };
	uint32_t info_size = sizeof(info);
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "oncpu", sizeof(index), size, 1, &options);

	if (fd < 0)
		return -1;
	if (bpf_obj_get_info_by_fd(fd, &info, &info_size) ||
	    bpf_map_update_elem(bpf_map__fd(per_table), &index, &fd, BPF_ANY)) {
		close(fd);
		return -1;
	}
	if (id)
		*id = info.id;
	return fd;
}

static void *map_or_null(int fd, size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* Whoever has a map's descriptor can write to it, until it is frozen. */
static const struct oncpu_table *view_create(int fd)
{
	struct oncpu_table *view = map_or_null(fd, sizeof(*view), PROT_READ | PROT_WRITE);

	if (!view)
		return NULL;
	view->version = ONCPU_ABI_VERSION;
	view->capabilities = ONCPU_CAP_AWAIT | ONCPU_CAP_HOLDS | ONCPU_CAP_PAUSE | ONCPU_CAP_ARRAY;
	munmap(view, sizeof(*view));
	return bpf_map_freeze(fd) ? NULL : map_or_null(fd, sizeof(*view), PROT_READ);
}

static struct bells *bells_create(int fd)
{
	int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;
	struct bells *bells;

	if (ftruncate(fd, sizeof(*bells)))
		return NULL;
	bells = map_or_null(fd, sizeof(*bells), PROT_READ | PROT_WRITE);
	if (!bells)
		return NULL;
	bells->heartbeat = heartbeat_now();
	if (!fcntl(fd, F_ADD_SEALS, seals))
		return bells;
	munmap(bells, sizeof(*bells));
	return NULL;
}

static int table_create(struct provider *provider, struct table *table, const struct table_key *key)
{
	uint32_t index = table_index(provider, table);
	int *shares = table->shares, ranges_fd;
	struct bells *bells;

	table->live = true;
	table->key = *key;
	table->next_slot = 0;
	/* An id from an earlier table of this name should not match one of ours. */
	table->generation = arc4random();
	shares[SHARE_TABLE] =
		value_create(provider->bpf->maps.tables, index, sizeof(struct oncpu_mapping),
			     &table->map_ids[SHARE_TABLE]);
	shares[SHARE_WANTED] = value_create(provider->bpf->maps.wanted, index,
					    sizeof(struct wanted), &table->map_ids[SHARE_WANTED]);
	shares[SHARE_BELLS] = memfd_create("oncpu", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	ranges_fd =
		value_create(provider->bpf->maps.range_lists, index, sizeof(*table->ranges), NULL);
	table->ranges = map_or_null(ranges_fd, sizeof(*table->ranges), PROT_READ | PROT_WRITE);
	if (ranges_fd >= 0)
		close(ranges_fd);
	table->view = view_create(shares[SHARE_TABLE]);
	bells = bells_create(shares[SHARE_BELLS]);
	pthread_mutex_lock(&provider->lock);
	table->bells = bells;
	pthread_mutex_unlock(&provider->lock);

	if (table->view && table->ranges && bells && shares[SHARE_WANTED] >= 0)
		return 0;
	table_destroy(provider, table);
	return -ENOMEM;
}

/* The first slot at or after `from`, going round, that is free or not; -1 if there is none. */
static int slot_find(const struct table *table, uint32_t from, bool vacant)
{
	for (uint32_t step = 0; step < ONCPU_SLOTS; step++) {
		uint32_t slot = (from + step) % ONCPU_SLOTS;

		if (!__atomic_load_n(&table->view->slots[slot].word, __ATOMIC_ACQUIRE) == vacant)
			return slot;
	}
	return -1;
}

void provider_sweep(struct provider *provider)
{
	for (struct table *table = provider->tables; table < provider->tables + MAX_TABLES; table++)
		if (table->live && slot_find(table, 0, false) < 0)
			table_destroy(provider, table);
}

static bool table_uses_memory(struct provider *provider, struct table *table)
{
	for (size_t i = 0; !table->live && i < ARRAY_SIZE(table->map_ids); i++) {
		if (table->map_ids[i] && maps_include(provider->maps, table->map_ids[i]))
			return true;
		table->map_ids[i] = 0;
	}
	return table->live;
}

static struct table *table_find(struct provider *provider, const struct table_key *key)
{
	for (struct table *table = provider->tables; table < provider->tables + MAX_TABLES; table++)
		if (table->live && !memcmp(&table->key, key, sizeof(*key)))
			return table;
	return NULL;
}

/* A place for one more table of this user's, if the user may have one. */
static struct table *table_place(struct provider *provider, uint64_t user)
{
	struct table *place = NULL;
	int owned = 0;

	for (struct table *table = provider->tables; table < provider->tables + MAX_TABLES; table++)
		if (table_uses_memory(provider, table))
			owned += table->key.user == user;
		else if (!place)
			place = table;
	return owned < ONCPU_TABLES_PER_USER ? place : NULL;
}

static int iterator_run(struct provider *provider, union bpf_iter_link_info filter,
			struct command *command)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &filter,
		    .iter_info_len = sizeof(filter));
	int link = bpf_link_create(bpf_program__fd(provider->bpf->progs.control), 0, BPF_TRACE_ITER,
				   &options);
	int iterator = link < 0 ? link : bpf_iter_create(link);
	char output;

	command->result = iterator < 0 ? iterator : -ESRCH;
	if (iterator >= 0) {
		provider->bpf->bss->command = *command;
		while (read(iterator, &output, 1) < 0 && errno == EAGAIN)
			;
		*command = provider->bpf->bss->command;
		close(iterator);
	}
	if (link >= 0)
		close(link);
	return command->result;
}

/* Searches the threads of one process, or with 0 every task, for the one that the peer means. */
static int command_run(struct provider *provider, pid_t process, struct command *command)
{
	int result;

	if (!provider->filters_tasks)
		return iterator_run(provider, (union bpf_iter_link_info){ .task.pid = 0 }, command);
	/* A peer in our own namespace, as most are, needs no search. */
	result = iterator_run(provider, (union bpf_iter_link_info){ .task.tid = command->pid },
			      command);
	if (result != -ESRCH)
		return result;
	return iterator_run(provider, (union bpf_iter_link_info){ .task.pid = process }, command);
}

static int table_open(struct provider *provider, const struct table_key *key, struct table **table)
{
	*table = table_find(provider, key);
	if (*table)
		return 0;
	*table = table_place(provider, key->user);
	if (!*table) {
		provider_sweep(provider);
		*table = table_place(provider, key->user);
	}
	return *table ? table_create(provider, *table, key) : -EDQUOT;
}

static int table_join(struct provider *provider, struct table *table, pid_t process,
		      struct command *command)
{
	int slot = slot_find(table, table->next_slot, true);

	table->generation = table->generation % ONCPU_GENERATIONS + 1;
	command->kind = COMMAND_JOIN;
	command->table = table_index(provider, table);
	/* Even a full table takes back a task that is in it. */
	if (slot >= 0) {
		command->id = ONCPU_ID(table->generation, slot, command->pid);
		table->next_slot = slot + 1;
	}
	return command_run(provider, process, command);
}

static int table_add_ranges(struct provider *provider, struct table *table,
			    const struct oncpu_range *ranges, size_t count)
{
	struct range_list *list = table->ranges;
	size_t total, size;

	if (!oncpu_ranges_valid(ranges, count))
		return -EINVAL;
	total = oncpu_ranges_merge(provider->merged, list->ranges, list->count, ranges, count);
	if (total > ONCPU_MAX_RANGES)
		return -ENOSPC;
	/* Every new member sends the same ranges again, which need not disturb the hooks. */
	size = total * sizeof(*ranges);
	if (total == list->count && !memcmp((char *)list->ranges, (char *)provider->merged, size))
		return 0;
	__atomic_add_fetch(&list->sequence, 1, __ATOMIC_SEQ_CST);
	/* No range may be seen to change before the odd sequence number is. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memcpy(list->ranges, provider->merged, size);
	list->count = total;
	list->end = list->ranges[total - 1].end;
	__atomic_add_fetch(&list->sequence, 1, __ATOMIC_SEQ_CST);
	return 0;
}

static int peer_key(const struct ucred *peer, const struct oncpu_token *token,
		    struct table_key *key)
{
	struct stat namespace;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/pid", peer->pid);
	if (stat(path, &namespace))
		return -ESRCH;
	*key = (struct table_key){ peer->uid, namespace.st_ino, *token };
	return 0;
}

static int request_run(struct provider *provider, const struct message *message,
		       struct command *command, const int **shares)
{
	const struct request *request = &message->request;
	struct ucred peer;
	socklen_t size = sizeof(peer);
	struct table_key key;
	struct table *table;
	int error;

	if (request->kind > REQUEST_RANGES || request->pid <= 0)
		return -EINVAL;
	if (request->kind == REQUEST_STATE)
		return command_run(provider, 0, command);
	if (getsockopt(command->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return -errno;
	error = peer_key(&peer, &request->token, &key);
	if (error)
		return error;

	if (request->kind == REQUEST_JOIN) {
		if (!oncpu_hold_records_valid(&message->holds))
			return -EINVAL;
		command->holds = message->holds;
		error = table_open(provider, &key, &table);
		if (!error)
			error = table_join(provider, table, peer.pid, command);
		if (!error)
			*shares = table->shares;
		return error;
	}
	table = table_find(provider, &key);
	if (!table)
		return -ENOTCONN;
	if (request->kind == REQUEST_RANGES)
		return table_add_ranges(provider, table, message->ranges, request->range_count);
	command->kind = COMMAND_LEAVE;
	command->table = table_index(provider, table);
	return command_run(provider, peer.pid, command);
}

struct reply provider_answer(struct provider *provider, int connection,
			     const struct message *message, const int **shares)
{
	struct command command = { .kind = COMMAND_STATE,
				   .socket = connection,
				   .pid = message->request.pid };
	int result = request_run(provider, message, &command, shares);

	return (struct reply){ .result = result, .id = result ? 0 : command.id };
}
