// SPDX-License-Identifier: MIT
/* The cache of names, and the thread that fills it. */
#include "pgstall/server/names/names.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "pgstall/server/names/protocol.h"

#define uthash_fatal(message) out_of_memory()
#include <uthash.h>

#define MAX_ENTRIES 8192 /* the one that was used longest ago makes room */

/* A batch is a login, so even a stream of new names must not cause many. */
#define BATCH_GAP_NS NS_PER_S
/* A report asks for its names one by one. */
#define GATHER_NS (20 * NS_PER_MS)
/* A query enters pg_stat_statements when it ends, and a table appears when it is committed. */
#define FIRST_RETRY_NS (2 * NS_PER_S)
#define LAST_RETRY_NS (64 * NS_PER_S)

/* template1. Asking for it shows up a wrong DSN even if there is nothing to name. */
static const struct name_key trial = { .id = 1, .kind = NAME_DATABASE };

struct entry {
	struct name_key key;
	char *name;
	bool wanted;	   /* the next batch should have it */
	bool failed;	   /* the last attempt got no answer */
	uint64_t retry_ns; /* UINT64_MAX while it is in a batch */
	uint64_t retry_gap_ns;
	UT_hash_handle hh;
};

struct names {
	struct channel channel; /* constant */
	pthread_t thread;

	/* `lock` covers the rest, and is never held while the server is asked. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t start_time;
	struct entry *entries; /* in the order of their last use */
	size_t wanted_count;
	bool busy, closed;
	bool hurried, late; /* names_wait() is waiting; it gave up */
	uint64_t next_batch_ns, failure_gap_ns;
	int owners; /* the thread and its creator; the last one frees this */
	struct error problem;
};

static void await_change(struct names *names, uint64_t deadline)
{
	struct timespec until = { deadline / NS_PER_S, deadline % NS_PER_S };

	pthread_cond_clockwait(&names->changed, &names->lock, CLOCK_MONOTONIC, &until);
}

static void set_wanted(struct names *names, struct entry *entry, bool wanted)
{
	if (wanted && !names->wanted_count) {
		names->next_batch_ns =
			MAX(names->next_batch_ns, clock_ns(CLOCK_MONOTONIC) + GATHER_NS);
		pthread_cond_broadcast(&names->changed);
	}
	names->wanted_count += wanted - entry->wanted;
	entry->wanted = wanted;
}

static void forget_oldest(struct names *names)
{
	struct entry *oldest = names->entries;

	set_wanted(names, oldest, false);
	HASH_DEL(names->entries, oldest);
	free(oldest->name);
	free(oldest);
}

static struct entry *find(const struct names *names, const struct name_key *key)
{
	struct entry *entry;

	HASH_FIND(hh, names->entries, key, sizeof(*key), entry);
	return entry;
}

/* The entry for `key`, made if need be, as the most recently used. */
static struct entry *use(struct names *names, const struct name_key *key)
{
	struct entry *entry = find(names, key);

	if (entry) {
		HASH_DEL(names->entries, entry);
	} else {
		if (HASH_COUNT(names->entries) == MAX_ENTRIES)
			forget_oldest(names);
		entry = xcalloc(1, sizeof(*entry));
		entry->key = *key;
	}
	HASH_ADD(hh, names->entries, key, sizeof(*key), entry);
	return entry;
}

static uint64_t longer_gap(uint64_t gap)
{
	return gap ? MIN(2 * gap, LAST_RETRY_NS) : FIRST_RETRY_NS;
}

static size_t take_batch(struct names *names, struct lookup *batch)
{
	size_t count = 0;

	for (struct entry *entry = names->entries; entry && count < MAX_BATCH;
	     entry = entry->hh.next) {
		if (!entry->wanted)
			continue;
		set_wanted(names, entry, false);
		entry->retry_ns = UINT64_MAX;
		batch[count++] = (struct lookup){ .key = entry->key };
	}
	return count;
}

static void store_batch(struct names *names, struct lookup *batch, size_t count)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	bool any_answered = false;

	for (struct lookup *lookup = batch; lookup < batch + count; lookup++) {
		struct entry *entry = find(names, &lookup->key);

		any_answered |= lookup->answered;
		if (!entry || entry->name) {
			free(lookup->name);
			continue;
		}
		entry->name = lookup->name;
		entry->failed = !lookup->answered;
		entry->retry_gap_ns = longer_gap(entry->retry_gap_ns);
		entry->retry_ns = now + entry->retry_gap_ns;
		if (entry->name)
			set_wanted(names, entry, false);
	}
	/* The trial says no more than any later batch does. */
	if (any_answered && find(names, &trial))
		find(names, &trial)->failed = false;
	/* A server that is in trouble, or that refuses us, is left alone for longer each time. */
	names->failure_gap_ns = any_answered ? 0 : longer_gap(names->failure_gap_ns);
	names->next_batch_ns = now + MAX(BATCH_GAP_NS, names->failure_gap_ns);
}

