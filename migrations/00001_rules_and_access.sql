-- +goose Up

-- Times in this file are microseconds since the Unix epoch.

-- One row. Every write to rules or access locks it first, so numbers are given out in commit order.
CREATE TABLE state (
    id       BIGINT PRIMARY KEY CHECK (id = 1),
    secret   TEXT   NOT NULL,
    revision BIGINT NOT NULL,
    -- Random for each revision: tells it from one with the same number that a restore has undone.
    stamp    TEXT   NOT NULL
);

CREATE TABLE revisions (
    revision BIGINT PRIMARY KEY,
    stamp    TEXT   NOT NULL,
    at       BIGINT NOT NULL,
    actor    TEXT   NOT NULL,
    summary  TEXT   NOT NULL
);
CREATE INDEX revisions_by_time ON revisions (at);

-- The rules that each revision touched, and how many of their overrides it added and removed.
CREATE TABLE changes (
    revision BIGINT NOT NULL,
    rule_id  TEXT   NOT NULL,
    kind     TEXT   NOT NULL,
    added    BIGINT NOT NULL,
    removed  BIGINT NOT NULL,
    PRIMARY KEY (revision, rule_id)
);
CREATE INDEX changes_by_rule ON changes (rule_id, revision);

-- A row of rules or overrides is in force from revision `since` up to, but not in, `until`.
-- Rows still in force have the largest BIGINT there. A write adds rows only for what it changes.
-- The indexes on `until` leave those rows out, so that no planner can choose to scan them all for one.
CREATE TABLE rules (
    id         TEXT   NOT NULL,
    since      BIGINT NOT NULL,
    until      BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    body       TEXT   NOT NULL,
    PRIMARY KEY (id, until)
);
CREATE INDEX rules_by_since ON rules (since);
CREATE INDEX rules_by_until ON rules (until) WHERE until < 9223372036854775807;

CREATE TABLE overrides (
    rule_id TEXT   NOT NULL,
    place   BIGINT NOT NULL,
    since   BIGINT NOT NULL,
    until   BIGINT NOT NULL,
    body    TEXT   NOT NULL,
    PRIMARY KEY (rule_id, until, place)
);
CREATE INDEX overrides_by_since ON overrides (since);
CREATE INDEX overrides_by_until ON overrides (until) WHERE until < 9223372036854775807;

CREATE TABLE users (
    name          TEXT   PRIMARY KEY,
    role          TEXT   NOT NULL,
    password_hash TEXT   NOT NULL,
    created       BIGINT NOT NULL
);

-- API tokens, console sessions and sign-in links. Only the hash of a secret is kept.
CREATE TABLE credentials (
    id        TEXT   PRIMARY KEY,
    hash      TEXT   NOT NULL UNIQUE,
    kind      TEXT   NOT NULL,
    name      TEXT   NOT NULL,
    role      TEXT   NOT NULL,
    -- What it ends with: a user or a token that a session was opened by, or a setting that holds a token.
    parent    TEXT   NOT NULL,
    creator   TEXT   NOT NULL,
    created   BIGINT NOT NULL,
    expires   BIGINT NOT NULL,
    revoked   BIGINT NOT NULL
);
CREATE INDEX credentials_by_parent ON credentials (parent);

CREATE TABLE audit (
    id      BIGINT PRIMARY KEY,
    at      BIGINT NOT NULL,
    actor   TEXT   NOT NULL,
    address TEXT   NOT NULL,
    action  TEXT   NOT NULL,
    target  TEXT   NOT NULL,
    detail  TEXT   NOT NULL
);
