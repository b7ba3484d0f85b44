// SPDX-License-Identifier: MIT
/*
 * A client as it was built for a provider without lists of held locks. Its sizes, offsets and
 * numbers are written out, since they must not follow the headers.
 */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/oncpu/cases/support.h"

#define OLD_IOC_JOIN 0xc020b941

struct old_table {
	uint32_t version, capabilities;
	uint64_t dropped, reserved[6];
	struct {
		uint64_t word, address;
		uint32_t runs, cpu;
		uint64_t reserved;
	} slots[4096];
	uint64_t holders[512][8];
};

static const volatile struct old_table *table;
static uint64_t self;

static void *map(int fd, size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, 0);

	require(memory != MAP_FAILED);
	return memory;
}

static void old_module_join(void)
{
	struct {
		uint32_t version, flags;
		struct oncpu_token token;
		uint64_t id;
	} args = { .version = 1, .token = scene->token };
	int device = open("/dev/oncpu", O_RDONLY);

	require(!ioctl(device, OLD_IOC_JOIN, &args));
	table = map(device, sizeof(*table), PROT_READ);
	self = args.id;
}

static void old_server_join(void)
{
	struct {
		uint32_t version, kind, pid, range_count;
		struct oncpu_token token;
	} request = { .version = 1, .kind = 1, .pid = getpid(), .token = scene->token };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(3 * sizeof(int))];
	uint64_t reply[2];
	struct msghdr message = { .msg_iov = &(struct iovec){ reply, sizeof(reply) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = CMSG_LEN(3 * sizeof(int)) };
	int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0), shares[3];

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path());
	require(!connect(connection, (struct sockaddr *)&address, sizeof(address)));
	require(send(connection, &request, sizeof(request), 0) == 32);
	require(recvmsg(connection, &message, 0) == 16 && !message.msg_flags && !reply[0]);
	memcpy(shares, CMSG_DATA((struct cmsghdr *)control), sizeof(shares));
	table = map(shares[0], sizeof(*table), PROT_READ);
	memset(map(shares[1], 4096, PROT_READ | PROT_WRITE), 1, 4096);
	require(*(uint64_t *)map(shares[2], 8 + 4 * 4096, PROT_READ));
	self = reply[1];
}

static void old_client(void)
{
	uint64_t other = scene->id;

	if (provider == ONCPU_PROVIDER_MODULE)
		old_module_join();
	else
		old_server_join();
	require(table->version == 1 && table->capabilities & 2);
	for (int waited = 0; table->slots[other >> 24 & 4095].word != (other | 3);
	     waited++, usleep(1000))
		require(waited < PATIENCE_MS);
	require((int)table->slots[other >> 24 & 4095].cpu == cpus[1]);
	scene->counter = self;
	idle();
}

static void an_old_client_shares_a_table_with_new_ones(void **state)
{
	static uint32_t count = 1;
	static uint64_t lock = 0x1000;
	struct oncpu_hold_list list = { .count = (uintptr_t)&count,
					.entries = (uintptr_t)&lock,
					.capacity = 1,
					.stride = sizeof(lock) };
	struct oncpu_holders holders;
	pid_t pid;

	(void)state;
	assert_int_equal(oncpu_set_hold_list(oncpu, &list), 0);
	member_start(idle);
	join();
	pid = child_start(old_client);
	eventually(scene->counter || proc_state(pid) == 'Z');
	assert_int_equal(ONCPU_ID_PID(scene->counter), pid);
	eventually(oncpu_state(oncpu, scene->counter) == ONCPU_SLEEPING);
	/* Its memory has the list too, which an earlier request must not have lent it. */
	assert_true(oncpu_holders(oncpu, (void *)lock, &holders));
	assert_int_equal(holders.sleeping, 1);
	assert_int_equal(holders.task.id, scene->id);
	assert_false(oncpu_paused(oncpu));
}

GROUP(first_abi, CASE(an_old_client_shares_a_table_with_new_ones));
