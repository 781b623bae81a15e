// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds steps in a live stream of records. Each process that makes marks gets its own analyser,
 * which is given little more than those marks. So memory use does not grow with the host's uptime
 * or load.
 */
#pragma once

#include "policy/host_threads.h"

struct feed_step {
    uint32_t pid;
    struct period period; /* includes the gap before the step */
    uint64_t gap_ns;
    uint64_t input_ns;
    /*
     * The step is in the process's main loop. Other steps show only that the process is not hung.
     */
    bool is_training;
    bool is_sampled; /* the step was found from stack samples, not from marks */
};

struct step_feed {
    const struct host_threads *host_threads;
    void (*on_step)(void *context, const struct feed_step *step);
    void (*on_end)(void *context, uint32_t pid); /* a process with an analyser has ended */
    void *context;
    /*
     * The recording's settings, if it takes stack samples. The main loop may then be one that is
     * inferred from stacks. NULL for the monitor, which takes no samples.
     */
    const struct start_record *settings;
    struct marking_process *processes;
};

/* Call this after host_threads_push has seen the record. */
void step_feed_push(struct step_feed *feed, const struct record *record);

/* Calls on_end for every process, and forgets them all. The feed can be used again. */
void step_feed_clear(struct step_feed *feed);