/* Unlocks `names`. */
static void disown(struct names *names)
{
	struct entry *entry = names->entries, *next;
	bool last = !--names->owners;

	pthread_mutex_unlock(&names->lock);
	if (!last)
		return;
	HASH_CLEAR(hh, names->entries);
	for (; entry; entry = next) {
		next = entry->hh.next;
		free(entry->name);
		free(entry);
	}
	channel_close(&names->channel);
	free(names);
}

static void *resolve(void *context)
{
	struct lookup *batch = xcalloc(MAX_BATCH, sizeof(*batch));
	struct names *names = context;

	pthread_mutex_lock(&names->lock);
	while (!names->closed) {
		struct error error;
		uint64_t start_time = names->start_time;
		size_t count;
		bool failed;

		if (!names->wanted_count) {
			pthread_cond_wait(&names->changed, &names->lock);
			continue;
		}
		if (!names->hurried && clock_ns(CLOCK_MONOTONIC) < names->next_batch_ns) {
			await_change(names, names->next_batch_ns);
			continue;
		}
		count = take_batch(names, batch);
		names->busy = true;
		pthread_mutex_unlock(&names->lock);
		failed = channel_ask(&names->channel, start_time, batch, count, &error);
		pthread_mutex_lock(&names->lock);
		names->busy = false;
		if (failed)
			names->problem = error;
		store_batch(names, batch, count);
		pthread_cond_broadcast(&names->changed);
	}
	free(batch);
	disown(names);
	return NULL;
}

/* Signals are for the thread that traces. */
static int start_thread(struct names *names)
{
	sigset_t all, before;
	int failure;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	failure = pthread_create(&names->thread, NULL, resolve, names);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return failure;
}

struct names *names_open(const struct channel *channel, const struct server *server,
			 struct error *error)
{
	struct names *names = xcalloc(1, sizeof(*names));
	int failure;

	*names = (struct names){
		.channel = *channel,
		.start_time = server_start_time(server),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.owners = 2,
	};
	set_wanted(names, use(names, &trial), true);
	failure = start_thread(names);
	if (!failure)
		return names;
	error_set(error, "cannot start a thread for --dsn: %s", strerror(failure));
	pthread_mutex_lock(&names->lock);
	names->owners = 1;
	disown(names);
	return NULL;
}

void names_follow(struct names *names, const struct server *server)
{
	pthread_mutex_lock(&names->lock);
	names->start_time = server_start_time(server);
	/* The failures were those of the server that has gone. */
	names->failure_gap_ns = names->next_batch_ns = 0;
	for (struct entry *entry = names->entries; entry; entry = entry->hh.next)
		if (entry->failed)
			set_wanted(names, entry, true);
	pthread_cond_broadcast(&names->changed);
	pthread_mutex_unlock(&names->lock);
}

void names_close(struct names *names)
{
	pthread_t thread;
	bool busy;

	if (!names)
		return;
	pthread_mutex_lock(&names->lock);
	thread = names->thread;
	busy = names->busy;
	names->closed = true;
	pthread_cond_broadcast(&names->changed);
	disown(names);
	if (busy)
		pthread_detach(thread);
	else
		pthread_join(thread, NULL);
}

bool names_get(struct names *names, const struct name_key *key, char *name, size_t size)
{
	struct entry *entry;
	bool known;

	if (key->kind > NAME_QUERY || (key->kind != NAME_QUERY && key->id > UINT32_MAX))
		return false;
	pthread_mutex_lock(&names->lock);
	entry = use(names, key);
	known = entry->name;
	if (known)
		text_clean(name, size, entry->name, NAMES_TEXT_SIZE);
	else if (clock_ns(CLOCK_MONOTONIC) >= entry->retry_ns)
		set_wanted(names, entry, true);
	pthread_mutex_unlock(&names->lock);
	return known;
}

void names_wait(struct names *names, uint64_t timeout_ns)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + timeout_ns;

	pthread_mutex_lock(&names->lock);
	for (struct entry *entry = names->entries; entry; entry = entry->hh.next)
		if (!entry->name && entry->retry_ns != UINT64_MAX)
			set_wanted(names, entry, true);
	names->hurried = true;
	pthread_cond_broadcast(&names->changed);
	while ((names->wanted_count || names->busy) && clock_ns(CLOCK_MONOTONIC) < deadline)
		await_change(names, deadline);
	names->hurried = false;
	names->late = names->wanted_count || names->busy;
	pthread_mutex_unlock(&names->lock);
}

bool names_problem(struct names *names, char *reason, size_t size)
{
	const char *text = NULL;

	pthread_mutex_lock(&names->lock);
	for (const struct entry *entry = names->entries; entry && !text; entry = entry->hh.next)
		if (entry->failed)
			text = names->problem.text;
	if (!text && names->late && (names->wanted_count || names->busy))
		text = "the server did not answer in time";
	if (text)
		text_clean(reason, size, text, strlen(text));
	pthread_mutex_unlock(&names->lock);
	return text;
}
