-- The jobs that were judged slow in the last {days} days, ordered by the share of time lost.
SELECT
    title,
    count() AS runs,
    countIf(verdict = 'slow') AS slow_runs,
    countIf(verdict = 'stalls') AS stalled_runs,
    countIf(verdict = 'hang') AS hung_runs,
    round(avg(lost_share), 3) AS mean_lost_share,
    round(avg(startup_ns) / 1e9, 3) AS mean_startup_s,
    (argMax((host, run_id), ifNull(lost_share, 0)) AS worst).1 AS worst_host,
    worst.2 AS worst_run_id,
    owner
FROM stallplane.runs FINAL
WHERE verdict != '' AND time >= now() - toIntervalDay({days:UInt32})
GROUP BY title, owner
HAVING slow_runs + stalled_runs + hung_runs > 0
ORDER BY mean_lost_share DESC, title, owner
LIMIT 20;
