-- +goose Up

-- Times in this file are seconds since the Unix epoch.

-- Places in fleet_log: its head, and how far it is rolled up. Writers lock their mark first.
CREATE TABLE fleet_marks (
    name  TEXT   PRIMARY KEY,
    place BIGINT NOT NULL
);

-- What servers heard from their workers in the last few minutes. Every server follows it.
CREATE TABLE fleet_log (
    place  BIGINT PRIMARY KEY,
    at     BIGINT NOT NULL,
    server TEXT   NOT NULL,
    -- Names the format of body, with its version.
    kind   TEXT   NOT NULL,
    body   TEXT   NOT NULL
);

-- The last report stored from each run of a worker.
CREATE TABLE fleet_runs (
    run    TEXT   PRIMARY KEY,
    number BIGINT NOT NULL,
    at     BIGINT NOT NULL
);

-- Decisions in the `step` seconds from `at`.
CREATE TABLE fleet_counts (
    step   BIGINT NOT NULL,
    series TEXT   NOT NULL,
    at     BIGINT NOT NULL,
    class  BIGINT NOT NULL,
    n      BIGINT NOT NULL,
    PRIMARY KEY (step, series, at, class)
);

-- The heaviest subjects in the `step` seconds from `at`.
CREATE TABLE fleet_tops (
    step   BIGINT NOT NULL,
    series TEXT   NOT NULL,
    at     BIGINT NOT NULL,
    body   TEXT   NOT NULL,
    PRIMARY KEY (step, series, at)
);

-- Cost in the `step` seconds from `hour`: every hour, and again every day, for quick sums.
CREATE TABLE fleet_usage (
    step    BIGINT NOT NULL,
    hour    BIGINT NOT NULL,
    tenant  TEXT   NOT NULL,
    rule_id TEXT   NOT NULL,
    region  TEXT   NOT NULL,
    cost    BIGINT NOT NULL,
    PRIMARY KEY (step, hour, tenant, rule_id, region)
);
CREATE INDEX fleet_usage_by_tenant ON fleet_usage (tenant, step, hour);

-- What each region last reported of a divided fixed window, until the window ends.
CREATE TABLE fleet_windows (
    counter BIGINT NOT NULL,
    region  TEXT   NOT NULL,
    ends    BIGINT NOT NULL,
    body    TEXT   NOT NULL,
    PRIMARY KEY (counter, region)
);

-- One row: the settings of alerts, and the server that watches for them.
CREATE TABLE fleet_alerting (
    id         BIGINT PRIMARY KEY CHECK (id = 1),
    settings   TEXT   NOT NULL,
    watcher    TEXT   NOT NULL,
    lease_ends BIGINT NOT NULL
);

CREATE TABLE fleet_alerts (
    kind      TEXT   NOT NULL,
    subject   TEXT   NOT NULL,
    fired     BIGINT NOT NULL,
    -- Zero while it fires.
    resolved  BIGINT NOT NULL,
    -- When it lapses unless it is seen again, for alerts that can go unobserved.
    lapses    BIGINT NOT NULL,
    message   TEXT   NOT NULL,
    -- How many of its two notices, firing and recovery, are dealt with; and how many the webhook took.
    notices   BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    PRIMARY KEY (kind, subject, fired)
);
CREATE INDEX fleet_alerts_by_notices ON fleet_alerts (notices);
