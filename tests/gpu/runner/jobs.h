// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs programs that may crash or hang. The current directory is that of the results, where a job
 * called NAME leaves NAME.out and NAME.err, its recording NAME/ and its fixture NAME.jsonl. Names
 * that begin with "scratch" are left out of the archive.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/error.h"

extern struct setting {
    char *bundle;
    char *tracer;
    char *workload;
    char *cuda;         /* the directory of libcudart and libcupti */
    int cuda_major;     /* of those two */
    const char *python; /* NULL: whichever there is */
    bool is_double;
    uint64_t limit_ns;    /* for a job */
    uint64_t deadline_ns; /* for the check that is running */
} setting;

enum job_flag {
    JOB_RECORDED = 1 << 0,
    JOB_TAPPED = 1 << 1,
    JOB_DORMANT = 1 << 2,
    JOB_OWN_CUDA = 1 << 3,    /* it is not given ours */
    JOB_SLOW = 1 << 4,        /* it gets three times the limit */
    JOB_ALWAYS = 1 << 5,      /* it runs even past the deadline */
    JOB_TO_DEADLINE = 1 << 6, /* it gets all the time that the check has left */
};

struct job {
    const char *name;
    unsigned flags;
    const char *words[10];
    int status; /* the one to expect, as a shell gives it; then the one that came */
    pid_t pid;
};

#define WORKLOAD(name, flags, ...) (&(struct job){name, flags, {setting.workload, __VA_ARGS__}})

/* ETIME if the check has no time left. */
MUST_CHECK struct error *job_start(struct job *job);

bool job_has_ended(const struct job *job);

/* Ends the job's process group too. The error quotes the job's own. */
MUST_CHECK struct error *job_finish(struct job *job);
MUST_CHECK struct error *job_run(struct job *job);

/* The lines of a file that is named for a job. */
struct lines {
    char **items;
    size_t count;
    size_t capacity;
};

struct lines read_lines(const char *name, const char *suffix);
void lines_deinit(struct lines *lines);
#define AUTO_LINES CLEANUP(lines_deinit)

/* What the job first said after `key`. The text is new, and "" if it did not. The number is -1. */
char *answer_text(const char *name, const char *key);
long answer(const char *name, const char *key);
