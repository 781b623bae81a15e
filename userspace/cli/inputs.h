// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns the RUN arguments of report, export and diff into open captures. Other profilers' traces
 * are imported into nameless files, so nothing is left behind.
 */
#pragma once

#include "cli/commands.h"
#include "cli/runs.h"
#include "export/redact/redaction.h"
#include "import/profile_set.h"

#define RUN_HELP                                                                                   \
    "A run is a capture, or any directory above one, which means its newest session; or another "  \
    "profiler's traces, as `stallplane import` takes them."
#define REDACT_HELP "Replace paths, peers, hosts, users and other private names with stand-ins"

/* Start from a zeroed one. With a redaction, it must outlive the captures that it opens. */
struct inputs {
    struct capture_list captures;
    VECTOR(struct set_capture) imported; /* their paths and readers, until they are handed on */
    VECTOR(char *) unread;               /* why, for each trace that could not be read */
    struct string_pool trace_paths;
    struct redaction *redaction; /* NULL unless it is wanted */
};

void inputs_deinit(struct inputs *inputs);
#define AUTO_INPUTS CLEANUP(inputs_deinit)

MUST_CHECK struct error *inputs_find(struct inputs *inputs, char *const *runs, size_t count);

size_t inputs_count(const struct inputs *inputs);
const char *inputs_first_path(const struct inputs *inputs);

/* Whether writing to `path` would destroy one of them. */
bool inputs_include(const struct inputs *inputs, const char *path);

/* Call one of these, once. The first is for where there is only one capture. */
MUST_CHECK struct error *inputs_open_one(struct inputs *inputs, struct run *run);
/* One that cannot be read is noted in the set. */
void inputs_open_all(struct inputs *inputs, struct capture_set *set);

void warn_of_skipped_files(const struct profile_set *set);
