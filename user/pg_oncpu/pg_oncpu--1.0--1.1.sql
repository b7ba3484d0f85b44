-- SPDX-License-Identifier: MIT
\echo Use "ALTER EXTENSION pg_oncpu UPDATE" to load this file. \quit

CREATE FUNCTION pg_oncpu_tranches(
    OUT tranche text,
    OUT won bigint,
    OUT timeouts bigint,
    OUT off_cpu bigint,
    OUT skipped bigint,
    OUT deferred bigint,
    OUT yields bigint,
    OUT won_ns bigint,
    OUT wasted_ns bigint)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION pg_oncpu_lwlocks(
    OUT lwlock_problem text,
    OUT lwlock_sites integer,
    OUT hints_paused boolean)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

-- Tranches can share a name: before 19, any that this backend has not registered is "extension".
CREATE VIEW pg_oncpu_tranches AS
SELECT tranche, sum(won)::bigint AS won, sum(timeouts)::bigint AS timeouts,
    sum(off_cpu)::bigint AS off_cpu, sum(skipped)::bigint AS skipped,
    sum(deferred)::bigint AS deferred, sum(yields)::bigint AS yields,
    sum(won_ns)::bigint AS won_ns, sum(wasted_ns)::bigint AS wasted_ns
FROM pg_oncpu_tranches() GROUP BY tranche;

-- It keeps its one row and its columns, and gains these at the end.
CREATE OR REPLACE VIEW pg_oncpu_stats AS
SELECT *, (SELECT jsonb_object_agg(tranche, to_jsonb(counts) - 'tranche')
           FROM pg_oncpu_tranches counts) AS tranches
FROM pg_oncpu_stats(), pg_oncpu_lwlocks();

REVOKE ALL ON FUNCTION pg_oncpu_tranches(), pg_oncpu_lwlocks() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION pg_oncpu_tranches(), pg_oncpu_lwlocks() TO pg_read_all_stats;
GRANT SELECT ON pg_oncpu_tranches TO pg_read_all_stats;
