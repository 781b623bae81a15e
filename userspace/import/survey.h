// SPDX-License-Identifier: BSD-2-Clause
/* What a merge must know of a recording: its clock, its processes, and what it has of them. */
#pragma once

#include "base/hash.h"
#include "capture/reader.h"
#include "import/transcript.h"

struct surveyed_process {
    uint32_t key;       /* pid */
    uint32_t inner_pid; /* in its own PID namespace; 0 if that is ours */
    bool has_rank;
    period_list steps; /* from the first to the last of each loop; for the caller to add */
    period_list gpu;   /* from each start of tracing to its last record */
    bool is_tracing_gpu;
    period_list merged;       /* stretches in which it has another profiler's operators already */
    uint64_t filled_until_ns; /* the end of the GPU work that this merge gives it, or 0 */
    UT_hash_handle hh;
};

struct surveyed_thread {
    uint32_t key; /* tid */
    uint32_t pid;
    const char *name;
    UT_hash_handle hh;
};

struct clock_pair {
    uint64_t time_ns;
    uint64_t realtime_ns;
};

struct survey {
    struct capture_reader *reader;
    struct period period;
    const char *host;
    uint32_t first_pid;
    bool is_import;
    bool has_every_switch;
    VECTOR(struct clock_pair) clock_pairs;
    struct surveyed_process *processes;
    struct surveyed_thread *threads;
    uint32_t last_tid; /* no thread has a larger */
    uint64_t losses[IMPORT_LOSSES];
    struct string_pool strings;
};

/* Borrows the reader. Deinit the survey even if this fails. */
MUST_CHECK struct error *survey_init(struct survey *survey, struct capture_reader *reader);
void survey_deinit(struct survey *survey);

/* What to add to CLOCK_REALTIME, around that time, for the recording's clock. It needs a pair. */
uint64_t survey_shift_ns(const struct survey *survey, uint64_t realtime_ns);
