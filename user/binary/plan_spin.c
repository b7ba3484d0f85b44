// SPDX-License-Identifier: MIT
/* Plans the probes in s_lock and perform_spin_delay, and finds every loop that spins. */
#include "binary/probe.h"
#include "base/util.h"

/* From a call of perform_spin_delay to the next look at the lock. */
#define MAX_LOOP_INSNS 24

/* perform_spin_delay, or its part, as it is about to sleep. */
struct sleeper {
	struct function *function;
	struct state state;
	struct spin_sleep *sleep;
};

/* What a probe before an exchange must find. */
struct attempt {
	struct value lock, status;
	struct location lock_at, status_at;
};

static int first_call(const struct code *code, enum routine routine, int after)
{
	for (int node = after + 1; node < code->count; node++) {
		if (insn_calls(&code->insns[node], routine))
			return node;
	}
	return NO_NODE;
}

static struct location return_address_in(struct machine *machine, const struct state *state)
{
	struct location location;

	for (int reg = 0; reg < REG_COUNT; reg++)
		if (REGS_LINK & REG_BIT(reg))
			return locate(machine, state, value_entry(&machine->terms, reg), REGS_ALL);
	location = locate(machine, state, machine->stack, REGS_PRESERVED);
	location.rule.flags |= RULE_LOAD;
	return location;
}

static bool test_attempt(struct function *function, struct state *state, void *context)
{
	struct attempt *attempt = context;

	attempt->lock_at = locate(&function->machine, state, attempt->lock, REGS_ALL);
	attempt->status_at = locate(&function->machine, state, attempt->status, REGS_ALL);
	return attempt->lock_at.known && attempt->status_at.known;
}

/* Fills `path` with a way from `node` to `goal` of at most `room` instructions. Returns its length.
 */
static int path_find(const struct code *code, int node, int goal, int *path, int room)
{
	if (!room || !program_spend(code->program, 1))
		return 0;
	path[0] = node;
	if (node == goal)
		return 1;
	for (const struct edge *edge = edges_begin(code, node); edge < edges_end(code, node);
	     edge++) {
		int length = path_find(code, edge->to, goal, path + 1, room - 1);

		if (length)
			return length + 1;
	}
	return 0;
}

/* The same for the shortest way, if it has at most MAX_LOOP_INSNS. */
static int path_shortest(const struct code *code, int node, int goal, int path[MAX_LOOP_INSNS])
{
	int length = 0;

	for (int room = 1; room <= MAX_LOOP_INSNS && !length; room++)
		length = path_find(code, node, goal, path, room);
	return length;
}

/* A loop that looks at the lock first has a way round that is shorter, and has no exchange. */
static bool exchanges_every_turn(const struct code *code, int delay)
{
	int path[MAX_LOOP_INSNS], after = code_next(code, delay);
	int length = after == NO_NODE ? 0 : path_shortest(code, after, delay, path);

	for (int i = 0; i < length; i++)
		if (code->insns[path[i]].op == OP_EXCHANGE)
			return true;
	return false;
}

/* The register that, in `state`, is `less` below a 32-bit value. */
static struct location register_below(struct machine *machine, const struct state *state,
				      struct value value, int less)
{
	struct terms *terms = &machine->terms;

	for (int reg = 0; reg < REG_COUNT; reg++) {
		struct value low = value_low(terms, state->places[reg], sizeof(int32_t));

		if (value_equal(value_low(terms, value_offset(low, less), sizeof(int32_t)), value))
			return (struct location){ true, { .base = reg, .index = REG_NONE } };
	}
	return (struct location){ 0 };
}

/*
 * Where the count of earlier turns is, given the count that the loop stores after this turn. A loop
 * may have added this turn before its exchange.
 */
static struct location earlier_spins(struct machine *machine, const struct state *state,
				     struct value stored)
{
	struct location spins = register_below(machine, state, stored, 1);

	if (spins.known)
		return spins;
	spins = register_below(machine, state, stored, 0);
	spins.rule.offset = -1;
	return spins;
}

/*
 * A loop that has perform_spin_delay's count inlined may store its counts only when it comes to
 * sleep. Following one lost exchange to that call shows which registers they are taken from.
 */
static void find_counts(struct function *function, int probe, int delay, struct value status,
			struct location *spins, struct location *delays)
{
	struct machine *machine = &function->machine;
	int path[MAX_LOOP_INSNS], length = path_shortest(&function->code, probe, delay, path);
	struct state at_probe, state;

	if (!flow_state(&function->flow, probe, &at_probe))
		return;
	state = at_probe;
	for (int i = 0; i < length; i++) {
		const struct insn *insn = &function->code.insns[path[i]];
		const struct insn moves[] = { *insn, insn_second_move(insn) };

		for (int n = 0; n <= (insn->pair.kind != OPERAND_NONE); n++) {
			struct value address = machine_address(machine, &state, &moves[n].to);
			struct value stored = machine_read(machine, &state, &moves[n].from);

			if (insn->op != OP_MOVE || insn->to.size != sizeof(int32_t))
				break;
			if (value_equal(address, status))
				*spins = earlier_spins(machine, &at_probe, stored);
			if (value_equal(address, value_offset(status, sizeof(int32_t))))
				*delays = register_below(machine, &at_probe, stored, 0);
		}
		flow_step(&function->flow, path[i], &state);
	}
}

