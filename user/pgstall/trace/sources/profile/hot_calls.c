// SPDX-License-Identifier: MIT
/*
 * A hot function's first argument is the lock or the table. Analysis says where the function keeps
 * it at each instruction, so that a sample can read it with no probe at the entry.
 */
#include "pgstall/trace/sources/profile/hot_calls.h"

#include "base/alloc.h"
#include "base/array.h"
#include "base/text.h"
#include "binary/flow.h"
#include "binary/locate.h"
#include "pgstall/server/procs.h"
#include "pgstall/server/symbols/lock_names.h"

/* dynahash keeps a table's name straight after its HTAB. */
#define FURTHEST_TABLE_NAME 256

static void code_plan(struct hot_code *code, struct program *program,
		      const struct hot_function *plan, uint64_t bias)
{
	struct function *function = plan->address ? function_at(program, plan->address) : NULL;
	struct machine *machine;
	struct value argument;
	struct state state;

	if (!function)
		return;
	machine = &function->machine;
	argument = value_entry(&machine->terms, REG_ARG0);
	code->range = (struct code_range){ function->code.parts[0].address + bias,
					   function->code.parts[0].size };
	code->probe_address = plan->entry.address + bias;
	for (int node = 0; node < function->code.count; node++)
		if (flow_state(&function->flow, node, &state))
			*ARRAY_APPEND(code->places, code->place_count) = (struct argument_place){
				.address = function->code.insns[node].address,
				.interrupted = locate(machine, &state, argument, REGS_ALL),
				.returned_to = locate(machine, &state, argument, REGS_PRESERVED),
			};
	array_sort(code->places, code->place_count, sizeof(*code->places));
	function_free(function);
}

/* In the terms of table_places. Any other rule is left to user space. */
static __u8 table_place(const struct location *location)
{
	const struct address_rule *rule = &location->rule;
	uint64_t word = (uint64_t)rule->displacement / sizeof(word);

	if (!location->known || rule->base >= REG_COUNT || rule->index != REG_NONE || rule->offset)
		return 0;
	if (!rule->flags)
		return rule->displacement ? 0 : 1 + rule->base;
	return rule->base == REG_STACK && word < SAMPLE_STACK_WORDS ? 1 + USER_REG_COUNT + word : 0;
}

static void settings_fill(const struct hot_calls *hot, struct profile_settings *settings)
{
	const struct hot_code *lookup = &hot->functions[HOT_HASH_SEARCH];

	for (int id = 0; id < HOT_FUNCTIONS; id++)
		settings->hot_functions[id] = hot->functions[id].range;
	for (size_t i = 0; i < lookup->place_count; i++) {
		const struct argument_place *place = &lookup->places[i];
		uint64_t offset = place->address + hot->trace->cluster->bias - lookup->range.start;

		if (offset < LOOKUP_CODE_BYTES)
			settings->table_places[offset] = table_place(&place->interrupted);
	}
}

void hot_calls_plan(struct hot_calls *hot, struct trace *trace)
{
	const struct probes *probes = &trace->probes;
	struct program *program;

	hot->trace = trace;
	if (trace->conditions.hot == HOT_OFF)
		return;
	program = program_open(trace->cluster->image);
	if (!program)
		out_of_memory();
	code_plan(&hot->functions[HOT_ACQUIRE], program, &probes->plan.acquire,
		  trace->cluster->bias);
	if (probes->facts->table_name_offset)
		code_plan(&hot->functions[HOT_HASH_SEARCH], program, &probes->plan.hash_search,
			  trace->cluster->bias);
	program_close(program);
	settings_fill(hot, &probes->bpf->rodata->profile_settings);
}

void hot_calls_close(struct hot_calls *hot)
{
	for (int id = 0; id < HOT_FUNCTIONS; id++)
		free(hot->functions[id].places);
}

static struct hot_code *code_around(struct hot_calls *hot, uint64_t address)
{
	for (struct hot_code *code = hot->functions; code < hot->functions + HOT_FUNCTIONS; code++)
		if (address - code->range.start < code->range.size)
			return code;
	return NULL;
}

/* Unwinds to the innermost frame of a hot function, as far as the stack has an address in one. */
static struct hot_code *frame_find(struct hot_calls *hot, struct places *places,
				   struct sample_frame *frame)
{
	const struct sample_stack *stack = &frame->record->stack;
	uint64_t end = stack->regs[USER_REG_SP];
	struct hot_code *code;

	/* A leaf function may have no frame, and its return address in a register. */
	end += code_around(hot, stack->regs[USER_REG_LINK] & CODE_ADDRESS_MASK) != NULL;
	for (size_t i = 0; i < SAMPLE_STACK_WORDS; i++)
		if (code_around(hot, stack->words[i] & CODE_ADDRESS_MASK))
			end = stack->regs[USER_REG_SP] + (i + 1) * sizeof(*stack->words);
	while (!(code = code_around(hot, frame->regs[USER_REG_IP])))
		if (frame->regs[USER_REG_SP] >= end || !frame_step(places, frame))
			return NULL;
	return code;
}

