-- The causes that cost most in the last {days} days, each with the evidence of its worst case.
SELECT
    cause,
    round(sum(lost_ns) / 1e9, 3) AS lost_s,
    uniqExact(host) AS hosts,
    uniqExact(job) AS jobs,
    countIf(hang) AS hangs,
    (argMax((host, run_id, evidence, resource, function, file, line, guessed), lost_ns) AS worst).1
        AS worst_host,
    worst.2 AS worst_run_id,
    worst.3 AS worst_evidence,
    worst.4 AS worst_resource,
    worst.5 AS worst_function,
    worst.6 AS worst_file,
    worst.7 AS worst_line,
    worst.8 AS worst_is_guessed
FROM stallplane.findings FINAL
WHERE time >= now() - toIntervalDay({days:UInt32})
GROUP BY cause
ORDER BY lost_s DESC, cause;
