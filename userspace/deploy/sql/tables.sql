-- ClickHouse tables for `stallplane export --format rows`. docs/reference/exports.md says what the columns mean.
--
--   clickhouse-client --queries-file tables.sql
--   clickhouse-client --query 'INSERT INTO stallplane.incoming FORMAT JSONEachRow' < rows.ndjson
--
-- A row that is loaded again replaces the first, but only in a later merge: read with FINAL.
-- If the tables are from an earlier release, run upgrade.sql first.

CREATE DATABASE IF NOT EXISTS stallplane;

-- Takes rows of every type and stores none. The views below hand each to its table.
CREATE TABLE IF NOT EXISTS stallplane.incoming (
    format UInt8, type String, run_id String, time Nullable(String), host String,
    title String, capture String, level String, linux String, complete Bool,
    lost_events Nullable(UInt64), warnings Array(String), verdict String,
    startup_ns Nullable(UInt64), lost_share Nullable(Float64), coverage Nullable(Float64),
    activities_ns Map(String, UInt64), owner String,
    job String, job_id String, rank Nullable(UInt32), world_size Nullable(UInt32),
    pid UInt32, tid UInt32, evaluation Bool,
    source String, step Int64, in_verdict Bool, start_ns UInt64, duration_ns UInt64,
    parts_ns Map(String, UInt64), input_ns Nullable(UInt64), collective_wait_ns Nullable(UInt64),
    gpu_kernels Nullable(UInt64), gpu_kernel_ns Nullable(UInt64), gpu_busy_ns Nullable(UInt64),
    gpu_idle_ns Nullable(UInt64), resident_bytes Nullable(UInt64),
    before_ns UInt64, before_parts_ns Map(String, UInt64), before_input_ns Nullable(UInt64),
    hang Bool, cause String, lost_ns UInt64, share Nullable(Float64), evidence Array(String),
    advice String, straggler_host Nullable(String), straggler_rank Nullable(UInt32),
    thread String, resource String, function String, file String, line Nullable(UInt32),
    guessed Bool,
    device UInt32, device_name String, name String, count UInt64, total_ns UInt64,
    min_ns UInt64, max_ns UInt64,
    -- A capture with no wall clock is dated by the time at which it is loaded.
    at DateTime64(9, 'UTC') MATERIALIZED ifNull(parseDateTime64BestEffort(time, 9, 'UTC'), now64(9)),
    CONSTRAINT these_tables_are_for_format_1 CHECK format = 1
) ENGINE = Null;

CREATE TABLE IF NOT EXISTS stallplane.runs (
    run_id String,
    time DateTime64(9, 'UTC'),
    host LowCardinality(String),
    title String,
    capture String,
    duration_ns UInt64,
    level LowCardinality(String),
    linux LowCardinality(String),
    complete Bool,
    lost_events Nullable(UInt64),
    warnings Array(String),
    verdict LowCardinality(String),
    startup_ns Nullable(UInt64),
    lost_share Nullable(Float64),
    coverage Nullable(Float64),
    activities_ns Map(LowCardinality(String), UInt64),
    owner LowCardinality(String)
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(time) ORDER BY run_id;

-- The key has no run_id: saved runs overlap, and a step that two of them hold is one step.
CREATE TABLE IF NOT EXISTS stallplane.steps (
    run_id LowCardinality(String),
    time DateTime64(9, 'UTC') CODEC(Delta, ZSTD),
    host LowCardinality(String),
    job LowCardinality(String),
    job_id LowCardinality(String),
    rank Nullable(UInt32),
    world_size Nullable(UInt32),
    pid UInt32,
    tid UInt32,
    evaluation Bool,
    source LowCardinality(String),
    step Int64 CODEC(Delta, ZSTD),
    in_verdict Bool,
    start_ns UInt64 CODEC(Delta, ZSTD),
    duration_ns UInt64,
    parts_ns Map(LowCardinality(String), UInt64),
    input_ns Nullable(UInt64),
    collective_wait_ns Nullable(UInt64),
    gpu_kernels Nullable(UInt64),
    gpu_kernel_ns Nullable(UInt64),
    gpu_busy_ns Nullable(UInt64),
    gpu_idle_ns Nullable(UInt64),
    resident_bytes Nullable(UInt64),
    before_ns UInt64,
    before_parts_ns Map(LowCardinality(String), UInt64),
    before_input_ns Nullable(UInt64),
    -- Of two copies of a step, the one that counts for a verdict is kept.
    preference UInt8 MATERIALIZED in_verdict
) ENGINE = ReplacingMergeTree(preference) PARTITION BY toYYYYMM(time)
ORDER BY (host, pid, tid, evaluation, start_ns);

CREATE TABLE IF NOT EXISTS stallplane.findings (
    run_id String,
    time DateTime64(9, 'UTC'),
    host LowCardinality(String),
    job LowCardinality(String),
    job_id String,
    rank Nullable(UInt32),
    world_size Nullable(UInt32),
    pid UInt32,
    tid UInt32,
    evaluation Bool,
    hang Bool,
    cause LowCardinality(String),
    lost_ns UInt64,
    share Nullable(Float64),
    evidence Array(String),
    advice String,
    straggler_host Nullable(String),
    straggler_rank Nullable(UInt32),
    thread String,
    resource String,
    function String,
    file String,
    line Nullable(UInt32),
    guessed Bool
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(time)
ORDER BY (run_id, pid, tid, evaluation, hang, cause);

CREATE TABLE IF NOT EXISTS stallplane.kernels (
    run_id LowCardinality(String),
    time DateTime64(9, 'UTC'),
    host LowCardinality(String),
    job LowCardinality(String),
    job_id LowCardinality(String),
    rank Nullable(UInt32),
    world_size Nullable(UInt32),
    pid UInt32,
    device UInt32,
    device_name LowCardinality(String),
    name LowCardinality(String),
    count UInt64,
    total_ns UInt64,
    min_ns UInt64,
    max_ns UInt64
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(time) ORDER BY (run_id, pid, device, name);

CREATE MATERIALIZED VIEW IF NOT EXISTS stallplane.into_runs TO stallplane.runs AS
SELECT run_id, at AS time, host, title, capture, duration_ns, level, linux, complete, lost_events,
    warnings, verdict, startup_ns, lost_share, coverage, activities_ns, owner
FROM stallplane.incoming WHERE type = 'run';

CREATE MATERIALIZED VIEW IF NOT EXISTS stallplane.into_steps TO stallplane.steps AS
SELECT run_id, at AS time, host, job, job_id, rank, world_size, pid, tid, evaluation, source, step,
    in_verdict, start_ns, duration_ns, parts_ns, input_ns, collective_wait_ns, gpu_kernels,
    gpu_kernel_ns, gpu_busy_ns, gpu_idle_ns, resident_bytes, before_ns, before_parts_ns,
    before_input_ns
FROM stallplane.incoming WHERE type = 'step';

CREATE MATERIALIZED VIEW IF NOT EXISTS stallplane.into_findings TO stallplane.findings AS
SELECT run_id, at AS time, host, job, job_id, rank, world_size, pid, tid, evaluation, hang, cause,
    lost_ns, share, evidence, advice, straggler_host, straggler_rank, thread, resource, function,
    file, line, guessed
FROM stallplane.incoming WHERE type = 'finding';

CREATE MATERIALIZED VIEW IF NOT EXISTS stallplane.into_kernels TO stallplane.kernels AS
SELECT run_id, at AS time, host, job, job_id, rank, world_size, pid, device, device_name, name,
    count, total_ns, min_ns, max_ns
FROM stallplane.incoming WHERE type = 'kernel';
