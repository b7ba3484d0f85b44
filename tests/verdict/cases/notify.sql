-- NOTIFY from a trigger makes commits take one cluster-wide lock in turn.
INSERT INTO job_log (worker, note) VALUES (:client_id, 'step done');
