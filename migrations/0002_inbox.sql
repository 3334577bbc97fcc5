-- Records are acknowledged from the inbox files beside the database, and are moved into it afterwards.
-- The last batch that was moved, so that none is moved twice.
CREATE TABLE filed AS SELECT coalesce(max(batch), 0)::BIGINT AS batch FROM observations;
