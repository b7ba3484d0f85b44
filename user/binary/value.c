// SPDX-License-Identifier: MIT
/* Interns symbolic terms, and keeps sums in one form so that equal addresses compare equal. */
#include "binary/value.h"

#include <string.h>

#include "base/array.h"
#include "base/util.h"

#define FIRST_BUCKETS 2048
#define MAX_TERMS (1U << 17)
#define MAX_DEPTH 12
#define MAX_ADDENDS 4

struct addend {
	uint32_t term;
	int64_t factor;
};

bool terms_init(struct terms *terms)
{
	*terms = (struct terms){ .count = TERM_BIAS + 1, .bucket_count = FIRST_BUCKETS };
	terms->terms = calloc(FIRST_BUCKETS / 2, sizeof(*terms->terms));
	terms->buckets = calloc(FIRST_BUCKETS, sizeof(*terms->buckets));
	return terms->terms && terms->buckets;
}

void terms_free(struct terms *terms)
{
	free(terms->terms);
	free(terms->buckets);
	*terms = (struct terms){ 0 };
}

static uint64_t value_bits(struct value value)
{
	return (uint64_t)value.term << 32 | (uint32_t)value.offset;
}

static uint64_t label_bits(const struct term *term)
{
	return (uint64_t)(uint32_t)term->number << 16 | term->kind << 8 | term->width;
}

static uint32_t *bucket_of(const struct terms *terms, const struct term *term)
{
	uint64_t a = value_bits(term->a), b = value_bits(term->b), label = label_bits(term);
	uint64_t hash = a * 0x9e3779b97f4a7c15ULL + b * 0xc2b2ae3d27d4eb4fULL +
			label * 0x165667b19e3779f9ULL;

	for (hash >>= 40;; hash++) {
		uint32_t *bucket = &terms->buckets[hash & (terms->bucket_count - 1)];
		const struct term *other = &terms->terms[*bucket];

		if (!*bucket || (value_bits(other->a) == a && value_bits(other->b) == b &&
				 label_bits(other) == label))
			return bucket;
	}
}

static bool grow(struct terms *terms)
{
	struct term *grown;
	uint32_t *buckets;

	if (terms->count >= MAX_TERMS)
		return false;
	grown = reallocarray(terms->terms, terms->bucket_count, sizeof(*grown));
	if (!grown)
		return false;
	terms->terms = grown;
	buckets = calloc(2 * (size_t)terms->bucket_count, sizeof(*buckets));
	if (!buckets)
		return false;
	free(terms->buckets);
	terms->buckets = buckets;
	terms->bucket_count *= 2;
	for (uint32_t i = TERM_BIAS + 1; i < terms->count; i++)
		*bucket_of(terms, &grown[i]) = i;
	return true;
}

struct value value_lookup(const struct terms *terms, struct term term)
{
	return (struct value){ *bucket_of(terms, &term), 0 };
}

struct value value_make(struct terms *terms, struct term term)
{
	const struct term *a = term_of(terms, term.a), *b = term_of(terms, term.b);
	uint32_t *bucket;

	if ((term.kind > KIND_NAMED && !value_known(term.a)) ||
	    ((term.kind == KIND_SUM || term.kind == KIND_OR) && !value_known(term.b)))
		return VALUE_UNKNOWN;
	term.depth = term.kind == KIND_FORMER ? 0 : MAX(a->depth, b->depth) + 1;
	term.loads = term.kind == KIND_LOAD || (term.kind != KIND_FORMER && (a->loads || b->loads));
	if (term.depth > MAX_DEPTH || (terms->count == terms->bucket_count / 2 && !grow(terms)))
		return VALUE_UNKNOWN;
	bucket = bucket_of(terms, &term);
	if (!*bucket) {
		*bucket = terms->count++;
		terms->terms[*bucket] = term;
	}
	return (struct value){ *bucket, 0 };
}

struct value value_offset(struct value value, int64_t offset)
{
	if (!value_known(value) || __builtin_add_overflow(value.offset, offset, &value.offset))
		return VALUE_UNKNOWN;
	return value;
}

