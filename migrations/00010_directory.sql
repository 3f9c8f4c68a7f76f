-- +goose Up

-- Times in this file are microseconds since the Unix epoch.

CREATE TABLE tenants (
    id             TEXT PRIMARY KEY,
    tier           TEXT NOT NULL,
    billing_anchor TEXT NOT NULL,
    -- A JSON object, or null.
    attributes     TEXT NOT NULL
);

CREATE TABLE tenant_keys (
    -- The keyed hash of the key's SHA-256.
    id        TEXT   PRIMARY KEY,
    tenant    TEXT   NOT NULL,
    user_name TEXT   NOT NULL,
    name      TEXT   NOT NULL,
    expires   BIGINT NOT NULL
);
CREATE INDEX tenant_keys_by_tenant ON tenant_keys (tenant, id);

-- The recent writes to both tables, which every server follows. The last one is always kept.
CREATE TABLE directory_log (
    number  BIGINT PRIMARY KEY,
    -- Random, so that a number that is reused after a restore is noticed.
    stamp   TEXT   NOT NULL,
    at      BIGINT NOT NULL,
    changes TEXT   NOT NULL
);
