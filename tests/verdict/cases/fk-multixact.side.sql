-- A backfill that has referenced every parent and stays open.
BEGIN;
INSERT INTO line SELECT id FROM account;
