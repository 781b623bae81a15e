-- The ranks that held their jobs up in the last {days} days. The others wait for a straggler, so it
-- is the one that waits least in collectives. Only shares of step time are compared: hosts need not
-- agree on the time, or on the numbers of the steps.
--
-- A job that is run again may keep its job_id, and two jobs may share one if their launcher names
-- neither. So the processes of each rank are numbered as launches, and ranks are compared only
-- within a launch.
-- Launches that overlap in time cannot be told apart, and are left out.
WITH by_process AS (
    SELECT
        job_id,
        assumeNotNull(rank) AS own_rank,
        host,
        any(job) AS job_name,
        min(time) AS first_time,
        max(time) AS last_time,
        toInt64(row_number() OVER (PARTITION BY job_id, own_rank ORDER BY last_time DESC)) AS launch,
        sum(before_ns + duration_ns) AS observed_ns,
        assumeNotNull(sum(
            collective_wait_ns + before_parts_ns['collective'] + before_parts_ns['straggler']
            + before_parts_ns['communication'] + before_parts_ns['pipeline_bubble']
        )) / observed_ns AS own_share,
        mapFilter(
            (part, ns) -> part NOT IN ('collective', 'communication', 'pipeline_bubble', 'straggler'),
            sumMap(mapAdd(
                CAST(parts_ns, 'Map(String, UInt64)'), CAST(before_parts_ns, 'Map(String, UInt64)')
            ))
        ) AS own_parts_ns
    FROM stallplane.steps FINAL
    WHERE in_verdict AND NOT evaluation AND job_id != '' AND rank IS NOT NULL
        AND collective_wait_ns IS NOT NULL AND time >= now() - toIntervalDay({days:UInt32})
    GROUP BY job_id, own_rank, host, pid
    HAVING observed_ns > 0
),
-- Launch 1 is the latest.
neighbours AS (
    SELECT
        job_id,
        launch,
        maxOrNull(max(last_time)) OVER (
            PARTITION BY job_id ORDER BY launch ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
        ) AS earlier_end,
        minOrNull(min(first_time)) OVER (
            PARTITION BY job_id ORDER BY launch ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS later_start
    FROM by_process GROUP BY job_id, launch
),
by_rank AS (
    SELECT * FROM by_process INNER JOIN neighbours USING (job_id, launch)
    WHERE ifNull(first_time > earlier_end, true) AND ifNull(last_time < later_start, true)
),
by_job AS (
    SELECT
        job_id,
        launch,
        count() AS ranks,
        quantileExactHigh(0.5)(own_share) AS usual_share,
        sumMap(own_parts_ns) AS job_parts_ns,
        sum(observed_ns) AS job_ns
    FROM by_rank GROUP BY job_id, launch
)
SELECT
    job_name AS job,
    job_id,
    own_rank AS rank,
    host,
    round(own_share, 3) AS wait_share,
    round(usual_share, 3) AS usual_wait_share,
    ranks,
    -- The category in which this rank exceeds the job's average most.
    arrayReduce('argMax', mapKeys(own_parts_ns), arrayMap(
        part -> own_parts_ns[part] / observed_ns - job_parts_ns[part] / job_ns,
        mapKeys(own_parts_ns)
    )) AS late_for
FROM by_rank INNER JOIN by_job USING (job_id, launch)
WHERE own_share < usual_share - 0.1
ORDER BY (usual_share - own_share) * ranks DESC, job_id, rank
LIMIT 20;
