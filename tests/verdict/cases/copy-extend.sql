-- Parallel COPY into one table queues to extend its file.
COPY sink FROM 'rows.copy';
