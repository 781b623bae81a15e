-- Brings tables from an earlier release up to date, and keeps their rows. Run tables.sql afterwards,
-- which recreates what this script drops. It does no harm to tables that are up to date.

-- These store no rows. While `incoming` is gone, a load fails as a whole, so none is half done.
DROP TABLE IF EXISTS stallplane.incoming;
DROP VIEW IF EXISTS stallplane.into_runs;
DROP VIEW IF EXISTS stallplane.into_steps;
DROP VIEW IF EXISTS stallplane.into_findings;
DROP VIEW IF EXISTS stallplane.into_kernels;

ALTER TABLE stallplane.runs
    ADD COLUMN IF NOT EXISTS verdict LowCardinality(String),
    ADD COLUMN IF NOT EXISTS startup_ns Nullable(UInt64),
    ADD COLUMN IF NOT EXISTS lost_share Nullable(Float64),
    ADD COLUMN IF NOT EXISTS coverage Nullable(Float64),
    ADD COLUMN IF NOT EXISTS activities_ns Map(LowCardinality(String), UInt64),
    ADD COLUMN IF NOT EXISTS owner LowCardinality(String);

ALTER TABLE stallplane.steps
    ADD COLUMN IF NOT EXISTS before_ns UInt64,
    ADD COLUMN IF NOT EXISTS before_parts_ns Map(LowCardinality(String), UInt64),
    ADD COLUMN IF NOT EXISTS before_input_ns Nullable(UInt64);

ALTER TABLE stallplane.findings
    ADD COLUMN IF NOT EXISTS thread String,
    ADD COLUMN IF NOT EXISTS resource String,
    ADD COLUMN IF NOT EXISTS function String,
    ADD COLUMN IF NOT EXISTS file String,
    ADD COLUMN IF NOT EXISTS line Nullable(UInt32),
    ADD COLUMN IF NOT EXISTS guessed Bool;
