// SPDX-License-Identifier: BSD-2-Clause
/* A loop's tasks, and the other facts of its recording that a replay needs. */
#pragma once

#include "analyze/replay/tasks.h"
#include "analyze/replay/workers.h"

/* A finished loop. All the pointers are borrowed. */
struct recorded_loop {
    const struct loop *loop;
    const struct thread_window *window;
    const struct work_log *log;
    const struct step *steps; /* indexed as the log's steps are */
    size_t uncounted_steps;
    bool reads_stream; /* its waits for the network are for a peer that sends without requests */
    bool is_cut_short; /* the job went on after the recording */
    bool is_sampled;   /* by the sampler, which sees less than the probes */
    bool cuts_evenly;  /* ignore where the batches were seen to end */
    double cpus;       /* how many the loop's threads may run on */
};

struct workload {
    struct task_set set;
    enum loader_kind loader;
    unsigned workers;

    /* These are sums over the measured steps. */
    size_t steps;
    double total_ns;
    double categories_ns[CATEGORY_COUNT];
    struct delays delays;
    double outside_delay_ns; /* the part of delays.cpu_ns that the job may not have caused itself */
    double worker_ns;        /* the workers' time that was not idle */
    double starved_ns;       /* the step thread's time in waits for the workers */
    double relay_ns;         /* the time of the busiest relay; see OWNER_RELAY */

    /* The shares of CPU time that were seen to hold the GIL. */
    double loader_gil;
    double trainer_gil;
    double model_width; /* how many CPUs the model uses at once */
    /* If workers have spinning thread pools: how much longer their work takes on one thread. */
    double unpooled_slowdown;
    double tensors; /* how many a batch passes in shared memory; 0 if none were seen */
    bool has_input;
    bool has_gpu;
    bool may_lock; /* the loader locks a file for each batch, though nothing had to wait for it */
};
