// SPDX-License-Identifier: MIT
/* What only the module has: its ioctls and its mmap, given bad input. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "tests/oncpu/cases/support.h"

static const unsigned long commands[] = {
	ONCPU_IOC_STATE, ONCPU_IOC_JOIN,      ONCPU_IOC_LEAVE, ONCPU_IOC_RANGES,    ONCPU_IOC_YIELD,
	ONCPU_IOC_AWAIT, ONCPU_IOC_HOLD_LIST, ONCPU_IOC_PAUSE, ONCPU_IOC_HOLD_ARRAY
};

static int call(int fd, unsigned long command, const void *argument)
{
	int result = ioctl(fd, command, argument);

	return result < 0 ? -errno : result;
}

#define CALL(command, kind, ...)                                                                   \
	call(oncpu->fd, command, &(struct oncpu_##kind##_args){ __VA_ARGS__ })

static int set_list(struct oncpu_hold_list list)
{
	return call(oncpu->fd, ONCPU_IOC_HOLD_LIST, &list);
}

static int set_array(struct oncpu_hold_array array)
{
	return call(oncpu->fd, ONCPU_IOC_HOLD_ARRAY, &array);
}

/* A writable page, and then a hole. */
static char *page_end(void)
{
	char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_return_code(mprotect(pages + 4096, 4096, PROT_NONE), errno);
	return pages + 4096;
}

static void every_ioctl_refuses_bad_pointers(void **state)
{
	const void *bad[] = { (void *)8, page_end() - 4, (void *)-4096L, (void *)(1UL << 63) };

	(void)state;
	join();
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		for (size_t command = 0; command < ARRAY_SIZE(commands); command++)
			assert_int_equal(call(oncpu->fd, commands[command], bad[i]),
					 _IOC_SIZE(commands[command]) ? -EFAULT : -EINVAL);
		assert_int_equal(CALL(ONCPU_IOC_RANGES, ranges, (uintptr_t)bad[i], 1, 0), -EFAULT);
	}
}

static void an_answer_that_cannot_be_written_changes_nothing(void **state)
{
	static const struct oncpu_join_args join_args = { .version = ONCPU_ABI_VERSION };
	static const struct oncpu_state_args state_args = { .pid = 1 };
	int fd = open(DEVICE_PATH, O_RDONLY);

	(void)state;
	assert_int_equal(call(fd, ONCPU_IOC_STATE, &state_args), -EFAULT);
	assert_int_equal(call(fd, ONCPU_IOC_JOIN, &join_args), -EFAULT);
	assert_int_equal(call(fd, ONCPU_IOC_LEAVE, NULL), -ENOTCONN);
	join();
	close(fd);
}

static void every_ioctl_refuses_another_size(void **state)
{
	char zeroes[256] = { 0 };

	(void)state;
	join();
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		assert_int_equal(call(oncpu->fd, commands[i] + (8 << _IOC_SIZESHIFT), zeroes),
				 -ENOTTY);
		assert_int_equal(call(oncpu->fd, commands[i] + 0x10, zeroes), -ENOTTY);
	}
	assert_int_equal(CALL(ONCPU_IOC_RANGES, ranges, .count = ONCPU_MAX_RANGES + 1), -ENOSPC);
	assert_int_equal(CALL(ONCPU_IOC_RANGES, ranges, .count = UINT32_MAX), -ENOSPC);
	assert_int_equal(CALL(ONCPU_IOC_RANGES, ranges, .count = 0), 0);
}

static void every_ioctl_refuses_unknown_flags(void **state)
{
	(void)state;
	join();
	for (uint32_t bit = 1; bit; bit <<= 1) {
		assert_int_equal(CALL(ONCPU_IOC_STATE, state, .pid = 1, .flags = bit), -EINVAL);
		assert_int_equal(CALL(ONCPU_IOC_STATE, state, .pid = 1, .reserved = bit), -EINVAL);
		assert_int_equal(CALL(ONCPU_IOC_JOIN, join, .version = ONCPU_ABI_VERSION ^ bit),
				 -EPROTO);
		assert_int_equal(
			CALL(ONCPU_IOC_JOIN, join, .version = ONCPU_ABI_VERSION, .flags = bit),
			-EINVAL);
		assert_int_equal(CALL(ONCPU_IOC_RANGES, ranges, .flags = bit), -EINVAL);
		assert_int_equal(CALL(ONCPU_IOC_YIELD, yield, .flags = bit), -EINVAL);
		assert_int_equal(CALL(ONCPU_IOC_YIELD, yield, .reserved = bit), -EINVAL);
		assert_int_equal(CALL(ONCPU_IOC_AWAIT, await, .flags = bit), -EINVAL);
		assert_int_equal(CALL(ONCPU_IOC_AWAIT, await, .reserved = bit), -EINVAL);
		assert_int_equal(set_list((struct oncpu_hold_list){ .flags = bit }), -EINVAL);
		assert_int_equal(set_list((struct oncpu_hold_list){ .reserved = bit }), -EINVAL);
		assert_int_equal(set_array((struct oncpu_hold_array){ .flags = bit }), -EINVAL);
		assert_int_equal(set_array((struct oncpu_hold_array){ .reserved = bit }), -EINVAL);
	}
	assert_int_equal(CALL(ONCPU_IOC_AWAIT, await, .timeout_ns = ONCPU_MAX_AWAIT_NS + 1),
			 -EINVAL);
}

