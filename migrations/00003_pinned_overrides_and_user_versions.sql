-- +goose Up

-- 1 for an override that was added individually, by POST or in the console. It survives a rule write that lists
-- other overrides.
ALTER TABLE overrides ADD COLUMN pinned BIGINT NOT NULL DEFAULT 0;

-- Before this version, only those two writers created revisions with this summary.
UPDATE overrides SET pinned = 1 WHERE since IN (SELECT revision FROM revisions WHERE summary LIKE 'set an override of %');

-- Increases with each update of the user, for conditional writes.
ALTER TABLE users ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
