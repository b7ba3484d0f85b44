-- Sequential scans of a table bigger than shared_buffers wait for too few I/O workers.
SELECT count(*) FROM archive;
