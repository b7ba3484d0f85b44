-- Empty pages cost no disk.
CREATE TABLE pages ();
SELECT format('COPY (SELECT WHERE false) TO PROGRAM ''truncate -s 1G %1$s %1$s.1 %1$s.2 %1$s.3''',
              pg_relation_filepath('pages')) \gexec
