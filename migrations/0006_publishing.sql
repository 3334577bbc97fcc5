-- A folder that publishes to ClickHouse has one row here.
CREATE TABLE publication (
    collector     UBIGINT NOT NULL,  -- who it is there
    batch         BIGINT NOT NULL,   -- the last whose observations have been published
    horizon       BIGINT NOT NULL,   -- no session that only ClickHouse has was seen after this
    has_caught_up BOOLEAN NOT NULL   -- all that it held when it began to publish is there
);

-- The streams whose verdicts have changed since they were published. Marks rise with each change.
CREATE TABLE unpublished (
    stream UBIGINT NOT NULL,
    mark   BIGINT NOT NULL
);
