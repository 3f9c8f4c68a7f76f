-- +goose Up

-- JSON that identifies the counter of a quota alert, so that any server can check its balance.
ALTER TABLE fleet_alerts ADD COLUMN state TEXT NOT NULL DEFAULT '';
-- Why the last attempt to notify the webhook failed.
ALTER TABLE fleet_alerts ADD COLUMN delivery_error TEXT NOT NULL DEFAULT '';

-- The highest counts of any one second in the minute from `at`, in seconds since the Unix epoch.
CREATE TABLE fleet_peaks (
    series  TEXT   NOT NULL,
    at      BIGINT NOT NULL,
    checks  BIGINT NOT NULL,
    allowed BIGINT NOT NULL,
    refused BIGINT NOT NULL,
    PRIMARY KEY (series, at)
);
