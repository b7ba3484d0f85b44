// SPDX-License-Identifier: MIT
/* Retargets this program's own calls, with the lock in places that today's servers do not use. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "binary/arch/isa.h"
#include "pg_oncpu/patch.h"

#define STATUS 11
#define LOCK 0x123456789abcL
#define UNHOOKED (-1)

/* NAME(status, lock) calls `callee` with the lock in `reg` and in the second word of the stack. */
#define CALLER(name, reg, prefix)                                                                  \
	long name(long status, long lock);                                                         \
	extern char name##_return[] __attribute__((visibility("hidden")));                         \
	__asm__(".pushsection .text\n" #name ":\n" CALL(reg, prefix) #name                         \
		"_return:\n" RETURN(reg) ".popsection")

/* The second argument's register is spoilt. */
#if defined(__x86_64__)
#define CALL(reg, prefix)                                                                          \
	"push %" reg "; push %rsi; push $0; mov %rsi, %" reg "; not %rsi\n" prefix " call callee\n"
#define RETURN(reg) "add $16, %rsp; pop %" reg "; ret\n"
enum {
	FIRST = RBX,
	SECOND = RBP,
	THIRD = R12,
	FOURTH = R13
};
#define FIRST_NAME "rbx"
CALLER(in_second, "rbp", ".byte 0x67;"); /* addr32 */
CALLER(in_third, "r12", "");
CALLER(in_fourth, "r13", "");
#else
#define CALL(reg, prefix)                                                                          \
	"stp " reg ", x30, [sp, -16]!; stp xzr, x1, [sp, -16]!; mov " reg                          \
	", x1; mvn x1, x1; bl callee\n"
#define RETURN(reg) "add sp, sp, 16; ldp " reg ", x30, [sp], 16; ret\n"
enum {
	FIRST = 19,
	SECOND = 29,
	THIRD = 20,
	FOURTH = 28
};
#define FIRST_NAME "x19"
CALLER(in_second, "x29", "");
CALLER(in_third, "x20", "");
CALLER(in_fourth, "x28", "");
#endif

CALLER(in_first, FIRST_NAME, "");
CALLER(on_stack, FIRST_NAME, "");
CALLER(nowhere, FIRST_NAME, "");
CALLER(spared, FIRST_NAME, "");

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
		site(in_first_return, FIRST, 0, 0, 0),
		site(in_second_return, SECOND, -40, 0, 0),
		site(in_third_return, THIRD, 0, 0, 5),
		site(in_fourth_return, FOURTH, 0, 0, 0),
		site(on_stack_return, REG_STACK, 8, RULE_LOAD, -3),
		{ (uintptr_t)nowhere_return, (uintptr_t)callee, (uintptr_t)hook, { 0 } },
	};

	(void)state;
	assert_int_equal(in_first(STATUS, LOCK), UNHOOKED);
	assert_int_equal(apply(sites, ARRAY_SIZE(sites)), 0);
	assert_int_equal(in_first(STATUS, LOCK), STATUS + LOCK);
	assert_int_equal(in_second(STATUS, LOCK), STATUS + LOCK - 40);
	assert_int_equal(in_third(STATUS, LOCK), STATUS + LOCK + 5);
	assert_int_equal(in_fourth(STATUS, LOCK), STATUS + LOCK);
	assert_int_equal(on_stack(STATUS, LOCK), STATUS + LOCK - 3);
	assert_int_equal(nowhere(STATUS, LOCK), STATUS);
}

static void one_bad_site_spares_the_rest(void **state)
{
	const struct patch_site bad[] = {
		site(spared_return + 1, FIRST, 0, 0, 0),
		site(spared_return, REG_NONE, 0, 0, 0),
#if defined(__x86_64__)
		site(spared_return, FIRST, INT64_C(1) << 31, 0, 0),
#endif
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		const struct patch_site sites[] = { site(spared_return, FIRST, 0, 0, 0), bad[i] };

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
