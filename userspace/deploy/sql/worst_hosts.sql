-- The hosts that lost more than others running the same job, in the last {days} days.
-- A job that is slow everywhere is no host's fault, and nor is waiting for another rank.
-- Runs that a stall triggered are left out, since they are not a fair sample of a host's steps.
-- A job that spans hosts is compared across its own hosts. Any other job is compared with the jobs
-- that have the same name, owner and size.
WITH spanning AS (
    SELECT job_id FROM stallplane.steps
    WHERE job_id != '' AND time >= now() - toIntervalDay({days:UInt32})
    GROUP BY job_id HAVING uniqExact(host) > 1
),
by_host AS (
    SELECT
        job,
        (job, runs.owner, ifNull(world_size, 0), if(job_id IN spanning, job_id, '')) AS peers,
        host,
        sum(before_ns + duration_ns) AS observed_ns,
        mapFilter(
            (part, ns) -> part NOT IN (
                'compute', 'gpu_busy', 'unknown',
                'collective', 'communication', 'pipeline_bubble', 'straggler'
            ),
            sumMap(mapAdd(
                CAST(parts_ns, 'Map(String, UInt64)'), CAST(before_parts_ns, 'Map(String, UInt64)')
            ))
        ) AS causes_ns,
        arraySum(mapValues(causes_ns)) / observed_ns AS own_share
    FROM stallplane.steps FINAL
    LEFT JOIN (SELECT run_id, owner, capture FROM stallplane.runs FINAL) AS runs USING run_id
    WHERE in_verdict AND NOT evaluation AND time >= now() - toIntervalDay({days:UInt32})
        AND NOT match(runs.capture, 'Z-(slow_step|hang)-[0-9]+[^/]*/plugins/profile/')
    GROUP BY job, peers, host
    HAVING observed_ns > 0
),
by_job AS (
    SELECT peers, count() AS hosts, quantileExactLow(0.5)(own_share) AS usual_share
    FROM by_host GROUP BY peers
)
SELECT
    host,
    job,
    round((own_share - usual_share) * observed_ns / 1e9, 3) AS excess_lost_s,
    round(own_share, 3) AS lost_share,
    round(usual_share, 3) AS usual_lost_share,
    hosts,
    arrayReduce('argMax', mapKeys(causes_ns), mapValues(causes_ns)) AS main_cause,
    peers.2 AS owner
FROM by_host INNER JOIN by_job USING peers
WHERE own_share > usual_share + 0.05
ORDER BY excess_lost_s DESC, host
LIMIT 20;
