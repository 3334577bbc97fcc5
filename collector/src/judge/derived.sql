-- Everything here follows from the observations, and is rebuilt when the rules change.

-- A row for each process or session id in a strand. Most rows are sessions.
CREATE OR REPLACE TABLE verdicts (
    id              UBIGINT NOT NULL,
    strand          UBIGINT NOT NULL,
    first_batch     BIGINT NOT NULL,   -- of the strand, to narrow the search for its history
    machine_place   UBIGINT,
    session_place   UBIGINT,
    started_at      BIGINT NOT NULL,
    last_seen_at    BIGINT NOT NULL,
    digest          UBIGINT NOT NULL,  -- of the whole row
    outcome         UBIGINT NOT NULL,  -- of the part that other sessions' verdicts read
    labels          UINTEGER NOT NULL, -- of the part that its calls are tallied by
    facts           BLOB NOT NULL USING COMPRESSION zstd,
    session         UBIGINT,           -- itself, the session it was joined into, or none
    shared          BOOLEAN NOT NULL,
    service         VARCHAR NOT NULL,
    version         VARCHAR,
    client          VARCHAR,
    client_version  VARCHAR,
    instance_id     VARCHAR,
    session_id      VARCHAR,
    machine         UBIGINT,
    pid             UINTEGER,
    host_pid        UINTEGER,
    os              VARCHAR,
    telemetry       VARCHAR NOT NULL,
    calls           BIGINT NOT NULL,
    errors          BIGINT NOT NULL,
    call_strand     UBIGINT,
    call_dialect    VARCHAR,
    first_call_at   BIGINT,
    last_call_at    BIGINT,
    last_tool       VARCHAR,
    last_reply      UBIGINT,
    last_band       INTEGER,
    replies_0       BIGINT NOT NULL,
    replies_1       BIGINT NOT NULL,
    replies_2       BIGINT NOT NULL,
    replies_3       BIGINT NOT NULL,
    replies_4       BIGINT NOT NULL,
    survived_reply  UBIGINT,
    worst_error     UBIGINT,
    worst_error_at  BIGINT,
    reason          VARCHAR,           -- none while it is open
    basis           VARCHAR,
    confidence      VARCHAR,
    death           BOOLEAN NOT NULL,
    healthy         BOOLEAN NOT NULL,
    ended_at        BIGINT,
    signature       VARCHAR,
    findings        UINTEGER NOT NULL, -- a bit for each code
    firm_findings   UINTEGER NOT NULL, -- those above low confidence
    predecessor     UBIGINT,
    successor       UBIGINT,
    restarted       BOOLEAN NOT NULL,
    abrupt          BOOLEAN NOT NULL,
    idle            BIGINT,
    age             BIGINT,
    stall           BIGINT,
    restart_delay   BIGINT,
    call_wait       BIGINT,
    startup_wait    BIGINT,
    grace           BIGINT,
    fatal_frame     UBIGINT,
    review_at       BIGINT,
    host_digest     UBIGINT,           -- what the fleet showed when a verdict leaned on it
    outage_digest   UBIGINT,
    cohort          UBIGINT NOT NULL,  -- a hash of its codes and labels, which is quicker to group by than they are
    outage_error    UBIGINT,           -- the failure that an outage would explain, and when that began
    outage_at       BIGINT
);

CREATE OR REPLACE VIEW sessions AS FROM verdicts WHERE session = id;

-- Each session as a count of one, with what `session_counts` adds up and groups by.
CREATE OR REPLACE VIEW single_sessions AS
    SELECT *, machine IS NOT NULL AS is_placed, host_pid IS NOT NULL AS has_host_pid,
        1 AS sessions, coalesce(last_call_at - first_call_at, 0) AS span
    FROM sessions;

-- `batch` is the last that was judged, and `tallied` the last whose calls are in the tallies.
CREATE OR REPLACE TABLE progress AS
    SELECT ''::VARCHAR AS rules, 0::BIGINT AS silence, 0::BIGINT AS batch, 0::BIGINT AS tallied,
        0::BIGINT AS merged_rows, 0::BIGINT AS last_export, 0::BIGINT AS judged_at;
