// SPDX-License-Identifier: BSD-2-Clause
/* Writes a sampled thread's cycles, and its exit. */
#pragma once

#include "collect/sampler/sampled_job.h"

/* A cycle_sink, whose context is the struct sampled_thread. */
void write_built_cycle(void *context, const struct built_cycle *cycle);

/* Writes all that is known of the thread so far, including an unfinished wait. */
void write_open_cycle(struct sampled_thread *thread);

/* Writes the thread's last cycles. Call it in the sweep that finds that the thread has exited. */
void write_last_cycles(struct sampled_thread *thread);

/*
 * Writes that a signal interrupted the thread's latest long wait, if it ended shortly before
 * `time_ns`. The analysis needs this to report the hang of a job that was then killed.
 */
void write_interruption(struct sampled_thread *thread, uint64_t time_ns);
