CREATE FUNCTION hold_and_nap(int, int) RETURNS void AS 'trials' LANGUAGE C STRICT;
