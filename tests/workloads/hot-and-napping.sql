\set lock random(0, 7)
SELECT hold_and_nap(50, :lock);
SELECT count(pg_advisory_unlock_shared(7)) FROM (SELECT pg_advisory_lock_shared(7) FROM generate_series(1, 200) OFFSET 0) taken;
