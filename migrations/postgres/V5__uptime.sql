ALTER TABLE heartbeats ADD COLUMN age bigint, ADD COLUMN boot text, ADD COLUMN uptime bigint;
