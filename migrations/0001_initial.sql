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
    anonymous_hour BIGINT,
    log            UBIGINT   -- the host's log that a launch was read from: a hash of its format, first time and server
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

-- Reports and alerts, and how far each has got.
CREATE TABLE messages (
    id         BIGINT NOT NULL,   -- when it was written; no two are the same
    kind       VARCHAR NOT NULL,  -- 'report', 'alert' or 'all_clear'
    name       VARCHAR NOT NULL,  -- of its schedule or alert
    format     VARCHAR NOT NULL,
    subject    VARCHAR NOT NULL,
    markdown   VARCHAR NOT NULL,
    html       VARCHAR NOT NULL,
    json       VARCHAR NOT NULL,
    slack      VARCHAR NOT NULL
);

CREATE TABLE deliveries (
    message      BIGINT NOT NULL,
    destination  VARCHAR NOT NULL,
    attempts     INTEGER NOT NULL,
    due_at       BIGINT,  -- none once it is delivered or given up
    delivered_at BIGINT,
    error        VARCHAR
);

CREATE TABLE schedules (
    name          VARCHAR NOT NULL,
    ran_for       BIGINT NOT NULL,  -- the last time of its cron expression that has been dealt with
    covered_until BIGINT NOT NULL
);

-- The alerts that have started and not cleared.
CREATE TABLE alerts (
    name    VARCHAR NOT NULL,
    key     VARCHAR NOT NULL,
    subject VARCHAR NOT NULL
);
