// SPDX-License-Identifier: MIT
/* Builds the critical-section map from the functions that call s_lock. */
#include "binary/sections.h"

#include <string.h>

#include "base/array.h"
#include "binary/held.h"
#include "base/util.h"

/* A server has about 250. */
#define MAX_SITES 4096

struct builder {
	struct program *program;
	struct section_map *map;
	uint64_t *hits;
	bool *done; /* by hit */
	size_t hit_count;
	uint64_t last_tas[2]; /* and the last helper that one called */
	bool lacks_tail;      /* that of s_lock, which is part of every section */
};

static bool rules_equal(const struct address_rule *a, const struct address_rule *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static bool add_range(struct section_map *map, const struct insn *insn,
		      const struct holding *holding)
{
	struct section_range range = { insn->address, insn_end(insn), holding->lock.rule,
				       holding->won_if_zero, holding->conditional };
	struct section_range *last = map->range_count ? &map->ranges[map->range_count - 1] : NULL;

	if (last && last->end == range.start && rules_equal(&last->lock, &range.lock) &&
	    last->won_if_zero == range.won_if_zero && last->conditional == range.conditional) {
		last->end = range.end;
		return true;
	}
	return array_append(map->ranges, map->range_count, range);
}

static bool add_call(struct builder *builder, const struct insn *insn,
		     const struct holding *holding)
{
	struct section_map *map = builder->map;
	struct section_call call = {
		.return_address = insn_end(insn),
		.lock = holding->returned.rule,
		.callee = insn->target,
		.conditional = holding->conditional,
	};

	program_import(builder->program, program_slot(builder->program, insn), &call.import);
	return array_append(map->calls, map->call_count, call);
}

static bool add_sections(struct builder *builder, const struct code *code,
			 const struct holding *holdings)
{
	for (int node = 0; node < code->count; node++) {
		const struct insn *insn = &code->insns[node];
		const struct holding *holding = &holdings[node];

		if ((holding->lock.known && !add_range(builder->map, insn, holding)) ||
		    (holding->returned.known && !add_call(builder, insn, holding)))
			return false;
	}
	return true;
}

/* Of a string that is too long it keeps the end, which in a path is the name of the file. */
static void read_string(const struct machine *machine, struct value address, char *text,
			size_t size)
{
	size_t available = 0;
	const uint8_t *bytes = address.term == machine->bias
				       ? image_bytes(machine->image, address.offset, &available)
				       : NULL;
	size_t length = bytes ? strnlen((const char *)bytes, available) : 0;

	if (length)
		memcpy(text, bytes + length - MIN(length, size - 1), MIN(length, size - 1));
}

static void name_site(struct function *function, int node, struct section_site *site)
{
	struct machine *machine = &function->machine;
	struct location lock;
	struct state state;

	if (!flow_state(&function->flow, node, &state))
		return;
	read_string(machine, state.places[REG_ARG1], site->file, sizeof(site->file));
	read_string(machine, state.places[REG_ARG3], site->function, sizeof(site->function));
	if (state.places[REG_ARG2].term == TERM_ZERO)
		site->line = state.places[REG_ARG2].offset;
	lock = locate(machine, &state, state.places[REG_ARG0], 0);
	site->lock_is_global = lock.known;
	site->lock = lock.rule;
}

static bool add_sites(struct builder *builder, struct function *function,
		      const struct holding *holdings)
{
	const struct code *code = &function->code;
	struct section_map *map = builder->map;

	for (size_t i = 0; i < builder->hit_count; i++) {
		int node = builder->done[i] ? NO_NODE : code_find(code, builder->hits[i]);
		struct section_site site = { 0 };

		if (node == NO_NODE)
			continue;
		builder->done[i] = true;
		if (code->insns[node].routine != ROUTINE_S_LOCK ||
		    insn_end(&code->insns[node]) != builder->hits[i] + 1)
			continue;
		site.address = code->insns[node].address;
		site.mapped = holdings[node].mapped && !builder->lacks_tail;
		name_site(function, node, &site);
		if (!array_append(map->sites, map->site_count, site))
			return false;
	}
	return true;
}

/* For s_lock and tas, which return with the lock held. It frees the function, which may be NULL. */
static bool add_tail(struct builder *builder, struct function *function)
{
	struct holding *holdings = function ? held_analyse(function, true) : NULL;
	bool added = !function || (holdings && add_sections(builder, &function->code, holdings));

	free(holdings);
	function_free(function);
	return added;
}

/*
 * Without optimisation, each source file has its own copy of tas(). On arm64 the exchange is in a
 * helper, which may be called from there. That has the lock in its argument, whoever called it.
 */
static bool add_exchange_functions(struct builder *builder, const struct code *code, bool in_tas)
{
	for (int node = 0; node < code->count; node++) {
		const struct insn *insn = &code->insns[node];
		struct function *function;
		bool added;

		if (insn->op != OP_EXCHANGE || !insn->target ||
		    insn->target == builder->last_tas[in_tas])
			continue;
		builder->last_tas[in_tas] = insn->target;
		function = function_at(builder->program, insn->target);
		added = in_tas || !function ||
			add_exchange_functions(builder, &function->code, true);
		if (!add_tail(builder, function) || !added)
			return false;
	}
	return true;
}

static bool add_s_lock(struct builder *builder)
{
	struct function *function = function_named(builder->program, "s_lock");
	bool added = !function || add_exchange_functions(builder, &function->code, false);
	size_t count = builder->map->range_count;
	struct symbol symbol;

	added &= add_tail(builder, function);
	builder->lacks_tail = builder->map->range_count == count &&
			      image_export(builder->program->image, "s_lock", &symbol);
	return added;
}

static bool add_function(struct builder *builder, size_t hit)
{
	struct function *function = function_at(builder->program, builder->hits[hit]);
	struct section_map *map = builder->map;
	struct holding *holdings;
	bool added;

	/* With no instructions to go by, the site is named by its call's last byte. */
	if (!function)
		return array_append(map->sites, map->site_count,
				    (struct section_site){ .address = builder->hits[hit] });
	holdings = held_analyse(function, false);
	added = holdings && add_sections(builder, &function->code, holdings) &&
		add_sites(builder, function, holdings) &&
		add_exchange_functions(builder, &function->code, false);
	free(holdings);
	function_free(function);
	return added;
}

/* Ranges overlap only where a tas() was added twice, or in a crafted file. */
static void finish(struct section_map *map)
{
	size_t kept = 0;

	array_sort(map->ranges, map->range_count, sizeof(*map->ranges));
	array_sort(map->calls, map->call_count, sizeof(*map->calls));
	array_sort(map->sites, map->site_count, sizeof(*map->sites));
	for (size_t i = 0; i < map->range_count; i++) {
		if (!kept || map->ranges[kept - 1].end <= map->ranges[i].start)
			map->ranges[kept++] = map->ranges[i];
	}
	map->range_count = kept;
	for (size_t i = 0; i < map->site_count; i++)
		map->mapped_count += map->sites[i].mapped;
}

static bool build(struct builder *builder, const struct image *image)
{
	builder->program = program_open(image);
	builder->done = calloc(builder->hit_count, sizeof(*builder->done));
	if (!builder->program || !builder->done || !add_s_lock(builder))
		return false;
	for (size_t i = 0; i < builder->hit_count; i++) {
		if (!builder->done[i] && !add_function(builder, i))
			return false;
	}
	finish(builder->map);
	return true;
}

int section_map_build(const struct image *image, struct section_map *map, struct error *error)
{
	struct builder builder = { .map = map, .hits = calloc(MAX_SITES, sizeof(uint64_t)) };
	int result = 0;

	*map = (struct section_map){ 0 };
	if (builder.hits)
		builder.hit_count = calls_scan(image, "s_lock", builder.hits, MAX_SITES);
	if (builder.hit_count > MAX_SITES)
		result = error_set(error, "s_lock is called from %zu places; at most %d are mapped",
				   builder.hit_count, MAX_SITES);
	else if (!builder.hits || (builder.hit_count && !build(&builder, image)))
		result = error_set(error, "out of memory while mapping critical sections");
	if (result)
		section_map_free(map);
	program_close(builder.program);
	free(builder.hits);
	free(builder.done);
	return result;
}

void section_map_free(struct section_map *map)
{
	free(map->ranges);
	free(map->calls);
	free(map->sites);
	*map = (struct section_map){ 0 };
}
