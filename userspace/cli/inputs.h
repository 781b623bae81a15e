// SPDX-License-Identifier: BSD-2-Clause
/* Turns the RUN arguments of report, export and diff into open captures. */
#pragma once

#include "cli/commands.h"
#include "cli/runs.h"
#include "export/redaction.h"

#define REDACT_HELP "Replace paths, peers, hosts, users and other private names with stand-ins"

/* Start from a zeroed one. It must outlive the captures that it opens. */
struct inputs {
    struct capture_list captures;
    struct redaction *redaction; /* NULL unless it is wanted */
};

void inputs_deinit(struct inputs *inputs);
#define AUTO_INPUTS CLEANUP(inputs_deinit)

MUST_CHECK struct error *inputs_find(struct inputs *inputs, char *const *runs, size_t count);

size_t inputs_count(const struct inputs *inputs);

/* Where there is only one. */
MUST_CHECK struct error *inputs_open_one(const struct inputs *inputs, struct run *run);

/* A capture that cannot be opened is noted in the set. */
void inputs_open_all(const struct inputs *inputs, struct capture_set *set);
