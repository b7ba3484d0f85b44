// SPDX-License-Identifier: MIT
/* Every sample passes through here, so whatever takes a system call or libdw is remembered. */
#include "pgstall/trace/sources/profile/places.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "binary/unwind.h"

/* Each cache keeps the latest entry for a hash. */
#define CACHE_BITS 10
#define CACHE_SIZE (1 << CACHE_BITS)

/* After a process's maps did not have an address, they are not read again for this long. */
#define MAPS_REST_NS NS_PER_S

struct places {
	struct trace_bpf *bpf;
	struct symbols *symbols;
	struct kernel_name {
		uint64_t address;
		char name[KERNEL_NAME_SIZE];
	} kernel_names[CACHE_SIZE];
	struct unwind_rule {
		const struct image *image;
		bool is_simple;
		struct frame_range range;
	} rules[CACHE_SIZE];
	struct failed_search {
		pid_t pid;
		uint64_t at_ns;
	} failures[CACHE_SIZE];
};

static size_t slot_of(uint64_t key)
{
	return key * 0x9e3779b97f4a7c15ULL >> (64 - CACHE_BITS);
}

struct places *places_open(struct trace_bpf *bpf, struct symbols *symbols)
{
	struct places *places = xcalloc(1, sizeof(*places));

	places->bpf = bpf;
	places->symbols = symbols;
	return places;
}

void places_close(struct places *places)
{
	free(places);
}

static const char *kernel_name(struct places *places, uint64_t address)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
	struct kernel_name *known = &places->kernel_names[slot_of(address)];
	const char *found = places->bpf->bss->kernel_name;

	if (known->address == address)
		return known->name;
	/* Where it has no name the kernel prints the address, which no report should give away. */
	if (bpf_prog_test_run_opts(bpf_program__fd(places->bpf->progs.kernel_name_find), &run) ||
	    run.retval || !strncmp(found, "0x", 2))
		found = KERNEL_FILE;
	known->address = address;
	text_clean(known->name, sizeof(known->name), found, KERNEL_NAME_SIZE);
	return known->name;
}

/* Compiled queries and broken chains of frames give addresses that no reading of maps will find. */
static bool place_find(struct places *places, pid_t pid, uint64_t address, struct code_place *place)
{
	struct failed_search *failure = &places->failures[slot_of(pid)];
	uint64_t now;

	if (symbols_locate(places->symbols, pid, address, false, place))
		return true;
	now = clock_ns(CLOCK_MONOTONIC);
	if (failure->pid == pid && now - failure->at_ns < MAPS_REST_NS)
		return false;
	if (symbols_locate(places->symbols, pid, address, true, place))
		return true;
	*failure = (struct failed_search){ pid, now };
	return false;
}

bool places_name(struct places *places, pid_t pid, uint64_t address, struct profile_key *key)
{
	char name[FRAME_NAME_SIZE];
	struct code_place place;

	if (address_is_kernel(address)) {
		*key = (struct profile_key){ .file = KERNEL_FILE };
		strncpy(key->function, kernel_name(places, address), sizeof(key->function) - 1);
		return true;
	}
	if (!place_find(places, pid, address, &place)) {
		*key = (struct profile_key){ .function = UNKNOWN_CODE };
		return false;
	}
	*key = (struct profile_key){ 0 };
	code_place_name(&place, name);
	text_clean(key->function, sizeof(key->function), name, sizeof(name));
	text_clean(key->file, sizeof(key->file), place.file_name, PATH_MAX);
	return true;
}

struct sample_frame frame_innermost(const struct sample_record *record)
{
	struct sample_frame frame = { .record = record };

	memcpy(frame.regs, record->stack.regs, sizeof(frame.regs));
	return frame;
}

bool frame_read(const struct sample_frame *frame, uint64_t address, uint64_t *word)
{
	const struct sample_stack *stack = &frame->record->stack;
	uint64_t offset = address - stack->regs[USER_REG_SP];

	if (offset >= sizeof(stack->words) || offset % sizeof(*word))
		return false;
	*word = stack->words[offset / sizeof(*word)];
	return true;
}

static const struct frame_range *rule_find(struct places *places, pid_t pid, uint64_t address)
{
	struct unwind_rule *known;
	struct code_place place;

	if (!place_find(places, pid, address, &place) || !place.image)
		return NULL;
	known = &places->rules[slot_of(place.address)];
	if (known->image != place.image || known->range.start != place.address) {
		known->image = place.image;
		known->is_simple = frame_at(place.image, place.address, &known->range);
		known->range.start = place.address;
	}
	return known->is_simple ? &known->range : NULL;
}

static bool frame_word_read(void *frame, uint64_t address, uint64_t *word)
{
	return frame_read(frame, address, word);
}

bool frame_step(struct places *places, struct sample_frame *frame)
{
	const struct frame_range *rule = rule_find(places, (pid_t)frame->record->pid,
						   frame->regs[USER_REG_IP] - (frame->depth > 0));

	if (!rule || !frame_apply(rule, frame->regs, frame_word_read, frame))
		return false;
	frame->depth++;
	return true;
}
