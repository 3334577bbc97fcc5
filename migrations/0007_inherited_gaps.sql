-- When nobody listened to a service before this collector took it over from another. The last gap ends at the takeover.
CREATE TABLE inherited_gaps (
    service  UBIGINT NOT NULL,  -- a hash, which may outlast a service that is deleted
    began_at BIGINT NOT NULL,
    ended_at BIGINT NOT NULL
);
