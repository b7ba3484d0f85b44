// SPDX-License-Identifier: MIT
/*
 * A provider that cannot be trusted.
 *
 *	liar SOCKET refuse ERRNO	turns every request to join away
 *	liar SOCKET lie ADDRESS...	lets all join a table of ever new lies about those locks
 *
 * It prints "ready", and then the PID of each process that asks to join.
 */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "oncpu/lib/protocol.h"

#define LIE_MS 20
#define SHARE_BYTES sizeof(struct oncpu_mapping) /* the largest of the three */

enum lie {
	LIE_ALL_RUNNING,
	LIE_HOLDERS_OFF_CPU,
	LIE_NOISE,
	LIES,
};

static int shares[SHARE_COUNT];
static void *memory[SHARE_COUNT];

static void holder_invent(struct oncpu_mapping *mapping, uint64_t lock, uint32_t slot)
{
	uint64_t id = ONCPU_ID(1, slot, 1);

	mapping->table.slots[slot] = (struct oncpu_slot){
		.word = id | (random() % 2 ? ONCPU_PREEMPTED : ONCPU_SLEEPING),
		.address = lock,
		.cpu = random() % sysconf(_SC_NPROCESSORS_ONLN),
		.holds = 1,
	};
	mapping->table.holders[ONCPU_BUCKET(lock)][0] = id;
	mapping->holds.locks[slot][0] = lock;
	mapping->holds.buckets[ONCPU_HOLD_BUCKET(lock)].ways[0] = ONCPU_HOLD_TAG(lock) | slot;
}

static void table_falsify(enum lie lie, char **locks)
{
	struct oncpu_mapping *mapping = memory[SHARE_TABLE];
	uint64_t noise = random();

	for (uint64_t *word = (void *)mapping->table.slots; word < (uint64_t *)(mapping + 1);
	     word++)
		*word = lie == LIE_NOISE ? (noise = ONCPU_HOLD_HASH(noise) + 1) : 0;
	for (uint32_t i = 0; lie == LIE_HOLDERS_OFF_CPU && locks[i]; i++)
		holder_invent(mapping, strtoull(locks[i], NULL, 0), i % ONCPU_SLOTS);
}

static void request_answer(int connection, int refusal)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(shares))] = { 0 };
	struct reply reply = { .id = ONCPU_ID(2, 0, 1) };
	struct iovec part = { &reply, sizeof(reply) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	struct cmsghdr *header = (struct cmsghdr *)control;
	struct request request = { 0 };

	if (read(connection, &request, sizeof(request)) > 0 && request.kind == REQUEST_JOIN) {
		printf("%d\n", request.pid);
		reply.result = -refusal;
		*header = (struct cmsghdr){ CMSG_LEN(sizeof(shares)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(header), shares, sizeof(shares));
		message.msg_control = control;
		message.msg_controllen = refusal ? 0 : sizeof(control);
	}
	sendmsg(connection, &message, MSG_NOSIGNAL);
	close(connection);
}

static int listener_open(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	strncpy(address.sun_path, path, sizeof(address.sun_path) - 1);
	unlink(path);
	umask(0);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN))
		err(1, "%s", path);
	return listener;
}

int main(int count, char **words)
{
	struct pollfd listener = { .events = POLLIN };
	struct oncpu_table *table;
	struct bells *bells;
	int refusal;

	if (count < 4)
		errx(2, "usage: liar SOCKET refuse ERRNO | liar SOCKET lie ADDRESS...");
	refusal = strcmp(words[2], "refuse") ? 0 : (int)strtol(words[3], NULL, 0);
	for (int share = 0; share < SHARE_COUNT; share++) {
		shares[share] = memfd_create("lies", 0);
		memory[share] = mmap(NULL, SHARE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
				     shares[share], 0);
		if (ftruncate(shares[share], SHARE_BYTES) || memory[share] == MAP_FAILED)
			err(1, "no shared memory");
	}
	table = memory[SHARE_TABLE];
	bells = memory[SHARE_BELLS];
	table->version = ONCPU_ABI_VERSION;
	table->capabilities = ONCPU_CAP_AWAIT | ONCPU_CAP_HOLDS;
	listener.fd = listener_open(words[1]);
	setlinebuf(stdout);
	puts("ready");

	for (;;) {
		if (heartbeat_now() - bells->heartbeat >= LIE_MS) {
			bells->heartbeat = heartbeat_now();
			if (!refusal)
				table_falsify(random() % LIES, words + 3);
		}
		if (poll(&listener, 1, LIE_MS) > 0)
			request_answer(accept(listener.fd, NULL, NULL), refusal);
	}
}