static void the_module_checks_ranges_itself(void **state)
{
	static const struct oncpu_range bad[][2] = {
		{ { .start = 1, .end = 2 }, { .start = 3, .end = 3 } },
		{ { .start = 3, .end = 4 }, { .start = 1, .end = 2 } },
		{ { .start = 1, .end = 2 },
		  { .start = 3, .end = 4, .rule.base = ONCPU_REG_COUNT } },
		{ { .start = 1, .end = 2 }, { .start = 3, .end = 4, .rule.flags = 2 } },
	};

	(void)state;
	join();
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(CALL(ONCPU_IOC_RANGES, ranges, (uintptr_t)bad[i], 2, 0), -EINVAL);
}

static void rebind(void)
{
	require(CALL(ONCPU_IOC_JOIN, join, .version = ONCPU_ABI_VERSION) == -EBUSY);
	require(set_list((struct oncpu_hold_list){ 0 }) == -EPERM);
	require(set_array((struct oncpu_hold_array){ 0 }) == -EPERM);
	require(!setuid(NOBODY));
	require(call(oncpu->fd, ONCPU_IOC_PAUSE, (void *)1) == -EPERM);
	require(CALL(ONCPU_IOC_RANGES, ranges, .count = 0) == -EPERM);
}

static void a_file_is_bound_once_and_for_one_owner(void **state)
{
	int fd = open(DEVICE_PATH, O_RDONLY);
	char zeroes[256] = { 0 };

	(void)state;
	for (size_t i = 2; i < ARRAY_SIZE(commands); i++)
		assert_int_equal(call(fd, commands[i], zeroes), -ENOTCONN);
	assert_ptr_equal(mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0), MAP_FAILED);
	close(fd);
	join();
	in_child(rebind);
	assert_int_equal(call(oncpu->fd, ONCPU_IOC_LEAVE, NULL), 0);
	assert_int_equal(call(oncpu->fd, ONCPU_IOC_LEAVE, NULL), 0);
	assert_int_equal(oncpu_state(oncpu, oncpu_self(oncpu)), ONCPU_UNKNOWN);
}

static bool maps(int fd, size_t size, int protection, int flags, off_t offset)
{
	void *memory = mmap(NULL, size, protection, flags, fd, offset);

	if (memory == MAP_FAILED)
		return false;
	assert_int_equal(mprotect(memory, size, PROT_READ | PROT_WRITE), -1);
	assert_ptr_equal(mremap(memory, size, 4 * sizeof(struct oncpu_mapping), MREMAP_MAYMOVE),
			 MAP_FAILED);
	return !munmap(memory, size);
}

static void only_the_table_maps_and_only_for_reading(void **state)
{
	size_t size = sizeof(struct oncpu_mapping);
	int fd = open(DEVICE_PATH, O_RDWR);

	(void)state;
	assert_int_equal(
		call(fd, ONCPU_IOC_JOIN, &(struct oncpu_join_args){ .version = ONCPU_ABI_VERSION }),
		0);
	assert_true(maps(fd, size, PROT_READ, MAP_SHARED, 0));
	assert_true(maps(fd, sizeof(struct oncpu_table), PROT_READ, MAP_SHARED, 0));
	assert_false(maps(fd, size, PROT_READ | PROT_WRITE, MAP_SHARED, 0));
	assert_false(maps(fd, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, 0));
	assert_false(maps(fd, size, PROT_READ | PROT_EXEC, MAP_SHARED, 0));
	assert_false(maps(fd, size + 4096, PROT_READ, MAP_SHARED, 0));
	assert_false(maps(fd, 4096, PROT_READ, MAP_SHARED, 1L << 40));
	assert_int_equal(write(fd, "x", 1), -1);
	close(fd);
}

static void a_directed_yield_reaches_only_this_table(void **state)
{
	uint64_t id;

	(void)state;
	join();
	pin(member_start(spin), cpus[0]);
	id = scene->id;
	eventually(CALL(ONCPU_IOC_YIELD, yield, .id = id) == 1);
	assert_int_equal(CALL(ONCPU_IOC_YIELD, yield, .id = oncpu_self(oncpu)), 0);
	assert_int_equal(CALL(ONCPU_IOC_YIELD, yield, .id = id ^ ONCPU_ID(1, 0, 0)), -ESRCH);
	assert_int_equal(CALL(ONCPU_IOC_YIELD, yield, .id = UINT64_MAX), -ESRCH);
	assert_int_equal(CALL(ONCPU_IOC_AWAIT, await, .id = UINT64_MAX, .timeout_ns = 1000), 0);

	oncpu_close(oncpu);
	scene->token = token_numbered(1);
	oncpu = oncpu_open(&scene->token);
	join();
	assert_int_equal(CALL(ONCPU_IOC_YIELD, yield, .id = id), -ESRCH);
}

static int unload(void)
{
	return syscall(SYS_delete_module, "oncpu", O_NONBLOCK) ? -errno : 0;
}

static void the_module_stays_while_a_table_is_open_or_mapped(void **state)
{
	(void)state;
	join();
	assert_int_equal(unload(), -EWOULDBLOCK);
	close(oncpu->fd);
	oncpu->fd = -1;
	assert_int_equal(unload(), -EWOULDBLOCK);
	usleep(1000);
	assert_int_equal(oncpu_state(oncpu, oncpu_self(oncpu)), ONCPU_RUNNING);
}

GROUP(device, CASE(every_ioctl_refuses_bad_pointers),
      CASE(an_answer_that_cannot_be_written_changes_nothing),
      CASE(every_ioctl_refuses_another_size), CASE(every_ioctl_refuses_unknown_flags),
      CASE(the_module_checks_ranges_itself), CASE(a_file_is_bound_once_and_for_one_owner),
      CASE(only_the_table_maps_and_only_for_reading),
      CASE(a_directed_yield_reaches_only_this_table),
      CASE(the_module_stays_while_a_table_is_open_or_mapped));
