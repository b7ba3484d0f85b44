// SPDX-License-Identifier: MIT
/* Code ranges: who is listed as holding which address. */
#include "tests/oncpu/cases/support.h"

#define NONE ONCPU_REG_NONE
#define REGISTER(number) (0x100000ULL * ((number) + 1))

/* On arm64 these are merely numbers. */
enum {
	RAX = 0,
	RDX = 1,
	RBX = 3,
	RSI = 4,
	R8 = 8,
	R15 = 15
};

/* Gives each register the value REGISTER(its DWARF number), and then stays in a loop for ever. */
#pragma GCC visibility push(hidden)
_Noreturn void hold(void);
extern const char hold_loop[], hold_end[];
#pragma GCC visibility pop
#if defined(__x86_64__)
__asm__(".text\n"
	"hold:\n"
	".set value, 0\n"
	".irp name, rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15\n"
	"	.set value, value + 0x100000\n"
	"	movq $value, %\\name\n"
	".endr\n"
	"	incq %rdx\n"
	"hold_loop: jmp hold_loop\n"
	"hold_end:\n");
#else
__asm__(".text\n"
	"hold:\n"
	"	mov x0, 32 * 0x100000\n"
	"	mov sp, x0\n"
	".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, "
	"23, 24, 25, 26, 27, 28, 29, 30\n"
	"	mov x\\n, (\\n + 1) * 0x100000\n"
	".endr\n"
	"	add x1, x1, 1\n"
	"hold_loop: b hold_loop\n"
	"hold_end:\n");
#endif

static struct oncpu_range loop_range(struct oncpu_rule rule)
{
	return (struct oncpu_range){ (uintptr_t)hold_loop, (uintptr_t)hold_end, rule, NONE, { 0 } };
}

static struct oncpu_range constant_range(uint64_t address)
{
	return loop_range((struct oncpu_rule){ address, 0, NONE, NONE, 0, 0 });
}

static void add(const struct oncpu_range *list, size_t count)
{
	assert_int_equal(oncpu_add_ranges(oncpu, list, count), 0);
	/* The server answers in order, so by this answer the ranges are in force. */
	assert_true(oncpu_pid_state(getpid()) > 0);
}

static bool holds(uint64_t id, uint64_t address)
{
	struct oncpu_task task;

	return oncpu_holder(oncpu, (void *)address, &task) && task.id == id;
}

static int listed(void)
{
	int count = 0;

	for (int bucket = 0; bucket < ONCPU_BUCKETS; bucket++)
		for (int way = 0; way < ONCPU_WAYS; way++)
			count += oncpu->table->holders[bucket][way] != 0;
	return count;
}

/* A holder that shares our CPU is switched out whenever we run. */
static pid_t holder_start(void)
{
	pid_t pid = member_start(hold);

	pin(pid, cpus[0]);
	return pid;
}

/* Lets it run in the loop, and be switched out there, under the present ranges. */
static void holder_cycle(void)
{
	const struct oncpu_slot *slot = &oncpu->table->slots[ONCPU_ID_SLOT(scene->id)];
	uint32_t runs = load(slot->runs);

	eventually(load(slot->runs) - runs >= 3);
}

static void expect(struct oncpu_range range, uint64_t address)
{
	add(&range, 1);
	eventually(holds(scene->id, address));
	assert_int_equal(listed(), 1);
}

static void expect_nothing(struct oncpu_range range)
{
	add(&range, 1);
	holder_cycle();
	assert_int_equal(listed(), 0);
}

static void a_rule_reads_every_register(void **state)
{
	(void)state;
	join();
	holder_start();
	for (int number = 0; number < ONCPU_REG_COUNT; number++)
		expect(loop_range((struct oncpu_rule){ .base = number, .index = NONE }),
		       REGISTER(number) + (number == RDX));
}

static void a_rule_adds_scales_and_loads(void **state)
{
	struct oncpu_rule load_rule = {
		(intptr_t)&scene->counter - REGISTER(RBX), -8, RBX, R8, 2, ONCPU_RULE_LOAD
	};
	void *untouched;

	(void)state;
	join();
	scene->counter = 0x7000;
	untouched = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	holder_start();
	expect(loop_range((struct oncpu_rule){ -16, -4, RSI, R15, 200, 0 }),
	       REGISTER(RSI) - 20 + REGISTER(R15) * 200);
	expect(constant_range(1ULL << 46), 1ULL << 46);
	expect(loop_range(load_rule), 0x7000 + REGISTER(R8) * 2 - 8);

	/* Memory that is not resident, not mapped, or the kernel's. */
	load_rule.base = NONE;
	load_rule.displacement = (intptr_t)untouched;
	expect_nothing(loop_range(load_rule));
	load_rule.displacement = 8;
	expect_nothing(loop_range(load_rule));
	load_rule.displacement = INT32_MIN;
	expect_nothing(loop_range(load_rule));
}

