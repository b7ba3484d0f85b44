-- A new connection for every query, so the postmaster's fork loop is the limit.
SELECT 1;
