-- The host's log that a launch was read from: a hash of its format, its first time and the server's name.
ALTER TABLE origins ADD COLUMN log UBIGINT;
