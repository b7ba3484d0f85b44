// SPDX-License-Identifier: MIT
/* Prints what the analyses find in a file, as JSON: binary-dump plan|statics|sections|frames FILE
 */
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "binary/arch/isa.h"
#include "binary/plan.h"
#include "binary/sections.h"
#include "binary/statics.h"
#include "base/text.h"

#define MAX_ROOTS 256
#define FRAME_DEPTH 3

#define NUMBER(value) ((json_int_t)(value))

static const char *const register_names[REG_COUNT] = { REG_NAMES };

static json_t *register_json(uint8_t number)
{
	return number == REG_NONE ? json_null() : json_string(register_names[number]);
}

static json_t *rule_json(const struct address_rule *rule)
{
	return json_pack("{so sI sb so si si}", "base", register_json(rule->base), "displacement",
			 NUMBER(rule->displacement), "load", rule->flags & RULE_LOAD, "index",
			 register_json(rule->index), "scale", rule->scale, "offset", rule->offset);
}

static json_t *location_json(const struct location *location)
{
	return location->known ? rule_json(&location->rule) : json_null();
}

static json_t *point_json(const struct probe_point *point)
{
	return json_pack("{sI sb}", "address", NUMBER(point->address), "emulated", point->emulated);
}

static json_t *spin_json(const struct spin_plan *spin)
{
	json_t *attempts = json_array(), *callers = json_array(), *sleeps = json_array();

	for (size_t i = 0; i < spin->attempt_count; i++)
		json_array_append_new(attempts,
				      json_pack("{so so so so so}", "spins",
						location_json(&spin->attempts[i].spins), "delays",
						location_json(&spin->attempts[i].delays), "point",
						point_json(&spin->attempts[i].point), "lock",
						location_json(&spin->attempts[i].lock), "status",
						location_json(&spin->attempts[i].status)));
	for (size_t i = 0; i < spin->caller_count; i++) {
		const struct spin_caller *caller = &spin->callers[i];

		json_array_append_new(
			callers,
			json_pack("{sI sI sb sb so so so}", "return_address",
				  NUMBER(caller->return_address), "callee", NUMBER(caller->callee),
				  "in_s_lock", caller->in_s_lock, "counts_inline",
				  caller->counts_inline, "lock", location_json(&caller->lock),
				  "lock_at_call", location_json(&caller->lock_at_call),
				  "status_at_call", location_json(&caller->status_at_call)));
	}
	for (size_t i = 0; i < spin->sleep_count; i++)
		json_array_append_new(
			sleeps, json_pack("{so so so}", "point", point_json(&spin->sleeps[i].point),
					  "status", location_json(&spin->sleeps[i].status),
					  "return_address",
					  location_json(&spin->sleeps[i].return_address)));
	return json_pack("{so so so so sb}", "entry", point_json(&spin->entry), "attempts",
			 attempts, "sleeps", sleeps, "callers", callers, "probed_every_turn",
			 spin->probed_every_turn);
}

static json_t *hot_json(const struct hot_function *hot)
{
	json_t *returns = json_array();

	for (size_t i = 0; i < hot->return_count; i++)
		json_array_append_new(returns, json_integer(NUMBER(hot->returns[i].address)));
	return json_pack("{sI so so so}", "address", NUMBER(hot->address), "entry",
			 point_json(&hot->entry), "stack", location_json(&hot->entry_stack),
			 "returns", returns);
}

static json_t *plan_json(const struct image *image)
{
	static struct probe_plan plan;
	json_t *sleeps = json_array(), *problems;

	plan_build(image, &plan);
	problems = json_pack("{ss* ss* ss* ss*}", "spin", plan.spin_problem, "sleeps",
			     plan.sleep_problem, "hot_acquire", plan.acquire_problem, "hash_search",
			     plan.hash_search_problem);
	for (size_t i = 0; i < plan.sleeps.point_count; i++)
		json_array_append_new(sleeps, point_json(&plan.sleeps.points[i]));
	return json_pack("{so so so so so}", "problems", problems, "spin", spin_json(&plan.spin),
			 "sleeps", sleeps, "acquire", hot_json(&plan.acquire), "hash_search",
			 hot_json(&plan.hash_search));
}

/* Under the names that PostgreSQL gives them. */
static json_t *statics_json(const struct image *image)
{
	struct statics found;

	statics_find(image, &found);
	return json_pack(
		"{s{sI sI sI sI sI sI sI sI sI sI} si si}", "addresses", "PrivateRefCountArray",
		NUMBER(found.pinned_buffers), "IndividualLWLockNames",
		NUMBER(found.individual_lwlock_names), "BuiltinTrancheNames",
		NUMBER(found.builtin_tranche_names), "LWLockTrancheNames",
		NUMBER(found.tranche_names), "LWLockTrancheNamesAllocated",
		NUMBER(found.tranche_names_allocated), "held_lwlocks", NUMBER(found.held_lwlocks),
		"num_held_lwlocks", NUMBER(found.num_held_lwlocks), "spins_per_delay",
		NUMBER(found.spins_per_delay), "nextLocalTransactionId",
		NUMBER(found.next_local_transaction_id), "SharedBufHash",
		NUMBER(found.shared_buffer_table), "first_builtin_tranche",
		found.first_builtin_tranche, "first_user_tranche", found.first_user_tranche);
}

