// SPDX-License-Identifier: BSD-2-Clause
/*
 * The runs in the state directory. A run is written as a draft, and is moved into `runs` once it is
 * complete and synced. It is moved out again before it is deleted, so `runs` holds no partial run.
 */
#pragma once

#include "daemon/core/settings.h"
#include "policy/policy.h"

#define RUN_NAME_BYTES 64

/* Writes TIME-REASON-PID, with the current time in UTC, so that names sort by time. */
void saved_run_name(enum capture_reason reason, uint32_t pid, char name[RUN_NAME_BYTES]);

/* Both return a new string. */
char *saved_run_path(const char *state_directory, const char *name);
char *saved_run_draft_path(const char *state_directory, const char *name);

/* Syncs the draft, and moves it into `runs`. */
MUST_CHECK struct error *saved_run_commit(const char *state_directory, const char *name);

/*
 * Deletes drafts, and the runs that exceed the age or size limit. Leaves other hosts' files alone.
 * Returns the size in bytes of this host's remaining runs. Call this only while no run is being
 * written.
 */
uint64_t saved_runs_prune(const struct storage_settings *settings);
