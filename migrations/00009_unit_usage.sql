-- +goose Up

-- As fleet_usage, for the rules that have a unit. `attributes` has the rule's `per` attributes other than the tenant,
-- such as model=large. It is a separate table, so that a server of the previous release can still write to fleet_usage.
CREATE TABLE fleet_unit_usage (
    step       BIGINT NOT NULL,
    hour       BIGINT NOT NULL,
    tenant     TEXT   NOT NULL,
    rule_id    TEXT   NOT NULL,
    region     TEXT   NOT NULL,
    unit       TEXT   NOT NULL,
    attributes TEXT   NOT NULL,
    cost       BIGINT NOT NULL,
    PRIMARY KEY (step, hour, tenant, rule_id, region, unit, attributes)
);
CREATE INDEX fleet_unit_usage_by_tenant ON fleet_unit_usage (tenant, step, hour);
