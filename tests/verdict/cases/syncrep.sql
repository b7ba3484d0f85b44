-- Commits wait for a synchronous standby that is absent.
INSERT INTO payment VALUES (:client_id);