/* Adds a multiple of a term to a list that is sorted by term. */
static size_t collect(const struct terms *terms, uint32_t id, int64_t factor, struct addend *list,
		      size_t count)
{
	while (id != TERM_ZERO) {
		const struct term *term = &terms->terms[id];
		struct addend addend = { id, factor };
		size_t at = 0;

		id = TERM_ZERO;
		if (term->kind == KIND_SUM) {
			addend = (struct addend){ term->a.term, factor * term->number };
			id = term->b.term;
		}
		while (at < count && list[at].term < addend.term)
			at++;
		if (at < count && list[at].term == addend.term) {
			list[at].factor += addend.factor;
			continue;
		}
		memmove(list + at + 1, list + at, (count++ - at) * sizeof(*list));
		list[at] = addend;
	}
	return count;
}

struct value value_add(struct terms *terms, struct value a, struct value b, int64_t b_factor)
{
	struct addend list[2 * MAX_ADDENDS];
	struct value sum = value_number(0);
	size_t count, kept = 0;

	if (!value_known(a) || !value_known(b) || b_factor != (int32_t)b_factor)
		return VALUE_UNKNOWN;
	if (b.term == TERM_ZERO)
		return value_offset(a, b.offset * b_factor);
	count = collect(terms, b.term, b_factor, list, collect(terms, a.term, 1, list, 0));
	while (count--) {
		struct value atom = { list[count].term, 0 };
		int64_t factor = list[count].factor;

		if (!factor)
			continue;
		if (factor != (int32_t)factor || ++kept > MAX_ADDENDS)
			return VALUE_UNKNOWN;
		if (factor == 1 && sum.term == TERM_ZERO)
			sum = atom;
		else
			sum = value_make(terms, (struct term){ atom, sum, (int32_t)factor,
							       .kind = KIND_SUM });
	}
	return value_offset(sum, a.offset + b.offset * b_factor);
}

struct value value_low(struct terms *terms, struct value value, unsigned int width)
{
	struct term term = *term_of(terms, value);

	if (width >= sizeof(uint64_t))
		return value;
	if (value.term == TERM_ZERO)
		return value_number(value.offset & ((1LL << 8 * width) - 1));
	if (!value.offset) {
		if ((term.kind == KIND_LOW || term.kind == KIND_LOAD) && term.width <= width)
			return value;
		if ((term.kind == KIND_LOW || term.kind == KIND_SIGNED ||
		     term.kind == KIND_PARTIAL) &&
		    term.width >= width)
			return value_low(terms, term.a, width);
	}
	return value_make(terms, (struct term){ .a = value, .kind = KIND_LOW, .width = width });
}

struct value value_signed(struct terms *terms, struct value value, unsigned int width)
{
	if (!width || width >= sizeof(uint64_t))
		return value;
	if (value.term == TERM_ZERO) {
		int64_t sign = 1LL << (8 * width - 1);

		return value_number(((value.offset & (2 * sign - 1)) ^ sign) - sign);
	}
	value = value_low(terms, value, width);
	return value_make(terms, (struct term){ .a = value, .kind = KIND_SIGNED, .width = width });
}

struct value value_age(struct terms *terms, struct value value, struct value load, int32_t number)
{
	struct term term = *term_of(terms, value);
	struct value aged;

	if (!term.loads)
		return value;
	if (term.kind == KIND_LOAD && (!value_known(load) || load.term == value.term)) {
		term = (struct term){ .a = { value.term, 0 },
				      .number = number,
				      .kind = KIND_FORMER };
		return value_offset(value_make(terms, term), value.offset);
	}
	term.a = value_age(terms, term.a, load, number);
	term.b = value_age(terms, term.b, load, number);
	if (term.kind == KIND_SUM)
		aged = value_add(terms, term.b, term.a, term.number);
	else
		aged = value_make(terms, term);
	return value_offset(aged, value.offset);
}
