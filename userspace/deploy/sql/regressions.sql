-- The jobs whose median step was at least 10% longer in the last {days} days than in the week before.
-- A step includes the gap before it. Runs that a stall triggered are left out, since they are not
-- a fair sample of a job's steps.
WITH by_job AS (
    WITH
        time >= now() - toIntervalDay({days:UInt32}) AS is_recent,
        before_ns + duration_ns AS whole_ns,
        mapAdd(CAST(parts_ns, 'Map(String, UInt64)'), CAST(before_parts_ns, 'Map(String, UInt64)'))
            AS parts
    SELECT
        job,
        runs.owner AS owner,
        world_size,
        countIf(NOT is_recent) AS steps_before,
        countIf(is_recent) AS steps_now,
        quantileExactIf(0.5)(whole_ns, NOT is_recent) AS then_ns,
        quantileExactIf(0.5)(whole_ns, is_recent) AS now_ns,
        sumMapIf(parts, NOT is_recent) AS parts_before_ns,
        sumMapIf(parts, is_recent) AS parts_now_ns
    FROM stallplane.steps FINAL
    LEFT JOIN (SELECT run_id, owner, capture FROM stallplane.runs FINAL) AS runs USING run_id
    WHERE in_verdict AND NOT evaluation AND time >= now() - toIntervalDay({days:UInt32} + 7)
        AND NOT match(runs.capture, 'Z-(slow_step|hang)-[0-9]+[^/]*/plugins/profile/')
    GROUP BY job, owner, world_size
    HAVING steps_before >= 10 AND steps_now >= 10
)
SELECT
    job,
    world_size,
    round(then_ns / 1e6, 3) AS before_ms,
    round(now_ns / 1e6, 3) AS now_ms,
    round(100 * (now_ns / then_ns - 1), 1) AS slower_percent,
    arrayReduce('argMax', mapKeys(parts_now_ns), arrayMap(
        part -> parts_now_ns[part] / steps_now - parts_before_ns[part] / steps_before,
        mapKeys(parts_now_ns)
    )) AS grew_most,
    steps_before,
    steps_now,
    owner
FROM by_job
WHERE then_ns > 0 AND now_ns >= 1.1 * then_ns
ORDER BY slower_percent DESC, job
LIMIT 20;
