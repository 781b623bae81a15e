// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a merge needs to know about a recording: its clock, processes and threads, and the periods
 * for which it already has steps, GPU work or imported operators.
 */
#pragma once

#include "base/hash.h"
#include "capture/reader.h"
#include "import/event_writer.h"

struct recorded_process {
    uint32_t key;       /* pid */
    uint32_t inner_pid; /* its pid in its own PID namespace; 0 if that is the recording's */
    bool has_rank;
    period_list steps;            /* the period of each loop; filled in by the caller */
    period_list gpu;              /* each period in which its GPU work was traced */
    bool is_tracing_gpu;          /* the last period in `gpu` is still growing */
    period_list imported_ops;     /* periods that already have operators from an earlier import */
    uint64_t imported_gpu_end_ns; /* the end of the GPU work that this merge adds, or 0 */
    UT_hash_handle hh;
};

struct recorded_thread {
    uint32_t key; /* tid */
    uint32_t pid;
    const char *name;
    UT_hash_handle hh;
};

/* Simultaneous readings of the recording's clock and of CLOCK_REALTIME. */
struct clock_pair {
    uint64_t time_ns;
    uint64_t realtime_ns;
};

struct recording_info {
    struct capture_reader *reader;
    struct period period;
    const char *host;
    uint32_t first_pid;
    bool is_import; /* the capture holds only imported profiles */
    bool has_all_context_switches;
    VECTOR(struct clock_pair) clock_pairs;
    struct recorded_process *processes;
    struct recorded_thread *threads;
    uint32_t max_tid; /* at least as large as every tid in use */
    uint64_t losses[IMPORT_LOSSES];
    struct string_pool strings;
};

/* Reads the whole recording. Borrows the reader. Call deinit even if this fails. */
MUST_CHECK struct error *recording_info_init(struct recording_info *recording,
                                             struct capture_reader *reader);
void recording_info_deinit(struct recording_info *recording);

/*
 * Returns the offset, modulo 2^64, that converts CLOCK_REALTIME to the recording's clock near
 * `realtime_ns`. The recording must have at least one clock pair.
 */
uint64_t recording_clock_shift_ns(const struct recording_info *recording, uint64_t realtime_ns);
