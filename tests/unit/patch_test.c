// SPDX-License-Identifier: MIT
/* Retargets this program's own calls, with the lock in places that today's servers do not use. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "pg_oncpu/patch.h"

#define RBX 3
#define RBP 6
#define RSP 7
#define R12 12
#define R13 13

#define STATUS 11
#define LOCK 0x123456789abcL
#define UNHOOKED (-1)

/* NAME(status, lock) calls `callee` with the lock in `reg` and at 8(%rsp), and rsi spoilt. */
#define CALLER(name, reg, prefix)                                                                  \
	long name(long status, long lock);                                                         \
	extern char name##_return[];                                                               \
	__asm__(".pushsection .text\n" #name ":\n"                                                 \
		"push %" reg "; push %rsi; push $0; mov %rsi, %" reg "; not %rsi\n" prefix         \
		" call callee\n" #name "_return:\n"                                                \
		"add $16, %rsp; pop %" reg "; ret\n"                                               \
		".popsection")

CALLER(in_rbx, "rbx", "");
CALLER(in_rbp, "rbp", ".byte 0x67;"); /* addr32 */
CALLER(in_r12, "r12", "");
CALLER(in_r13, "r13", "");
CALLER(on_stack, "rbx", "");
CALLER(nowhere, "rbx", "");
CALLER(spared, "rbx", "");

__attribute__((used)) static long callee(void)
{
	return UNHOOKED;
}

static long hook(long status, long lock)
{
	return status + lock;
}

static struct patch_site site(const char *return_address, uint8_t base, int64_t displacement,
			      uint8_t flags, int32_t offset)
{
	return (struct patch_site){ (uintptr_t)return_address,
				    (uintptr_t)callee,
				    (uintptr_t)hook,
				    { true,
				      { .base = base,
					.index = REG_NONE,
					.displacement = displacement,
					.flags = flags,
					.offset = offset } } };
}

static int apply(const struct patch_site *sites, size_t count)
{
	struct error error;

	return patch_apply(sites, count, &error);
}

static void the_hook_gets_each_lock(void **state)
{
	const struct patch_site sites[] = {
		site(in_rbx_return, RBX, 0, 0, 0),
		site(in_rbp_return, RBP, -40, 0, 0),
		site(in_r12_return, R12, 0, 0, 5),
		site(in_r13_return, R13, 0, 0, 0),
		site(on_stack_return, RSP, 8, RULE_LOAD, -3),
		{ (uintptr_t)nowhere_return, (uintptr_t)callee, (uintptr_t)hook, { 0 } },
	};

	(void)state;
	assert_int_equal(in_rbx(STATUS, LOCK), UNHOOKED);
	assert_int_equal(apply(sites, ARRAY_SIZE(sites)), 0);
	assert_int_equal(in_rbx(STATUS, LOCK), STATUS + LOCK);
	assert_int_equal(in_rbp(STATUS, LOCK), STATUS + LOCK - 40);
	assert_int_equal(in_r12(STATUS, LOCK), STATUS + LOCK + 5);
	assert_int_equal(in_r13(STATUS, LOCK), STATUS + LOCK);
	assert_int_equal(on_stack(STATUS, LOCK), STATUS + LOCK - 3);
	assert_int_equal(nowhere(STATUS, LOCK), STATUS);
}

static void one_bad_site_spares_the_rest(void **state)
{
	const struct patch_site bad[] = {
		site(spared_return + 1, RBX, 0, 0, 0),
		site(spared_return, REG_NONE, 0, 0, 0),
		site(spared_return, RBX, INT64_C(1) << 31, 0, 0),
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		const struct patch_site sites[] = { site(spared_return, RBX, 0, 0, 0), bad[i] };

		assert_int_equal(apply(sites, ARRAY_SIZE(sites)), -1);
		assert_int_equal(spared(STATUS, LOCK), UNHOOKED);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_hook_gets_each_lock),
		cmocka_unit_test(one_bad_site_spares_the_rest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