static json_t *text_json(const char *raw, size_t size)
{
	char clean[64];

	text_clean(clean, sizeof(clean), raw, size);
	return json_string(clean);
}

static json_t *site_json(const struct section_site *site)
{
	return json_pack("{sI so so sI sb so}", "address", NUMBER(site->address), "function",
			 text_json(site->function, sizeof(site->function)), "file",
			 text_json(site->file, sizeof(site->file)), "line", NUMBER(site->line),
			 "mapped", site->mapped, "lock",
			 site->lock_is_global ? rule_json(&site->lock) : json_null());
}

static json_t *sections_json(const struct image *image, struct error *error)
{
	json_t *ranges, *calls, *sites, *result;
	struct section_map map;

	if (section_map_build(image, &map, error))
		return NULL;
	result = json_pack("{so so so sI}", "ranges", ranges = json_array(), "calls",
			   calls = json_array(), "sites", sites = json_array(), "mapped",
			   NUMBER(map.mapped_count));
	for (size_t i = 0; i < map.range_count; i++) {
		const struct section_range *range = &map.ranges[i];

		json_array_append_new(
			ranges, json_pack("{sI sI so so sb}", "start", NUMBER(range->start), "end",
					  NUMBER(range->end), "lock", rule_json(&range->lock),
					  "won_if_zero", register_json(range->won_if_zero),
					  "conditional", range->conditional));
	}
	for (size_t i = 0; i < map.call_count; i++) {
		const struct section_call *call = &map.calls[i];

		json_array_append_new(
			calls,
			json_pack("{sI so sI so sb}", "return_address",
				  NUMBER(call->return_address), "lock", rule_json(&call->lock),
				  "callee", NUMBER(call->callee), "import",
				  text_json(call->import.name, sizeof(call->import.name)),
				  "conditional", call->conditional));
	}
	for (size_t i = 0; i < map.site_count; i++)
		json_array_append_new(sites, site_json(&map.sites[i]));
	section_map_free(&map);
	return result;
}

static json_t *saved_json(const int16_t *saved)
{
	json_t *places = json_object();

	for (int reg = 0; reg < REG_COUNT; reg++)
		if (REGS_IN_FRAMES >> reg & 1)
			json_object_set_new(places, register_names[reg], json_integer(*saved++));
	return places;
}

/* `roots` are addresses in text, ended by NULL; none means every function. */
static json_t *frames_json(const struct image *image, char **roots, struct error *error)
{
	json_t *ranges, *imports, *result;
	uint64_t addresses[MAX_ROOTS];
	struct frame_table table;
	size_t count = 0;

	for (; roots[count] && count < MAX_ROOTS; count++)
		addresses[count] = strtoull(roots[count], NULL, 0);
	if (frame_table_build(image, count ? addresses : NULL, count, FRAME_DEPTH, &table, error))
		return NULL;
	result = json_pack("{so so sb}", "ranges", ranges = json_array(), "imports",
			   imports = json_array(), "truncated", table.truncated);
	for (size_t i = 0; i < table.range_count; i++) {
		const struct frame_range *range = &table.ranges[i];

		json_array_append_new(
			ranges, json_pack("{sI sI so si so}", "start", NUMBER(range->start), "end",
					  NUMBER(range->end), "register",
					  register_json(range->cfa_register), "offset",
					  range->cfa_offset, "saved", saved_json(range->saved)));
	}
	for (size_t i = 0; i < table.import_count; i++)
		json_array_append_new(
			imports, text_json(table.imports[i].name, sizeof(table.imports[i].name)));
	frame_table_free(&table);
	return result;
}

int main(int argc, char **argv)
{
	struct error error = { "usage: binary-dump plan|statics|sections|frames FILE", true };
	struct image *image = NULL;
	json_t *result = NULL;

	if (argc >= 3) {
		int fd = open(argv[2], O_RDONLY);

		image = image_open(fd, argv[2], &error);
		if (fd >= 0)
			close(fd);
	}
	if (image && !strcmp(argv[1], "plan"))
		result = plan_json(image);
	if (image && !strcmp(argv[1], "statics"))
		result = statics_json(image);
	if (image && !strcmp(argv[1], "sections"))
		result = sections_json(image, &error);
	if (image && !strcmp(argv[1], "frames"))
		result = frames_json(image, argv + 3, &error);
	image_close(image);
	if (!result) {
		fprintf(stderr, "%s\n", error.text);
		return 1;
	}
	json_dumpf(result, stdout, JSON_COMPACT);
	json_decref(result);
	return 0;
}
