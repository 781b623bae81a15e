// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds steps in the watch's stream. Each process that makes marks gets an analyser of its own, fed
 * little but those marks, so the daemon's memory does not grow with the host's age or its load.
 */
#pragma once

#include "policy/host_threads.h"

struct feed_step {
    uint32_t pid;
    struct period period; /* with the gap before it */
    uint64_t gap_ns;
    uint64_t input_ns;
    bool is_training; /* of the process's main loop. Any other shows only that it is getting on. */
    bool is_sampled;  /* found in samples of its stack, and not in marks */
};

struct step_feed {
    const struct host_threads *host_threads;
    void (*on_step)(void *context, const struct feed_step *step);
    void (*on_end)(void *context, uint32_t pid); /* of a process that made marks */
    void *context;
    /* Of a recording with samples, in which any loop may be the main one; NULL for the watch. */
    const struct start_record *settings;
    struct marking_process *processes;
};

/* After the roster has taken the record. */
void step_feed_push(struct step_feed *feed, const struct record *record);

/* Ends every process. The feed can be used again. */
void step_feed_clear(struct step_feed *feed);
