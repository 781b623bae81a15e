// SPDX-License-Identifier: BSD-2-Clause
/* Runs a set of tasks on a simulated machine. docs/internals/replay.md describes the model. */
#pragma once

#include "analyze/replay/tasks.h"

struct machine {
    double cpus;
    double quota_cpus;   /* 0 if there is no quota */
    double outside_load; /* how many threads of other programs always want one of the CPUs */

    unsigned workers;
    bool takes_turns; /* each batch goes to the next worker in turn, even if another is free */
    /* With no workers: how many threads the step thread spreads a batch over while it waits. */
    double spread;

    /* The share of CPU time that holds the GIL. Both are 0 unless the workers are threads. */
    double worker_gil;
    double trainer_gil;
    /*
     * The step thread's speed is its fair share of the CPUs or the GIL, to this power. A thread
     * pool loses more than its share, because its threads wait for each other.
     */
    double sensitivity;
    /*
     * Workers wait this much longer for a CPU than ideal sharing explains, as a share of their CPU
     * time. The kernel takes a while to move a thread to an idle CPU.
     */
    double latency;
    /* The longest that a worker which is using its CPU takes to pass on a finished batch. */
    double handoff_ns;
};

struct outcome {
    double total_ns;   /* of the measured steps */
    double warm_up_ns; /* of the others */
    struct delays delays;
    enum category limit; /* what set the pace */
};

struct outcome simulate(const struct task_set *set, const struct machine *machine);
