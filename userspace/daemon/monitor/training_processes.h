// SPDX-License-Identifier: BSD-2-Clause
/* The processes on the host that are making training steps. Each rank counts separately. */
#pragma once

#include "daemon/core/settings.h"
#include "daemon/metrics/metrics.h"
#include "daemon/monitor/stall_estimator.h"
#include "policy/policy.h"
#include "policy/step_feed.h"

struct training_process {
    uint32_t pid;
    char *name;
    char *display_name; /* for the metrics and the log: `name`, or an alias with hide_names */
    struct job_owner owner;
    int64_t rank; /* -1 for none */
    char *group;  /* identifies its distributed job; NULL if it has no rank */
    struct process_metrics *metrics;
    struct step_baseline baseline;
    struct policy_state policy_state;
    struct stall_estimator stall_estimator;
    uint64_t last_slow_ns;     /* when its last slow step window or hang ended */
    uint64_t baseline_step_ns; /* its baseline just before its last slowdown began */
    bool has_ended;
    bool is_being_captured;
    /*
     * The expected midpoint of the capture that is under way. An earlier trigger, other than a
     * hang, needs no capture of its own.
     */
    uint64_t capture_middle_ns;
    uint64_t recorded_from_ns; /* when the last capture that it triggered began to record */
    uint64_t recorded_steps;   /* the steps that have begun and ended since then */
};

struct training_processes {
    const struct policy_settings *settings;
    const struct budget *budget;
    struct metrics *metrics;
    bool hides_names;
    struct step_feed feed;
    VECTOR(struct training_process *) all;
};

/* Borrows all its arguments. */
void training_processes_init(struct training_processes *processes,
                             const struct daemon_settings *settings, const struct budget *budget,
                             struct metrics *metrics, const struct host_threads *host_threads);
void training_processes_deinit(struct training_processes *processes);

/* Call this every second. It applies the policy, and forgets processes that have ended. */
void training_processes_update(struct training_processes *processes, uint64_t now_ns);

/* The process that most urgently needs a detailed capture, or NULL if none needs one. */
struct training_process *training_processes_most_urgent(const struct training_processes *processes);

/* Whether the two processes are different ranks of one distributed job. */
bool training_process_shares_job(const struct training_process *process,
                                 const struct training_process *other);

void training_process_begin_capture(struct training_processes *processes,
                                    struct training_process *process, uint64_t now_ns);
/* `result` is NULL if the capture gave no result. `end_ns` is when the recording ended. */
void training_process_end_capture(struct training_process *process,
                                  const struct process_result *result, uint64_t end_ns);
