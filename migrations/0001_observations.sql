-- The stored truth. Times are microseconds since the Unix epoch.
-- There are no keys or indexes: they would halve the rate of ingest. The judge deletes repeats.

-- Each distinct set of identifying attributes. A row may occur more than once.
CREATE TABLE origins (
    id             UBIGINT NOT NULL,
    batch          BIGINT NOT NULL,
    service        VARCHAR NOT NULL,
    version        VARCHAR,
    client         VARCHAR,
    client_version VARCHAR,
    instance_id    VARCHAR,
    session_id     VARCHAR,
    machine        UBIGINT,  -- a keyed hash
    pid            UINTEGER,
    parent_pid     UINTEGER,
    host_pid       UINTEGER,
    created        VARCHAR,
    os             VARCHAR,
    transport      VARCHAR,
    anonymous_hour BIGINT
);

CREATE TABLE observations (
    batch             BIGINT NOT NULL,   -- when it was received; rises with each commit
    strand            UBIGINT NOT NULL,  -- a hash of the origin's identity
    origin            UBIGINT NOT NULL,
    began_at          BIGINT NOT NULL,   -- by the sender's clock
    key               UBIGINT NOT NULL,  -- with strand and began_at, identifies a repeat
    kind              VARCHAR NOT NULL,  -- 'life', a request's method or an event's name
    dialect           VARCHAR,           -- set on requests only
    tool              VARCHAR,
    duration          BIGINT,
    reply_bytes       UBIGINT,
    request_number    BIGINT,
    failed            BOOLEAN,
    error_type        VARCHAR,
    error_fingerprint UBIGINT,
    error_class       VARCHAR,
    error_text        VARCHAR,           -- masked and cut
    attributes        VARCHAR            -- a JSON object of allowed attributes
);

-- Counts of what was refused, or kept only as a sign of life.
CREATE TABLE skipped (
    received_at BIGINT NOT NULL,
    service     VARCHAR,
    refused     BOOLEAN NOT NULL,
    reason      VARCHAR NOT NULL,
    count       UBIGINT NOT NULL
);

-- When this collector was listening. A sender's silence between two runs is not silence.
CREATE TABLE runs (
    started_at BIGINT NOT NULL,
    alive_at   BIGINT NOT NULL
);

CREATE TABLE secrets (
    name  VARCHAR NOT NULL,
    value BLOB NOT NULL
);