/*
 * Finds the probe for one exchange. With an inline swp on arm64, the branch on the look at the lock
 * can come right before it, and is then the only place.
 */
static int probe_attempt(struct function *function, int exchange, struct attempt *attempt,
			 struct probe_point *point, bool *every_turn)
{
	const struct code *code = &function->code;
	struct probe_wish wish = {
		.target = exchange,
		.again = code_next(code, exchange),
		/* A call of tas() comes before the exchange itself. */
		.before_target = !code->insns[exchange].target,
		.test = test_attempt,
		.context = attempt,
	};
	int probe = probe_before(function, &wish, point);

	if (probe != NO_NODE || code->nodes[exchange].entries != 1)
		return probe;
	for (const struct edge *edge = code->edges; edge < code->edges + code->edge_count; edge++)
		if (edge->to == exchange)
			wish.target = edge->from;
	wish.before_target = false;
	*every_turn = true;
	return wish.target == exchange ? NO_NODE : probe_before(function, &wish, point);
}

static const char *plan_s_lock(struct function *function, struct spin_plan *spin)
{
	const struct code *code = &function->code;
	int delay = first_call(code, ROUTINE_SPIN_DELAY, NO_NODE);
	int entry = probe_entry(function,
				REG_BIT(REG_ARG0) | REG_BIT(REG_ARG1) | REG_BIT(REG_ARG2) |
					REG_BIT(REG_ARG3),
				&spin->entry);
	struct attempt attempt;
	struct state state;

	if (entry == NO_NODE || !flow_state(&function->flow, entry, &state))
		return "none of s_lock's first instructions can take a probe";
	spin->entry_return_address = return_address_in(&function->machine, &state);
	if (delay == NO_NODE || !flow_state(&function->flow, delay, &state))
		return "s_lock does not call perform_spin_delay";
	attempt.lock = value_entry(&function->machine.terms, REG_ARG0);
	attempt.status = state.places[REG_ARG0];

	for (int node = 0; node < code->count; node++) {
		size_t n = spin->attempt_count;
		int probe;

		if (code->insns[node].op != OP_EXCHANGE)
			continue;
		probe = n < PLAN_MAX_POINTS
				? probe_attempt(function, node, &attempt, &spin->attempts[n].point,
						&spin->probed_every_turn)
				: NO_NODE;
		if (probe == NO_NODE)
			return "there is no place for a probe just before s_lock's exchange";
		if (code->insns[delay].target == code->program->delay_part)
			find_counts(function, probe, delay, attempt.status,
				    &spin->attempts[n].spins, &spin->attempts[n].delays);
		spin->attempts[n].lock = attempt.lock_at;
		spin->attempts[n].status = attempt.status_at;
		spin->attempt_count++;
	}
	spin->probed_every_turn |= exchanges_every_turn(code, delay);
	return spin->attempt_count ? NULL : "s_lock has no exchange of a spinlock";
}

static bool test_sleep(struct function *function, struct state *state, void *context)
{
	struct machine *machine = &function->machine;
	struct sleeper *sleeper = context;
	struct spin_sleep *sleep = sleeper->sleep;

	sleeper->state = *state;
	sleep->status = locate(machine, state, value_entry(&machine->terms, REG_ARG0), REGS_ALL);
	sleep->return_address = return_address_in(machine, state);
	return sleep->status.known && state->places[REG_STACK].term == machine->stack.term;
}

/* Adds a function's sleep to the plan, if it has one. */
static const char *plan_delay(struct sleeper *sleeper, struct spin_plan *spin)
{
	const struct code *code = &sleeper->function->code;
	int call = first_call(code, ROUTINE_SLEEP, NO_NODE);
	struct probe_wish wish = { call, NO_NODE, .test = test_sleep, .context = sleeper };

	if (call == NO_NODE)
		return NULL;
	if (first_call(code, ROUTINE_SLEEP, call) != NO_NODE)
		return "perform_spin_delay sleeps in several places";
	sleeper->sleep = &spin->sleeps[spin->sleep_count++];
	if (probe_before(sleeper->function, &wish, &sleeper->sleep->point) != call)
		return "perform_spin_delay's state is out of reach as it sleeps";
	return NULL;
}

/* The first word, outside the frame and the globals, that a loop reads after its delay. */
static struct value word_spun_on(struct function *function, int call, struct state state)
{
	const struct code *code = &function->code;
	struct machine *machine = &function->machine;
	int node = call;

