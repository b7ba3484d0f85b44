\set lock random(0, 7)
SELECT hold_and_nap(50, :lock);
