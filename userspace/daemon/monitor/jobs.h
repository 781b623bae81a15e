// SPDX-License-Identifier: BSD-2-Clause
/* The processes on the host that are making training steps. Each rank is one. */
#pragma once

#include "daemon/core/settings.h"
#include "daemon/metrics/metrics.h"
#include "daemon/monitor/stall_estimator.h"
#include "policy/policy.h"
#include "policy/step_feed.h"

struct job_state {
    uint32_t pid;
    char *name;
    char *shown_name; /* in the metrics and the log: the name, or a stand-in */
    struct job_owner owner;
    int64_t rank; /* -1 for none */
    char *group;  /* the same for the ranks of a distributed job; else NULL */
    struct job_metrics *metrics;
    struct pace pace;
    struct interest interest;
    struct stall_estimator stall_estimator;
    uint64_t slow_ns;          /* when its last slow stretch ended */
    uint64_t baseline_step_ns; /* just before its last slowdown began */
    bool has_ended;
    bool is_in_look;
    uint64_t look_middle_ns;
    uint64_t recorded_from_ns; /* by its last look */
    uint64_t recorded_steps;   /* that have begun and ended since */
};

struct jobs {
    const struct policy_settings *settings;
    const struct budget *budget;
    struct metrics *metrics;
    bool hides_names;
    struct step_feed feed;
    VECTOR(struct job_state *) all;
};

/* Borrows all. */
void jobs_init(struct jobs *jobs, const struct daemon_settings *settings,
               const struct budget *budget, struct metrics *metrics,
               const struct host_threads *host_threads);
void jobs_deinit(struct jobs *jobs);

/* Call every second: applies the policy, and forgets those that have ended. */
void jobs_review(struct jobs *jobs, uint64_t now_ns);

/* The one that most needs a look, or NULL. */
struct job_state *jobs_most_wanted(const struct jobs *jobs);

/* Whether they are ranks of one distributed job. */
bool job_is_fellow(const struct job_state *job, const struct job_state *other);

void job_begin_look(struct jobs *jobs, struct job_state *job, uint64_t now_ns);
/* `verdict` is NULL if there is none. `end_ns` is when the look ended. */
void job_end_look(struct job_state *job, const struct verdict *verdict, uint64_t end_ns);