static void a_range_can_depend_on_a_register_being_zero(void **state)
{
	struct oncpu_range range = constant_range(0x1000);

	(void)state;
	join();
	holder_start();
	range.if_zero = RAX;
	expect(range, 0x1000);
	range.if_zero = RDX;
	expect_nothing(range);
}

static void a_range_covers_its_start_and_not_its_end(void **state)
{
	struct oncpu_range range = constant_range(0x1000), beside[] = { range, range };

	(void)state;
	join();
	holder_start();
	beside[0].end = range.start;
	beside[0].start = range.start - 1;
	beside[1].start = range.start + 1;
	add(beside, 1);
	expect_nothing(beside[1]);
	range.end = range.start + 1;
	expect(range, 0x1000);
}

static void a_holder_is_listed_only_while_off_its_cpu(void **state)
{
	struct oncpu_range range = constant_range(0x1000);
	struct oncpu_task task;
	pid_t pid;

	(void)state;
	/* Before there is a table: the child hands it over when it joins. */
	assert_int_equal(oncpu_add_ranges(oncpu, &range, 1), 0);
	pid = holder_start();
	oncpu->range_count = 0;
	join();
	eventually(oncpu_holder(oncpu, (void *)0x1000, &task) && (int)task.cpu == cpus[0]);
	assert_int_equal(ONCPU_ID_PID(task.id), pid);
	assert_int_equal(task.state, ONCPU_PREEMPTED);
	for (uintptr_t other = 0x1001; other < 0x3000; other++)
		assert_false(oncpu_holder(oncpu, (void *)other, &task));

	kill(pid, SIGSTOP);
	eventually(oncpu_holder(oncpu, (void *)0x1000, &task) && task.state == ONCPU_SLEEPING);
	pin(pid, cpus[1]);
	kill(pid, SIGCONT);
	eventually(!listed());
	pin(pid, cpus[0]);
	eventually(listed());
	child_kill(pid);
	assert_int_equal(listed(), 0);
}

static void a_full_bucket_is_counted(void **state)
{
	struct oncpu_range range = constant_range(0x1000);

	(void)state;
	join();
	add(&range, 1);
	for (int i = 0; i < ONCPU_WAYS; i++)
		holder_start();
	eventually(listed() == ONCPU_WAYS);
	assert_int_equal(oncpu->table->dropped, 0);
	holder_start();
	eventually(oncpu->table->dropped);
}

static struct oncpu_range many[ONCPU_MAX_RANGES];

static void overfill(void)
{
	struct oncpu *other = oncpu_open(&scene->token);
	struct oncpu_range one_more = { 1, 2, .if_zero = NONE };

	/* This handle knows nothing of the others, so it is the provider that refuses. */
	require(!oncpu_join(other, PATIENCE_MS));
	for (int tries = 0; oncpu_add_ranges(other, &one_more, 1) != -ENOSPC; tries++)
		require(tries < 100);
}

static void any_of_the_most_ranges_is_found(void **state)
{
	static const int positions[] = { 0, 1, 2731, 4096, ONCPU_MAX_RANGES - 1 };

	(void)state;
	join();
	holder_start();
	for (size_t round = 0; round < ARRAY_SIZE(positions); round++) {
		struct oncpu_range everything = {
			0, UINT64_MAX, { .base = NONE, .index = NONE }, NONE, { 0 }
		};

		/* It replaces all that there are, and is then replaced itself. */
		add(&everything, 1);
		for (int i = 0; i < ONCPU_MAX_RANGES; i++) {
			many[i] = constant_range(0x1000 + i);
			many[i].start += 2 * (i - positions[round]);
			many[i].end = many[i].start + 2;
		}
		add(many, ONCPU_MAX_RANGES);
		eventually(holds(scene->id, 0x1000 + positions[round]));
	}
	in_child(overfill);
	holder_cycle();
	assert_true(holds(scene->id, 0x1000 + ONCPU_MAX_RANGES - 1));
}

GROUP(ranges, CASE(a_rule_reads_every_register), CASE(a_rule_adds_scales_and_loads),
      CASE(a_range_can_depend_on_a_register_being_zero),
      CASE(a_range_covers_its_start_and_not_its_end),
      CASE(a_holder_is_listed_only_while_off_its_cpu), CASE(a_full_bucket_is_counted),
      CASE(any_of_the_most_ranges_is_found));
