// SPDX-License-Identifier: MIT
/* The functions behind the extension's views. */
#include "postgres.h"

#include "access/htup_details.h"
#include "fmgr.h"
#include "funcapi.h"
#include "storage/lwlock.h"
#include "utils/builtins.h"

#include "pg_oncpu/provider.h"
#include "pg_oncpu/shared.h"
#include "pg_oncpu/views.h"
#include "pg_oncpu/wait_classes.h"

PG_FUNCTION_INFO_V1(pg_oncpu_stats);
PG_FUNCTION_INFO_V1(pg_oncpu_lwlocks);
PG_FUNCTION_INFO_V1(pg_oncpu_tranches);

enum column {
	COLUMN_PROVIDER,
	COLUMN_POLICY,
	COLUMN_PROBLEM,
	COLUMN_SITES,
	COLUMN_MAPPED_SITES,
	COLUMN_COUNTERS,
	COLUMNS = COLUMN_COUNTERS + COUNTERS,
};

static TupleDesc row_type(FunctionCallInfo fcinfo, int columns)
{
	TupleDesc row;

	if (!shared)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("pg_oncpu was not preloaded"),
			errhint("Add it to shared_preload_libraries and restart the server."));
	if (get_call_result_type(fcinfo, NULL, &row) != TYPEFUNC_COMPOSITE || row->natts != columns)
		elog(ERROR,
		     "pg_oncpu's views do not match the library; create the extension again");
	return BlessTupleDesc(row);
}

static int64 counter_sum(enum counter counter)
{
	int64 sum = 0;

	for (int shard = 0; shard < SHARDS; shard++)
		sum += pg_atomic_read_u64(&shared->shards[shard].counters[counter]);
	return sum;
}

Datum pg_oncpu_stats(PG_FUNCTION_ARGS)
{
	TupleDesc row = row_type(fcinfo, COLUMNS);
	const struct scan *scan = installed.scan;
	const bool hooked = installed.spinlocks;
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {
		[COLUMN_PROBLEM] = hooked, [COLUMN_SITES] = !scan, [COLUMN_MAPPED_SITES] = !scan
	};

	values[COLUMN_PROVIDER] = CStringGetTextDatum(hooked ? provider_name() : "none");
	values[COLUMN_POLICY] = CStringGetTextDatum(policies[shared->policy].name);
	values[COLUMN_PROBLEM] = CStringGetTextDatum(installed.problem.text);
	values[COLUMN_SITES] = Int32GetDatum(scan ? scan->site_count : 0);
	values[COLUMN_MAPPED_SITES] = Int32GetDatum(scan ? scan->mapped_count : 0);
	for (int counter = 0; counter < COUNTERS; counter++) {
		values[COLUMN_COUNTERS + counter] = Int64GetDatum(counter_sum(counter));
		nulls[COLUMN_COUNTERS + counter] = !hooked;
	}
	return HeapTupleGetDatum(heap_form_tuple(row, values, nulls));
}

Datum pg_oncpu_lwlocks(PG_FUNCTION_ARGS)
{
	bool nulls[] = { installed.lwlocks, !installed.lwlocks, true };
	TupleDesc row = row_type(fcinfo, lengthof(nulls));
	const struct oncpu *table = installed.spinlocks ? provider_table() : NULL;
	size_t sites = 0;
	Datum values[lengthof(nulls)];

	for (int taker = 0; installed.lwlocks && taker < TAKERS; taker++)
		sites += installed.scan->takers[taker].call_count;
	values[0] = CStringGetTextDatum(installed.problem.text);
	values[1] = Int32GetDatum(sites);
	values[2] = BoolGetDatum(table && oncpu_paused(table));
	nulls[2] = !table;
	return HeapTupleGetDatum(heap_form_tuple(row, values, nulls));
}

/* As in pg_stat_activity, but for the two rows that stand for several wait events. */
static const char *tranche_name(int row)
{
	if (row == TRANCHE_ROW_CONTENT)
		return "BufferContent";
	return row == TRANCHE_ROW_OTHERS ? "other" : GetLWLockIdentifier(PG_WAIT_LWLOCK, row);
}

/* False if the tranche has had no contenders. */
static bool tranche_sum(int row, Datum *sums)
{
	bool any = false;

	for (int counter = 0; counter < TRANCHE_COUNTERS; counter++) {
		uint64_t sum = 0;

		for (int shard = 0; shard < TRANCHE_STATS_SHARDS; shard++)
			sum += __atomic_load_n(&tranche_stats->counters[shard][row][counter],
					       __ATOMIC_RELAXED);
		sums[counter] = Int64GetDatum(sum);
		any |= sum != 0;
	}
	return any;
}

Datum pg_oncpu_tranches(PG_FUNCTION_ARGS)
{
	Datum values[1 + TRANCHE_COUNTERS];
	bool nulls[lengthof(values)] = { false };
	FuncCallContext *call;

	if (SRF_IS_FIRSTCALL()) {
		MemoryContext before;

		call = SRF_FIRSTCALL_INIT();
		before = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		call->tuple_desc = row_type(fcinfo, lengthof(values));
		MemoryContextSwitchTo(before);
	}
	call = SRF_PERCALL_SETUP();
	for (; installed.lwlocks && call->call_cntr < TRANCHE_STATS_ROWS; call->call_cntr++) {
		if (!tranche_sum((int)call->call_cntr, values + 1))
			continue;
		values[0] = CStringGetTextDatum(tranche_name((int)call->call_cntr));
		SRF_RETURN_NEXT(
			call, HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, values, nulls)));
	}
	SRF_RETURN_DONE(call);
}
