-- The long transaction. A second connection writes 200,000 rows under savepoints after it has begun.
BEGIN;
DO $$ BEGIN FOR i IN 1..70 LOOP
  BEGIN INSERT INTO scratch VALUES (i); EXCEPTION WHEN unique_violation THEN NULL; END;
END LOOP; END $$;
SELECT dblink_exec('user=postgres host=' || current_setting('unix_socket_directories'), 'CALL in_savepoints(200000)');
SELECT dblink_exec('user=postgres host=' || current_setting('unix_socket_directories'), 'ANALYZE build');
