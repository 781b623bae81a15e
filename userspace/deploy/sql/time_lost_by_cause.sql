-- What cost the most in the last {days} days, each with the evidence of its worst case.
SELECT
    cause,
    round(sum(lost_ns) / 1e9, 3) AS lost_s,
    uniqExact(host) AS hosts,
    uniqExact(job) AS jobs,
    countIf(hang) AS hangs,
    (argMax((host, run_id, evidence), lost_ns) AS worst).1 AS worst_host,
    worst.2 AS worst_run_id,
    worst.3 AS worst_evidence
FROM stallplane.findings FINAL
WHERE time >= now() - toIntervalDay({days:UInt32})
GROUP BY cause
ORDER BY lost_s DESC, cause;
