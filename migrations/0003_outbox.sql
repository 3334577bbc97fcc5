-- Reports and alerts, and how far each has got. Times are microseconds since the Unix epoch.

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
