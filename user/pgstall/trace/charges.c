// SPDX-License-Identifier: MIT
/*
 * A holder is charged as it hands a lock over, and a wait is counted when it ends, which may be
 * epochs later. Each lock has an account that keeps the charges until then.
 */
#include "pgstall/trace/charges.h"

#include <math.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/waits.h"

/* With more pairs of a row and a holder than this, each row gets only some of the holders. */
#define MOST_PAIRS 4096

struct charge {
	UT_hash_handle hh;
	struct blamed_holder blamed;
	double ns;
};

/* Waits that have ended, in one row of the snapshot. */
struct claim {
	struct lock_row *row;
	double ns;
};

struct account {
	UT_hash_handle hh;
	uint64_t queue;
	uint32_t tranche;
	struct charge *charges;
	struct claim *claims; /* of the present epoch */
	size_t claim_count;
	bool is_live; /* it was charged in the present epoch, or a wait for it is open */
};

struct charge_drain {
	struct charges *charges;
	uint64_t epoch;
};

static struct account *account_find(const struct charges *charges, uint64_t queue)
{
	struct account *account;

	HASH_FIND(hh, charges->accounts, &queue, sizeof(queue), account);
	return account;
}

static void account_remove(struct charges *charges, struct account *account)
{
	HASH_DEL(charges->accounts, account);
	rows_free(account->charges, free);
	free(account->claims);
	free(account);
}

static bool take_charge(void *context, const void *raw_key, const void *value)
{
	const struct charge_drain *drain = context;
	const struct charge_key *key = raw_key;
	struct account *account;
	struct charge *charge;

	if (key->epoch != drain->epoch)
		return false;
	if (key->blamed.state >= HOLDER_STATE_COUNT)
		return true;
	account = account_find(drain->charges, key->queue);
	if (!account) {
		account = xcalloc(1, sizeof(*account));
		account->queue = key->queue;
		account->tranche = key->tranche;
		HASH_ADD(hh, drain->charges->accounts, queue, sizeof(account->queue), account);
	}
	HASH_FIND(hh, account->charges, &key->blamed, sizeof(key->blamed), charge);
	if (!charge) {
		charge = xcalloc(1, sizeof(*charge));
		charge->blamed = key->blamed;
		HASH_ADD(hh, account->charges, blamed, sizeof(charge->blamed), charge);
	}
	charge->ns += (double)*(const __u64 *)value;
	account->is_live = true;
	return true;
}

static void account_claim(struct account *account, struct lock_row *row, double ns)
{
	for (size_t i = 0; i < account->claim_count; i++) {
		if (account->claims[i].row == row) {
			account->claims[i].ns += ns;
			return;
		}
	}
	*ARRAY_APPEND(account->claims, account->claim_count) = (struct claim){ row, ns };
}

static double account_balance(const struct account *account)
{
	const struct charge *charge;
	double ns = 0;

	for_each_row(charge, account->charges)
		ns += charge->ns;
	return ns;
}

/* A row that stands for the rest of a tranche takes from the locks that have no row of their own.
 */
static void folded_row_claim(struct charges *charges, const struct wait_link *wait)
{
	double left = (double)wait->held_ns;
	struct account *account;

	for_each_row(account, charges->accounts) {
		double ns;

		if (account->tranche != wait->key.tranche || account->queue <= WAIT_XACT_GROUP ||
		    account->claim_count || left <= 0)
			continue;
		ns = fmin(left, account_balance(account));
		account_claim(account, wait->row, ns);
		left -= ns;
	}
}

/* Gives each claim its share of `holder`, as a part of what all of them claim. */
static void holder_spread(const struct account *account, struct holder holder, double ns,
			  double claimed)
{
	for (size_t i = 0; i < account->claim_count; i++) {
		holder.wait_ns = (uint64_t)(ns * account->claims[i].ns / claimed);
		lock_add_holding(account->claims[i].row, holder);
	}
}

/* Fills the claims one after another from `*next` on, which keeps every row's and holder's total.
 */
static void holder_deal(const struct account *account, struct holder holder, double ns,
			size_t *next)
{
	while (ns >= 1 && *next < account->claim_count) {
		struct claim *claim = &account->claims[*next];

		holder.wait_ns = (uint64_t)fmin(ns, claim->ns);
		lock_add_holding(claim->row, holder);
		ns -= (double)holder.wait_ns;
		claim->ns -= (double)holder.wait_ns;
		*next += claim->ns < 1;
	}
}

/* Pays the claims from every charge alike, as far as the charges go. */
static void account_settle(struct account *account, struct trace *trace, struct snapshot *snapshot)
{
	bool spreads = account->claim_count * HASH_COUNT(account->charges) <= MOST_PAIRS;
	double claimed = 0, share;
	struct charge *charge, *after;
	size_t next = 0;

	for (size_t i = 0; i < account->claim_count; i++)
		claimed += account->claims[i].ns;
	if (claimed <= 0)
		return;
	share = fmin(claimed / account_balance(account), 1);
	HASH_ITER(hh, account->charges, charge, after) {
		struct holder holder = { .pid = (pid_t)charge->blamed.pid,
					 .inner_pid = charge->blamed.inner_pid,
					 .state = charge->blamed.state,
					 .who = identities_name(&trace->identities,
								&charge->blamed.identity,
								snapshot) };

		if (spreads)
			holder_spread(account, holder, share * charge->ns, claimed);
		else
			holder_deal(account, holder, share * charge->ns, &next);
		charge->ns -= share * charge->ns;
		if (charge->ns < 1) {
			HASH_DEL(account->charges, charge);
			free(charge);
		}
	}
}

static void claims_gather(struct charges *charges, const struct trace *trace,
			  const struct epoch *epoch)
{
	const struct wait_link *wait;
	struct account *account;

	for_each_row(wait, epoch->waits)
		if (wait->key.kind >= WAIT_LWLOCK &&
		    (account = account_find(charges, queue_of(&wait->key))))
			account_claim(account, wait->row, (double)wait->held_ns);
	for_each_row(wait, epoch->waits)
		if (wait->key.kind == WAIT_LWLOCK && wait->key.folded)
			folded_row_claim(charges, wait);
	for (size_t i = 0; charges->accounts && i < trace->process_list.count; i++) {
		const struct process_entry *entry = &trace->process_list.processes[i].now;

		if (entry->wait_ns && (account = account_find(charges, queue_of(&entry->wait))))
			account->is_live = true;
	}
}

void charges_collect(struct charges *charges, struct trace *trace, const struct epoch *epoch)
{
	struct charge_drain drain = { charges, epoch->number };
	struct account *account, *next;

	if (flag_take(&trace->probes.control->charged[epoch->number])) {
		map_drain(trace->probes.bpf->maps.charges, take_charge, &drain);
		map_drain(trace->probes.bpf->maps.state_charges, take_charge, &drain);
	}
	claims_gather(charges, trace, epoch);
	HASH_ITER(hh, charges->accounts, account, next) {
		account_settle(account, trace, epoch->snapshot);
		account->claim_count = 0;
		if (!account->is_live || !account->charges)
			account_remove(charges, account);
		else
			account->is_live = false;
	}
}

void charges_free(struct charges *charges)
{
	struct account *account, *next;

	HASH_ITER(hh, charges->accounts, account, next)
		account_remove(charges, account);
}
