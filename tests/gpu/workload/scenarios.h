// SPDX-License-Identifier: BSD-2-Clause
/* Each scenario takes one word, which may be empty, and finds the driver started. */
#pragma once

#include <stdbool.h>

bool is_word(const char *word, const char *wanted);

/* jobs.c: ordinary CUDA programs, for the tracer to record. */
void run_known(const char *unused);
void run_exit(const char *how);
void run_steady(const char *unused);
void run_mixed(const char *unused);
void run_twice(const char *unused);
void run_planted(const char *cause);
void start_own_recording(const char *logdir);
void stop_own_recording(void);

/* experiments.c: CUPTI's clients themselves, to try what the tracer never does. */
void run_cost(const char *mode);
void run_replay(const char *kinds);
void run_takeover(const char *unused);
void run_assumptions(const char *unused);
void run_held(const char *unused);
void run_busy(const char *unused);
void run_flush(const char *unused);
