// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns the RUN arguments of report, export and diff into open captures. Other profilers' traces
 * are imported into unnamed temporary files, so nothing is left behind.
 */
#pragma once

#include "cli/commands.h"
#include "cli/run.h"
#include "cli/runs.h"
#include "export/redact/redaction.h"
#include "import/profile_set.h"

#define RUN_HELP                                                                                   \
    "A run is a capture, or a directory above one (its newest session is used), or another "       \
    "profiler's traces in any form that `stallplane import` takes."
#define REDACT_HELP "Replace paths, peers, hosts, users and other private names with placeholders"

/*
 * Initialise this to all zeros. If `redaction` is set, the struct must outlive the captures that
 * are opened from it.
 */
struct inputs {
    struct capture_list captures;        /* stallplane's own files */
    VECTOR(struct set_capture) imported; /* owned here until inputs_open_* moves them out */
    VECTOR(char *) unread;               /* an error message for each unreadable trace */
    struct string_pool trace_paths;      /* the files that `imported` came from */
    struct redaction *redaction;         /* NULL without --redact */
};

void inputs_deinit(struct inputs *inputs);
#define AUTO_INPUTS CLEANUP(inputs_deinit)

MUST_CHECK struct error *inputs_find(struct inputs *inputs, char *const *runs, size_t count);

size_t inputs_count(const struct inputs *inputs); /* includes unreadable traces */
const char *inputs_first_path(const struct inputs *inputs);

/* Whether `path` is one of the input files, and so must not be written to. */
bool inputs_include(const struct inputs *inputs, const char *path);

/* Call either inputs_open_one or inputs_open_all, once. The former needs inputs_count to be 1. */
MUST_CHECK struct error *inputs_open_one(struct inputs *inputs, struct run *run);
/* Adds every input to `set`. The errors of unreadable inputs go to set->unread. */
void inputs_open_all(struct inputs *inputs, struct capture_set *set);

void warn_of_skipped_files(const struct profile_set *set);
