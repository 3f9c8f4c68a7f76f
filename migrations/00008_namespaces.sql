-- +goose Up

-- Comma-separated. Empty for a role that holds everywhere.
ALTER TABLE users ADD COLUMN namespaces TEXT NOT NULL DEFAULT '';
ALTER TABLE credentials ADD COLUMN namespaces TEXT NOT NULL DEFAULT '';

-- The rule's namespace after the change, or before a deletion. A rule id belongs to the namespace of its last change.
ALTER TABLE changes ADD COLUMN namespace TEXT NOT NULL DEFAULT '';
CREATE INDEX changes_by_namespace ON changes (namespace, revision);
