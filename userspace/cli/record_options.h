// SPDX-License-Identifier: BSD-2-Clause
/* The command line of `stallplane record`. */
#pragma once

#include <stdbool.h>

#include "base/units.h"
#include "recording/collector_client.h"

struct record_options {
    const char *logdir;
    char **command; /* NULL when attaching */
    const char *cgroup;
    bool has_max_size;    /* --max-size was given, even as "none", so there is no thinning */
    uint64_t duration_ns; /* 0: until the job ends */
    struct step_numbers steps;
    struct collector_choice collector;
    struct collector_request request; /* only the fields that options set */
};

/* Exits on a usage error. */
void record_options_parse(int argc, char **argv, struct record_options *options);
