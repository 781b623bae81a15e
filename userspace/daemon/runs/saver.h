// SPDX-License-Identifier: BSD-2-Clause
/* A child that cuts a capture from the history, and analyses and saves it, while the daemon goes
 * on. */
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
    /* Empty for a snapshot, which is only written to the descriptor. Else that is a look, if any.
     */
    char run_name[RUN_NAME_BYTES];
    char reason_text[1024];         /* for the top of the run's verdict */
    bool may_include_history_steps; /* if the look finds nothing, or steps as short as they used to
                                       be */
    uint64_t baseline_step_ns;
    bool hides_evidence; /* from the headline */
};

struct save_result {
    char failure[512];  /* empty if all was saved */
    char headline[512]; /* empty if nothing was analysed */
    bool has_results;
    struct process_result results[EXCERPT_MAX_PIDS]; /* in the order of the pids */
    uint64_t probe_cost_ns;
};

typedef void save_handler(void *context, const struct save_result *outcome);

/* Borrows `fd`, which may be -1. The handler is called once, and may be before this returns. */
void saver_start(struct children *children, const struct save_request *request, int fd,
                 save_handler *on_saved, void *context);

/* The child. */
int saver_command(int argc, char **argv);