static bool argument_read(const struct hot_code *code, const struct sample_frame *frame,
			  uint64_t bias, uint64_t *argument)
{
	uint64_t address = frame->regs[USER_REG_IP] - bias;
	const struct argument_place *place = bsearch(&address, code->places, code->place_count,
						     sizeof(*code->places), address_compare);
	const struct location *location;
	const struct address_rule *rule;

	if (!place)
		return false;
	location = frame->depth ? &place->returned_to : &place->interrupted;
	rule = &location->rule;
	if (!location->known || rule->base >= REG_COUNT || rule->index != REG_NONE)
		return false;
	*argument = frame->regs[rule->base] + rule->displacement;
	if (rule->flags & RULE_LOAD && !frame_read(frame, *argument, argument))
		return false;
	*argument += rule->offset;
	return true;
}

/*
 * With --hot exact there is no sample outside the probes' reach. Their traps show as time in the
 * kernel, and an interrupt that a trap held back arrives at the instruction after the probe.
 */
static bool is_in_trap(const struct hot_code *code, const struct sample_frame *frame)
{
	uint64_t past_start = frame->regs[USER_REG_IP] - code->range.start;

	return !frame->depth &&
	       (address_is_kernel(frame->record->ip) ||
		past_start <= code->probe_address - code->range.start + MAX_INSN_BYTES);
}

/* The process may have exited. The postmaster has every shared lock, and every shared table. */
static struct calls *lock_calls(struct trace *trace, pid_t pid, uint64_t address,
				const struct identity *identity, struct snapshot *snapshot)
{
	struct lwlock_state lock;
	struct lock_key key;

	if (server_read_lwlock(trace->server, pid, address, &lock) ||
	    server_read_lwlock(trace->server, trace->cluster->pid, address, &lock)) {
		name_lwlock(trace->server, LOCK_LWLOCK, address, lock.tranche, pid, &key);
		if (lock.tranche == trace->probes.facts->buffer_content_tranche)
			server_read_page(trace->server, address, &key.page);
	} else {
		lock_key_init_others(&key, LOCK_LWLOCK);
	}
	key.waiter = identities_name(&trace->identities, identity, snapshot);
	return &snapshot_lock(snapshot, &key)->acquires;
}

/* The table may have been destroyed since the sample, and its memory put to another use. */
static bool table_read(const struct trace *trace, pid_t pid, uint64_t table, struct table_key *key)
{
	const struct server_facts *facts = trace->probes.facts;
	struct remote process = server_process(trace->server, pid);
	uint64_t name = remote_pointer(&process, table + facts->table_name_offset);
	uint8_t shared;

	if (name <= table + facts->table_name_offset || name > table + FURTHEST_TABLE_NAME ||
	    !remote_read(&process, table + facts->table_shared_offset, &shared, sizeof(shared)) ||
	    shared > 1)
		return false;
	key->shared = shared;
	return remote_string(&process, name, key->name, TABLE_NAME_SIZE);
}

/* The program names the table only if it interrupted the lookup itself, and not a comparison. */
static struct calls *table_calls(struct hot_calls *hot, pid_t pid, uint64_t table,
				 const struct hot_key *named, struct snapshot *snapshot)
{
	struct known_table *known = &hot->tables[(table + pid) % KNOWN_TABLES];
	struct table_key key;

	if (table && named->address == table) {
		text_clean(key.name, sizeof(key.name), named->name, sizeof(named->name));
		key.shared = named->shared;
	} else if (!table_read(hot->trace, pid, table, &key)) {
		if (table && known->pid == pid && known->address == table)
			key = known->key;
		else if (!table_read(hot->trace, hot->trace->cluster->pid, table, &key))
			key = (struct table_key){ .name = OTHERS };
	}
	*known = (struct known_table){ pid, table, key };
	return &snapshot_table(snapshot, key.name, key.shared)->lookups;
}

struct calls *hot_calls_find(struct hot_calls *hot, struct places *places,
			     const struct sample_record *record, struct snapshot *snapshot)
{
	struct sample_frame frame = frame_innermost(record);
	struct hot_code *code = frame_find(hot, places, &frame);
	struct trace *trace = hot->trace;
	uint64_t argument;

	if (!code || (trace->conditions.hot == HOT_EXACT && is_in_trap(code, &frame)))
		return NULL;
	/*
	 * A function's last instructions no longer have the argument. Giving those samples to the
	 * call that was sampled before shares them out in proportion to the others.
	 */
	if (argument_read(code, &frame, trace->cluster->bias, &argument)) {
		code->last_pid = (pid_t)record->pid;
		code->last_argument = argument;
	}
	if (code == &hot->functions[HOT_HASH_SEARCH])
		return table_calls(hot, code->last_pid, code->last_argument, &record->stack.table,
				   snapshot);
	return lock_calls(trace, code->last_pid, code->last_argument, &record->identity, snapshot);
}
