// SPDX-License-Identifier: BSD-2-Clause
/*
 * The runs in the state directory. One is written aside, and moved into `runs` when it is whole and
 * on the disk. One that is deleted is moved aside first.
 */
#pragma once

#include "daemon/core/settings.h"
#include "policy/policy.h"

#define RUN_NAME_BYTES 64

/* Sorts by time. */
void saved_run_name(enum capture_reason reason, uint32_t pid, char name[RUN_NAME_BYTES]);

/* Both return a new string. */
char *saved_run_path(const char *state_directory, const char *name);
char *saved_run_draft_path(const char *state_directory, const char *name);

MUST_CHECK struct error *saved_run_commit(const char *state_directory, const char *name);

/*
 * Call it while no run is being written. Deletes drafts too, and leaves what is another host's.
 * Returns the size of this host's runs.
 */
uint64_t saved_runs_prune(const struct storage_settings *settings);
