-- +goose Up

-- Times in this file are seconds since the Unix epoch.

-- The refusals of one subject, by one rule and for one reason, in one minute.
CREATE TABLE refusals (
    minute          BIGINT NOT NULL,
    rule_id         TEXT   NOT NULL,
    -- A hash of the next six columns.
    subject_id      BIGINT NOT NULL,
    aggregation     BIGINT NOT NULL,
    reason          TEXT   NOT NULL,
    tenant          TEXT   NOT NULL,
    user_name       TEXT   NOT NULL,
    key_fingerprint TEXT   NOT NULL,
    address         TEXT   NOT NULL,
    -- The bit set of the attributes that the rule counts by.
    counted         BIGINT NOT NULL,
    n               BIGINT NOT NULL,
    rule_limit      BIGINT NOT NULL,
    example         TEXT   NOT NULL,
    PRIMARY KEY (minute, rule_id, subject_id)
);
CREATE INDEX refusals_by_rule ON refusals (rule_id, minute);
-- These cover the query of a subject's chart.
CREATE INDEX refusals_by_tenant ON refusals (tenant, minute, rule_id, n) WHERE tenant <> '';
CREATE INDEX refusals_by_user ON refusals (user_name, minute, rule_id, n) WHERE user_name <> '';
CREATE INDEX refusals_by_key ON refusals (key_fingerprint, minute, rule_id, n) WHERE key_fingerprint <> '';
CREATE INDEX refusals_by_address ON refusals (address, minute, rule_id, n) WHERE address <> '';

-- One row for each minute and rule in refusals.
CREATE TABLE refusal_groups (
    minute    BIGINT NOT NULL,
    rule_id   TEXT   NOT NULL,
    row_count BIGINT NOT NULL,
    -- The bit set of the attributes that some row has lost by aggregation.
    lost      BIGINT NOT NULL,
    PRIMARY KEY (minute, rule_id)
);
CREATE INDEX refusal_groups_incomplete ON refusal_groups (minute, rule_id, lost) WHERE lost > 0;

-- The summary of a rule's windows that ended in the `step` seconds from `at`. The row with step 0 and at 0 holds
-- the windows that are still open.
CREATE TABLE demand (
    rule_id TEXT   NOT NULL,
    shape   TEXT   NOT NULL,
    step    BIGINT NOT NULL,
    at      BIGINT NOT NULL,
    -- The latest time that the row describes.
    ends    BIGINT NOT NULL,
    body    TEXT   NOT NULL,
    PRIMARY KEY (rule_id, shape, step, at)
);
CREATE INDEX demand_by_end ON demand (ends);

CREATE INDEX fleet_counts_by_time ON fleet_counts (step, at);
