// SPDX-License-Identifier: BSD-2-Clause
/* The command line of `stallplane record`. */
#pragma once

#include <stdbool.h>

#include "collect/collector.h"

struct record_options {
    const char *logdir;
    char **command;
    uint64_t duration_ns; /* 0: until the job ends */
    bool may_use_sudo;
    bool is_verbose;
    struct collector_request request; /* with the level, the title and the step range */
};

/* Exits if the usage is wrong. */
void record_options_parse(int argc, char **argv, struct record_options *options);
