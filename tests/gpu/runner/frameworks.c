// SPDX-License-Identifier: BSD-2-Clause
/* Runs a check of frameworks/checks.py, and adds its rows to the table. */
#include "base/text.h"
#include "base/vector.h"
#include "checks.h"
#include "jobs.h"
#include "table.h"

/* False if the line is no row. */
static bool copy_row(char *line)
{
    const char *word = strsep(&line, "\t"), *name = strsep(&line, "\t");

    for (enum outcome outcome = 0; line && outcome < OUTCOMES; outcome++) {
        if (strcmp(word, outcome_words[outcome]) == 0) {
            row(outcome, name, "%s", line);
            return true;
        }
    }
    return false;
}

void check_framework(const char *check)
{
    AUTO_FREE char *bundled = format_string("%s/python/bin/python3", setting.bundle);
    AUTO_FREE char *script = format_string("%s/frameworks/checks.py", setting.bundle);
    AUTO_FREE char *name = format_string("check-%s", check);
    AUTO_FREE char *seconds =
        format_string("%lu", sub_sat(setting.deadline_ns, monotonic_ns()) / SECOND);
    const char *python = setting.python ?: access(bundled, X_OK) ? "python3" : bundled;
    struct job job = {name, JOB_OWN_CUDA | JOB_TO_DEADLINE, {python, "-B", script, check, seconds}};
    AUTO_ERROR struct error *error = job_run(&job);
    AUTO_LINES struct lines lines = read_lines(name, ".out");

    vector_for_each (line, &lines)
        if (!copy_row(*line))
            table_line("%s", *line);
    if (error && job.status == 127 && !setting.python)
        row(SKIPPED, check, "%s (name a Python with --python)", error->message);
    else
        went_well(check, take(error));
}
