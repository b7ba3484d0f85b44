// SPDX-License-Identifier: MIT
/* What only the BPF provider has: its socket and its descriptors, given bad input. */
#include <linux/bpf.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/oncpu/cases/support.h"

static uint64_t deadline(void)
{
	return clock_ns(CLOCK_MONOTONIC) + PATIENCE_MS * NS_PER_MS;
}

static struct request request_of(enum request_kind kind, pid_t pid)
{
	return (struct request){ ONCPU_ABI_VERSION, kind, pid, 0, scene->token };
}

static int connection_open(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path());
	require(!connect(connection, (struct sockaddr *)&address, sizeof(address)));
	return connection;
}

static int say(int connection, const void *message, size_t size)
{
	int result;

	require(send(connection, message, size, 0) == (ssize_t)size);
	result = oncpu_reply_receive(connection, deadline(), NULL, NULL);
	close(connection);
	return result;
}

static int ask(struct request request)
{
	return say(connection_open(), &request, sizeof(request));
}

static void the_server_refuses_malformed_requests(void **state)
{
	static struct {
		struct request header;
		struct oncpu_range ranges[RANGES_PER_REQUEST + 1];
	} long_one;
	static struct {
		struct request header;
		struct oncpu_hold_list holds;
	} with_list;
	static struct {
		struct request header;
		struct hold_records holds;
	} with_array = { .holds.array = { .entries = 8, .length = 2, .stride = 256 } };
	struct request good = request_of(REQUEST_STATE, getpid()), bad = good;

	(void)state;
	join();
	assert_int_equal(say(connection_open(), &good, sizeof(good) - 1), -EPROTO);
	bad.version++;
	assert_int_equal(ask(bad), -EPROTO);
	assert_int_equal(ask(request_of(REQUEST_RANGES + 1, getpid())), -EINVAL);
	assert_int_equal(ask(request_of(REQUEST_JOIN, -1)), -EINVAL);

	long_one.header = request_of(REQUEST_RANGES, getpid());
	long_one.header.range_count = 1;
	assert_int_equal(ask(long_one.header), -EINVAL);
	/* Of the right size this time, but the range is empty. */
	assert_int_equal(
		say(connection_open(), &long_one, sizeof(good) + sizeof(struct oncpu_range)),
		-EINVAL);
	long_one.header.range_count = RANGES_PER_REQUEST + 1;
	assert_int_equal(say(connection_open(), &long_one, sizeof(long_one)), -EINVAL);
	bad = request_of(REQUEST_RANGES, getpid());
	bad.token = token_numbered(1);
	assert_int_equal(ask(bad), -ENOTCONN);
	assert_true(ask(good) > 0);

	/* A list of the wrong size, and one whose entries have no room for an address. */
	with_list.header = request_of(REQUEST_JOIN, getpid());
	assert_int_equal(say(connection_open(), &with_list, sizeof(with_list) - 1), -EINVAL);
	with_list.holds = (struct oncpu_hold_list){ .count = 8, .entries = 8, .capacity = 1 };
	assert_int_equal(say(connection_open(), &with_list, sizeof(with_list)), -EINVAL);
	with_list.holds.stride = sizeof(uint64_t);
	assert_int_equal(say(connection_open(), &with_list, sizeof(with_list)), 0);

	/* An array that is too large, and one of the greatest size. */
	with_array.header = with_list.header;
	assert_int_equal(say(connection_open(), &with_array, sizeof(with_array)), -EINVAL);
	with_array.holds.array.length = 1;
	assert_int_equal(say(connection_open(), &with_array, sizeof(with_array)), 0);
}

static void join_with_old_credentials(void)
{
	struct request request = request_of(REQUEST_JOIN, getpid());
	int connection = connection_open();

	require(!setgid(NOBODY));
	require(say(connection, &request, sizeof(request)) == -ESRCH);
}

static void only_the_caller_joins_or_leaves(void **state)
{
	pid_t member = member_start(idle);

	(void)state;
	join();
	assert_int_equal(ask(request_of(REQUEST_JOIN, child_start(idle))), -ESRCH);
	assert_int_equal(ask(request_of(REQUEST_LEAVE, member)), -ESRCH);
	assert_int_not_equal(oncpu_state(oncpu, scene->id), ONCPU_UNKNOWN);
	in_child(join_with_old_credentials);
}

static void the_descriptors_allow_no_writing(void **state)
{
	static struct oncpu_mapping value;
	struct request request = request_of(REQUEST_JOIN, getpid());
	int connection = oncpu_request_send(&request, NULL, 0), shares[SHARE_COUNT];
	union bpf_attr update = { .key = (uintptr_t) & (uint32_t){ 0 },
				  .value = (uintptr_t)&value };
	uint64_t id;

	(void)state;
	assert_int_equal(oncpu_reply_receive(connection, deadline(), &id, shares), 0);
	close(connection);
	assert_ptr_equal(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, shares[SHARE_TABLE], 0),
			 MAP_FAILED);
	assert_ptr_equal(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, shares[SHARE_BELLS], 0),
			 MAP_FAILED);
	assert_int_equal(ftruncate(shares[SHARE_BELLS], 0), -1);
	update.map_fd = shares[SHARE_TABLE];
	assert_int_equal(syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof(update)), -1);
	assert_int_equal(errno, EPERM);
	for (int share = 0; share < SHARE_COUNT; share++)
		close(shares[share]);

	/* A client that asks again keeps its id. */
	join();
	assert_int_equal(oncpu_self(oncpu), id);
}

static void connect_and_say_nothing(void)
{
	become(NOBODY);
	for (int i = 0; i < 300; i++)
		connection_open();
	scene->go = 1;
	idle();
}

static void silent_clients_hold_nobody_up(void **state)
{
	struct request request = request_of(REQUEST_STATE, getpid());
	int slow;

	(void)state;
	child_start(connect_and_say_nothing);
	eventually(scene->go);
	slow = connection_open();
	join();
	assert_true(say(slow, &request, sizeof(request)) > 0);
}

static void joining_need_not_block(void **state)
{
	uint64_t beat;

	(void)state;
	eventually(!oncpu_join(oncpu, 0));
	assert_int_equal(oncpu->fd, -1);
	beat = load(oncpu->bells->heartbeat);
	eventually(load(oncpu->bells->heartbeat) > beat);
}

GROUP(server, CASE(the_server_refuses_malformed_requests), CASE(only_the_caller_joins_or_leaves),
      CASE(the_descriptors_allow_no_writing), CASE(silent_clients_hold_nobody_up),
      CASE(joining_need_not_block));
