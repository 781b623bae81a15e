// SPDX-License-Identifier: BSD-2-Clause
/*
 * Divides a stretch of a step thread's time among what held it up. A wait for another thread is
 * followed backwards, through whoever ended each wait in turn, until the time is accounted for by
 * running, or by waiting for something that is no thread of the job's. docs/causes.md has the
 * rules.
 */
#pragma once

#include "analyze/step.h"
#include "analyze/window/history.h"

struct path_context {
    const struct history *history;
    const struct thread *thread;
    const struct period_set *inputs; /* NULL if no marks say when it waits for input */
    const struct stack *anchor;      /* may be NULL */
    uint64_t look_back_ns;           /* how long the making of one batch may take */
    uint64_t new_workers_from_ns;    /* a process born earlier is no longer starting */
};

/* Appends segments that cover the period exactly. */
void follow_critical_path(const struct path_context *setting, struct period period,
                          struct step_detail *detail);

/* A Python process, or a fork of the job's: not a helper program that is run for its output. */
bool is_worker_process(const struct history *history, const struct thread *leader);
