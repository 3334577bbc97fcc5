-- Times are microseconds since the Unix epoch. Each table keeps one row for a key, so anything may be sent twice.
-- {cluster} and {replicated} are empty on a single server. Each statement can be run again, and a semicolon ends it.

CREATE TABLE IF NOT EXISTS origins {cluster} (
    id             UInt64,
    batch          Int64,
    service        LowCardinality(String),
    version        LowCardinality(Nullable(String)),
    client         LowCardinality(Nullable(String)),
    client_version LowCardinality(Nullable(String)),
    instance_id    Nullable(String),
    session_id     Nullable(String),
    machine        Nullable(UInt64),
    pid            Nullable(UInt32),
    parent_pid     Nullable(UInt32),
    host_pid       Nullable(UInt32),
    created        Nullable(String),
    os             LowCardinality(Nullable(String)),
    transport      LowCardinality(Nullable(String)),
    anonymous_hour Nullable(Int64),
    log            Nullable(UInt64),
    customer       Nullable(UInt64),
    launch_pid     Nullable(UInt32)
) ENGINE = {replicated}ReplacingMergeTree ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS observations {cluster} (
    service           LowCardinality(String),
    batch             Int64 CODEC(Delta, ZSTD),
    stream            UInt64 CODEC(ZSTD),
    origin            UInt64 CODEC(ZSTD),
    began_at          Int64 CODEC(Delta, ZSTD),
    key               UInt64 CODEC(ZSTD),
    kind              LowCardinality(String),
    dialect           LowCardinality(Nullable(String)),
    tool              LowCardinality(Nullable(String)),
    duration          Nullable(Int64) CODEC(T64, ZSTD),
    reply_bytes       Nullable(UInt64) CODEC(T64, ZSTD),
    request_number    Nullable(Int64) CODEC(T64, ZSTD),
    failed            Nullable(Bool),
    error_type        LowCardinality(Nullable(String)),
    error_fingerprint Nullable(UInt64),
    error_class       LowCardinality(Nullable(String)),
    error_text        Nullable(String) CODEC(ZSTD),
    attributes        Nullable(String) CODEC(ZSTD),
    hour              Int64,   -- the start of the one that it began in
    session_hash      UInt64 CODEC(ZSTD),  -- of its origin's session id
    -- Of a stream's heartbeats with no news, each hour keeps the latest. Of other repeats, the longest and then the first received.
    is_unchanged      Bool,
    preference        UInt128 MATERIALIZED bitShiftLeft(toUInt128(if(is_unchanged, began_at - hour, greatest(ifNull(duration, 0), 0))), 64)
                                           + toUInt128(bitNot(toUInt64(batch))) CODEC(ZSTD),
    INDEX by_batch batch TYPE minmax GRANULARITY 1
) ENGINE = {replicated}ReplacingMergeTree(preference)
-- A ring of weeks, since senders choose the times.
PARTITION BY positiveModulo(intDiv(hour, 604800000000), 64)
PRIMARY KEY (service, hour, stream) ORDER BY (service, hour, stream, if(is_unchanged, 0, began_at), key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS verdicts {cluster} (
    id              UInt64,
    stream          UInt64,
    first_batch     Int64 CODEC(Delta, ZSTD),
    machine_place   Nullable(UInt64),
    session_place   Nullable(UInt64),
    started_at      Int64 CODEC(Delta, LZ4),
    last_seen_at    Int64,
    digest          UInt64,
    outcome         UInt64,
    labels          UInt32,
    facts           String CODEC(ZSTD),
    session         Nullable(UInt64),
    shared          Bool,
    service         LowCardinality(String),
    version         LowCardinality(Nullable(String)),
    client          LowCardinality(Nullable(String)),
    client_version  LowCardinality(Nullable(String)),
    instance_id     Nullable(String),
    session_id      Nullable(String),
    machine         Nullable(UInt64),
    pid             Nullable(UInt32),
    host_pid        Nullable(UInt32),
    launch_pid      Nullable(UInt32),
    customer        Nullable(UInt64),
    os              LowCardinality(Nullable(String)),
    telemetry       LowCardinality(Nullable(String)),
    calls           Int64,
    errors          Int64,
    call_stream     Nullable(UInt64),
    call_dialect    LowCardinality(Nullable(String)),
    first_call_at   Nullable(Int64),
    last_call_at    Nullable(Int64),
    last_tool       LowCardinality(Nullable(String)),
    last_reply      Nullable(UInt64),
    last_band       Nullable(UInt32),
    replies_0       Int64,
    replies_1       Int64,
    replies_2       Int64,
    replies_3       Int64,
    replies_4       Int64,
    survived_reply  Nullable(UInt64),
    worst_error     Nullable(UInt64),
    worst_error_at  Nullable(Int64),
    reason          LowCardinality(Nullable(String)),
    basis           LowCardinality(Nullable(String)),
    confidence      LowCardinality(Nullable(String)),
    death           Bool,
    healthy         Bool,
    ended_at        Nullable(Int64),
    signature       LowCardinality(Nullable(String)),
    cause           LowCardinality(Nullable(String)),
    findings        UInt32,
    problems        LowCardinality(Nullable(String)),
    verdict_digest  UInt64,
    decided_at      Int64,
    predecessor     Nullable(UInt64),
    successor       Nullable(UInt64),
    restarted       Bool,
    abrupt          Bool,
    idle            Nullable(Int64),
    age             Nullable(Int64),
    stall           Nullable(Int64),
    restart_delay   Nullable(Int64),
    call_wait       Nullable(Int64),
    startup_wait    Nullable(Int64),
    grace           Nullable(Int64),
    fatal_frame     Nullable(UInt64),
    stream_cut      Nullable(Int64),
    process         Nullable(UInt64),
    process_seen_at Nullable(Int64),
    last_served_at  Nullable(Int64),
    refused         UInt64,
    cuts            UInt64,
    is_kept         Bool,
    lost_at         Nullable(Int64),
    survived_idle   Nullable(Int64),
    lost_idle       Nullable(Int64),
    memory          Nullable(UInt64),
    memory_rise     Nullable(UInt64),
    review_at       Nullable(Int64),
    host_digest     Nullable(UInt64),
    outage_digest   Nullable(UInt64),
    process_digest  Nullable(UInt64),
    asked_at        Nullable(Int64),
    group_key       UInt64,
    outage_error    Nullable(UInt64),
    outage_at       Nullable(Int64),
    -- Where one process serves many sessions, the session_hash of this one's calls. Otherwise 0.
    call_owner      UInt64,
    -- Who made it, and with what.
    collector       UInt64,
    rules_version   UInt32,
    silence         Int64,
    -- A row that has gone, or has moved to another start, leaves one with only its key.
    is_gone         Bool,
    is_session      Bool MATERIALIZED ifNull(session = id, false),
    revision        UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
) ENGINE = {replicated}ReplacingMergeTree(revision)
-- New rows overlap few of the old ones in this order, which keeps FINAL cheap.
ORDER BY (service, started_at, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- An hour's calls, added up from the tables above. The arrays have an element for each version, host and tool.
CREATE TABLE IF NOT EXISTS call_hours {cluster} (
    service   LowCardinality(String),
    hour      Int64,
    versions  Array(LowCardinality(Nullable(String))),
    clients   Array(LowCardinality(Nullable(String))),
    tools     Array(LowCardinality(Nullable(String))),
    counts    Array(UInt64),
    failures  Array(UInt64),
    durations Array(Map(Int16, UInt64)),
    sizes     Array(Map(Int16, UInt64)),
    revision  UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
) ENGINE = {replicated}ReplacingMergeTree(revision) ORDER BY (service, hour)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 64;

-- An hour is added up again if its revision here is the later one.
CREATE TABLE IF NOT EXISTS changed_hours {cluster} (
    service  LowCardinality(String),
    hour     Int64,
    revision UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
) ENGINE = {replicated}ReplacingMergeTree(revision) ORDER BY (service, hour)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Streams whose observations changed here and not at the collector that judges them.
-- `is_cut` is in the key, so that a hand-over in the middle of a deletion cannot take the place of its note.
CREATE TABLE IF NOT EXISTS unjudged {cluster} (
    service  LowCardinality(String),
    stream   UInt64,
    is_done  Bool,
    is_cut   Bool,   -- it has lost observations
    revision UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
) ENGINE = {replicated}ReplacingMergeTree(revision) ORDER BY (service, stream, is_cut)
TTL toDateTime(intDiv(revision, 1000000)) + INTERVAL 1 DAY DELETE WHERE is_done
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Each collector's total for an hour.
CREATE TABLE IF NOT EXISTS skipped {cluster} (
    collector   UInt64,
    received_at Int64,
    service     Nullable(String),
    refused     Bool,
    reason      String,
    count       UInt64
) ENGINE = {replicated}ReplacingMergeTree(count)
ORDER BY (intDiv(received_at, 3600000000), collector, ifNull(service, ''), refused, reason)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- What collectors share, as JSON: who they are and what they hold, the key of the hashes, decisions and the outbox.
-- It is one table so that several of these can change at once. An empty value has been removed.
CREATE TABLE IF NOT EXISTS state {cluster} (
    kind     LowCardinality(String),
    key      String,
    value    String CODEC(ZSTD),
    revision UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
) ENGINE = {replicated}ReplacingMergeTree(revision) ORDER BY (kind, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 64;
