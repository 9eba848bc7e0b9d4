-- A heartbeat is also timed by a clock that never steps: `uptime` is the milliseconds for which the
-- boot `boot` of its host had run. `age` is the milliseconds for which its attempt had run.
ALTER TABLE heartbeats ADD COLUMN age INTEGER;
ALTER TABLE heartbeats ADD COLUMN boot TEXT;
ALTER TABLE heartbeats ADD COLUMN uptime INTEGER;
