-- Readers look up recent rows in pg_subtrans while one long transaction has overflowed its subtransactions.
\set k random(1, 190000)
SELECT count(*) FROM build WHERE id BETWEEN :k AND :k + 2000;