	for (int i = 0; i < MAX_LOOP_INSNS && node != NO_NODE; i++, node = code_next(code, node)) {
		const struct insn *insn = &code->insns[node];
		const struct operand *operand = insn_memory_read(insn);

		if (insn->op == OP_CALL && insn->left.kind == OPERAND_MEMORY)
			return machine_address(machine, &state, &insn->left);
		/* Without optimisation the atomic operations are functions. */
		if (insn->op == OP_CALL && node != call)
			return insn->routine == ROUTINE_OTHER ? state.places[REG_ARG0]
							      : VALUE_UNKNOWN;
		if (operand) {
			struct value address = machine_address(machine, &state, operand);

			if (address.term != machine->stack.term && address.term != machine->bias)
				return address;
		}
		flow_step(&function->flow, node, &state);
	}
	return VALUE_UNKNOWN;
}

/* Restates a rule that holds as perform_spin_delay returns for the moment at which it sleeps. */
static struct location restate(struct sleeper *sleeper, struct location in_caller)
{
	struct machine *machine = &sleeper->function->machine;
	struct state returned = { 0 };

	if (!in_caller.known)
		return in_caller;
	for (int reg = 0; reg < REG_COUNT; reg++)
		returned.places[reg] = value_entry(&machine->terms, reg);
	returned.places[REG_STACK] = value_offset(machine->stack, CALL_PUSH_BYTES);

	/* The analysis of this function does not follow the caller's frame, so shift the address.
	 */
	if (in_caller.rule.base == REG_STACK && in_caller.rule.index == REG_NONE) {
		in_caller.rule.displacement +=
			CALL_PUSH_BYTES - (int64_t)sleeper->state.places[REG_STACK].offset;
		return in_caller;
	}
	return locate(machine, &sleeper->state, rule_value(machine, &returned, &in_caller.rule),
		      REGS_ALL);
}

static void describe_caller(struct function *function, int call, struct sleeper *sleeper,
			    struct spin_caller *caller)
{
	struct machine *machine = &function->machine;
	struct state state;
	struct value word;

	if (!flow_state(&function->flow, call, &state))
		return;
	word = caller->in_s_lock ? value_entry(&machine->terms, REG_ARG0)
				 : word_spun_on(function, call, state);
	caller->lock_at_call = locate(machine, &state, word, REGS_PRESERVED);
	caller->status_at_call = locate(machine, &state, state.places[REG_ARG0], REGS_PRESERVED);
	caller->lock = restate(sleeper, caller->lock_at_call);
}

/* `sleeper` is where a call of `callee` comes to sleep. */
static const char *list_callers(struct program *program, uint64_t callee, struct sleeper *sleeper,
				uint64_t s_lock, struct spin_plan *spin)
{
	uint64_t hits[PLAN_MAX_SPIN_CALLERS];
	size_t count = calls_scan_address(program->image, callee, hits, ARRAY_SIZE(hits));
	const char *problem = NULL;

	if (count > ARRAY_SIZE(hits) - spin->caller_count)
		return "perform_spin_delay is called from too many places";
	for (size_t i = 0; i < count; i++) {
		struct function *function = function_at(program, hits[i]);
		int call = function ? code_find(&function->code, hits[i]) : NO_NODE;

		/* pg_oncpu rewrites what is listed, so a mere resemblance must not be. */
		if (call != NO_NODE &&
		    insn_calls(&function->code.insns[call], ROUTINE_SPIN_DELAY) &&
		    function->code.insns[call].target == callee &&
		    insn_end(&function->code.insns[call]) == hits[i] + 1) {
			struct spin_caller *caller = &spin->callers[spin->caller_count++];

			caller->return_address = hits[i] + 1;
			caller->callee = callee;
			caller->counts_inline = callee == program->delay_part;
			caller->in_s_lock = function->code.insns[0].address == s_lock;
			describe_caller(function, call, sleeper, caller);
			if (caller->in_s_lock && !caller->lock.known)
				problem = "s_lock's lock is out of reach as it sleeps";
		}
		function_free(function);
	}
	return problem;
}

static const char *plan_delays(struct program *program, struct sleeper *whole, struct sleeper *part,
			       uint64_t s_lock, struct spin_plan *spin)
{
	const char *problem = plan_delay(whole, spin);

	if (!problem && part->function)
		problem = plan_delay(part, spin);
	if (problem)
		return problem;
	if (!spin->sleep_count)
		return "no sleep was found in perform_spin_delay";
	/* If the whole does not sleep itself, it jumps to the part with the registers it was given.
	 */
	problem = list_callers(program, whole->function->code.insns[0].address,
			       whole->sleep ? whole : part, s_lock, spin);
	if (problem || !part->sleep)
		return problem;
	return list_callers(program, program->delay_part, part, s_lock, spin);
}

const char *plan_spin(struct program *program, struct spin_plan *spin)
{
	struct sleeper whole = { .function = function_named(program, "perform_spin_delay") };
	struct sleeper part = { 0 };
	struct function *s_lock = function_named(program, "s_lock");
	const char *problem;

	if (program->delay_part)
		part.function = function_at(program, program->delay_part);
	if (s_lock && whole.function)
		problem = plan_s_lock(s_lock, spin);
	else
		problem = "s_lock or perform_spin_delay is not exported, or is not understood";
	if (!problem)
		problem = plan_delays(program, &whole, &part, s_lock->code.insns[0].address, spin);
	function_free(whole.function);
	function_free(part.function);
	function_free(s_lock);
	return problem;
}
