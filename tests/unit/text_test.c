// SPDX-License-Identifier: MIT
/* Text in and out: durations, untrusted strings and numbers for people. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <cmocka.h>

#include "base/duration.h"
#include "base/text.h"
#include "base/util.h"
#include "base/units.h"

static void durations_read_as_people_type_them(void **state)
{
	static const struct {
		const char *text;
		uint64_t ms;
	} good[] = { { "10", 10000 },	   { "10s", 10000 },	   { "2m", 120000 },
		     { "500ms", 500 },	   { ".5", 500 },	   { " 1.5 Min ", 90000 },
		     { "1h30m", 5400000 }, { "2 days", 172800000 } };
	static const char *const bad[] = { "",	  "0",	 "-1",	 "1e3",	  "0x10", "inf",   "nan",
					   "ten", "1,5", "1m30", "1.2.3", "10x",  "9999d", "s" };
	struct error error;
	uint64_t ns;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(duration_parse("-d", good[i].text, &ns, &error), 0);
		assert_int_equal(ns, good[i].ms * NS_PER_MS);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(duration_parse("-d", bad[i], &ns, &error), -1);
		assert_true(error.usage && strstr(error.text, "500ms"));
	}
}

static void cleaned_text_cannot_steer_a_terminal(void **state)
{
	static const char *const cases[][2] = {
		{ "a\033[2J\n", "a?[2J?" },	{ "caf\xc3\xa9", "caf\xc3\xa9" },
		{ "\xc2\x9bm", "?m" },		{ "\xe2\x80\xa8z", "?z" },
		{ "\xc0\xaf\xff", "???" },	{ "\xed\xa0\x80", "???" },
		{ "123456\xc3\xa9", "123456" },
	};
	char clean[8];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		text_clean(clean, sizeof(clean), cases[i][0], SIZE_MAX / 2);
		assert_string_equal(clean, cases[i][1]);
	}
}

static void numbers_fit_their_columns(void **state)
{
	(void)state;
	assert_string_equal(format_ns(999.6).text, "1.00us");
	assert_string_equal(format_ns(12345678).text, "12.3ms");
	assert_string_equal(format_count(99999).text, "99999");
	assert_string_equal(format_count(1234567).text, "1.23M");
	assert_string_equal(format_share(0.0001).text, "<0.1%");
	assert_string_equal(format_marked("~", format_count(NAN)).text, "n/a");
	assert_string_equal(format_instant(86400 * NS_PER_S + 5000000).text,
			    "1970-01-02T00:00:00.005Z");
	for (int step = 0; step < 4000; step++) {
		assert_true(strlen(format_ns(pow(1.01, step)).text) <= 6);
		assert_true(strlen(format_count(pow(1.01, step)).text) <= 5);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_read_as_people_type_them),
		cmocka_unit_test(cleaned_text_cannot_steer_a_terminal),
		cmocka_unit_test(numbers_fit_their_columns),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
