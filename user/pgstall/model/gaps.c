// SPDX-License-Identifier: MIT
/* Adds up gaps, and puts them in words. */
#include "pgstall/model/gaps.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/util.h"

struct gaps gap_between(uint64_t start_ns, uint64_t end_ns)
{
	uint64_t ns = end_ns - MIN(start_ns, end_ns);

	return (struct gaps){
		.count = 1, .ns = ns, .longest_ns = ns, .longest_start_ns = start_ns
	};
}

void gaps_add(struct gaps *to, const struct gaps *from)
{
	if (from->count && from->longest_ns >= to->longest_ns) {
		to->longest_ns = from->longest_ns;
		to->longest_start_ns = from->longest_start_ns;
	}
	to->count += from->count;
	to->restarts += from->restarts;
	to->ns += from->ns;
}

struct gaps_text gaps_describe(const struct gaps *gaps)
{
	struct cell start = format_instant(gaps->longest_start_ns);
	struct cell length = format_ns((double)gaps->ns);
	struct gaps_text words = { "" };

	if (gaps->count == 1)
		snprintf(words.text, sizeof(words.text), "%s gap of %s from %s was not traced.",
			 gaps->restarts ? "The server restarted: a" : "A", length.text, start.text);
	else if (gaps->count)
		snprintf(words.text, sizeof(words.text),
			 "%" PRIu64 " gaps (%" PRIu64
			 " at a restart) left %s untraced; the longest began at %s.",
			 gaps->count, gaps->restarts, length.text, start.text);
	return words;
}
