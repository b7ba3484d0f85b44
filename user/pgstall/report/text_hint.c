// SPDX-License-Identifier: MIT
/* The text report's table of pg_oncpu's spins for LWLocks. */
#include "pgstall/report/text_hint.h"

#include "base/units.h"
#include "pgstall/model/rows/hint_spins.h"

#define TRANCHE_COLUMNS 26
#define FIGURES " %9s %6s %8s %10s %8s %7s %7s\n"

void write_hint_spins(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const struct hint_spin_row *row;
	size_t count = 0;

	for_each_row(row, snapshot->hint_spins) {
		const struct hint_spins *spins = &row->spins;
		double contended = (double)hint_contended(spins);

		if (!contended || count++ >= top)
			continue;
		if (count == 1)
			fprintf(out, "\n%-*s" FIGURES, TRANCHE_COLUMNS, "PG_ONCPU'S SPINS",
				"CONTENDED", "WON", "TIMEOUT", "HOLDER OFF", "NO SPIN", "SPUN",
				"WASTED");
		write_fitted(out, row->key.tranche, TRANCHE_COLUMNS);
		fprintf(out, FIGURES, format_count(contended).text,
			format_share((double)spins->won / contended).text,
			format_share((double)spins->timeouts / contended).text,
			format_share((double)spins->off_cpu / contended).text,
			format_share((double)(spins->skipped + spins->deferred) / contended).text,
			format_ns((double)hint_spin_ns(spins)).text,
			format_ns((double)spins->wasted_ns).text);
	}
	write_omitted(out, count, top);
}
