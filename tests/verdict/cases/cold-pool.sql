-- Random reads fill a large buffer pool that has just been made.
SELECT count((SELECT 1 FROM pages WHERE ctid = place))
  FROM (SELECT format('(%s,1)', (random() * 500000)::int)::tid place FROM generate_series(1, 200)) s;
