-- The ranks that held their jobs up in the last {days} days. The others wait for a straggler, so it
-- is the one that waits least in collectives. Only shares of step time are compared: hosts need not
-- agree on the time, or on the numbers of the steps.
WITH by_rank AS (
    SELECT
        job_id,
        assumeNotNull(rank) AS own_rank,
        host,
        any(job) AS job_name,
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
    GROUP BY job_id, own_rank, host
    HAVING observed_ns > 0
),
by_job AS (
    SELECT
        job_id,
        count() AS ranks,
        quantileExactHigh(0.5)(own_share) AS usual_share,
        sumMap(own_parts_ns) AS job_parts_ns,
        sum(observed_ns) AS job_ns
    FROM by_rank GROUP BY job_id
)
SELECT
    job_name AS job,
    job_id,
    own_rank AS rank,
    host,
    round(own_share, 3) AS wait_share,
    round(usual_share, 3) AS usual_wait_share,
    ranks,
    -- What it has most of, beyond the job's average.
    arrayReduce('argMax', mapKeys(own_parts_ns), arrayMap(
        part -> own_parts_ns[part] / observed_ns - job_parts_ns[part] / job_ns,
        mapKeys(own_parts_ns)
    )) AS late_for
FROM by_rank INNER JOIN by_job USING job_id
WHERE own_share < usual_share - 0.1
ORDER BY (usual_share - own_share) * ranks DESC, job_id, rank
LIMIT 20;
