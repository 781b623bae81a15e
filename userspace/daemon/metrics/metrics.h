// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's metrics, and their text for Prometheus. docs/reference/fleet.md lists them. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "analyze/loops/loop_summary.h"
#include "daemon/metrics/job_owner.h"
#include "policy/policy.h"

struct metrics;
struct process_metrics;

/* Metrics about the daemon itself. The daemon's other parts write to these directly. */
struct daemon_stats {
    uint64_t monitor_last_batch_ns; /* when the monitor last sent data; 0 while it is stopped */
    uint64_t own_cpu_ns;   /* includes child processes, unless they serve a user's request */
    uint64_t probe_cpu_ns; /* estimated */
    double budget;         /* the CPU budget; 0.5 is half of one CPU */
    bool is_backing_off;   /* the daemon is over that budget, and so makes fewer captures */
    bool is_paused;        /* the budget has stopped the monitor */
    uint64_t captures[CAPTURE_REASONS];
    uint64_t skipped_captures[CAPTURE_REASONS]; /* skipped for the cooldown or the budget */
    uint64_t saved_runs;
    uint64_t failed_runs;
    uint64_t runs_bytes;
    uint64_t history_bytes;
    uint64_t history_write_errors;
    bool is_config_stale; /* the last reload failed */
};

struct metrics *metrics_create(void);
void metrics_destroy(struct metrics *metrics);

struct daemon_stats *metrics_daemon_stats(struct metrics *metrics);
/* False if the monitor is stopped, or is stuck, for example on a hung file system. */
bool metrics_is_monitoring(const struct metrics *metrics);
/* Adds `count` lost events. `counter` names the reason for the loss. */
void metrics_add_loss(struct metrics *metrics, const char *counter, uint64_t count);

/*
 * `name` is untrusted text. `rank` is -1 for none. The handle lasts until metrics_remove_process.
 */
struct process_metrics *metrics_add_process(struct metrics *metrics, const char *name, int64_t rank,
                                            const struct job_owner *owner);
/* The process stops counting as running. A detailed capture may still add to its stalls. */
void metrics_set_exited(struct process_metrics *process);
void metrics_remove_process(struct metrics *metrics, struct process_metrics *process);

void metrics_add_step(struct process_metrics *process, uint64_t length_ns);
/* A gap is the time from one step's end to the next step's start. */
void metrics_add_gap(struct process_metrics *process, uint64_t length_ns);
void metrics_add_stall(struct process_metrics *process, enum category cause, uint64_t lost_ns);
/*
 * `observed_ns` is the length of the steps whose GPU work was recorded, and `idle_ns` is the part
 * of it with an idle GPU. Only a detailed capture records GPU work.
 */
void metrics_add_gpu_time(struct process_metrics *process, uint64_t observed_ns, uint64_t idle_ns);
void metrics_set_hung(struct process_metrics *process, bool is_hung);
/*
 * Sets a detailed capture's verdict. It is reported until the next one is set, but a hung process
 * is reported as VERDICT_HANG.
 */
void metrics_set_verdict(struct process_metrics *process, enum verdict_kind verdict,
                         double lost_share);

void metrics_add_gpu_reading(struct metrics *metrics, const struct gpu_health_record *reading);

void metrics_write(struct metrics *metrics, FILE *out);
