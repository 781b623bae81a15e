// SPDX-License-Identifier: BSD-2-Clause
/*
 * The saver is a child that makes an excerpt of the history, and analyses and saves it, so that the
 * daemon need not wait.
 */
#pragma once

#include "daemon/core/children.h"
#include "daemon/monitor/history_files.h"
#include "daemon/monitor/process_result.h"
#include "daemon/runs/excerpt.h"
#include "daemon/runs/saved_runs.h"

#define SAVER_COMMAND "save"

struct save_request {
    char state_directory[PATH_MAX];
    struct history_range history;
    struct excerpt excerpt;
    /*
     * Empty for a snapshot, whose excerpt is only written to saver_start's `fd`. For a run, `fd`
     * holds the detailed capture, if there is one.
     */
    char run_name[RUN_NAME_BYTES];
    char reason_text[1024]; /* for the top of verdict.txt */
    /*
     * If set, and the slowdown ended before the detailed capture began, the verdict also counts the
     * history's steps.
     */
    bool may_include_history_steps;
    uint64_t baseline_step_ns; /* the usual step time before the slowdown */
    bool hides_evidence;       /* leave the evidence out of the headline */
};

struct save_result {
    char failure[512];  /* empty if everything was saved */
    char headline[512]; /* empty if nothing was analysed */
    bool has_results;   /* false unless a detailed capture was analysed */
    struct process_result results[EXCERPT_MAX_PIDS]; /* in the order of excerpt.pids */
    uint64_t probe_cost_ns;
};

typedef void save_handler(void *context, const struct save_result *outcome);

/* Borrows `fd`, which may be -1. `on_saved` is called once, possibly before this returns. */
void saver_start(struct children *children, const struct save_request *request, int fd,
                 save_handler *on_saved, void *context);

/* The child's main function. */
int saver_command(int argc, char **argv);
