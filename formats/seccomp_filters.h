// SPDX-License-Identifier: BSD-2-Clause
/*
 * How `record` tells the agent which seccomp filters are harmless: those that `record` itself runs
 * under.
 */
#pragma once

#include <stdlib.h>
#include <string.h>

/* Holds the number of harmless filters. Unset if there are none. */
#define SECCOMP_ENVIRONMENT "STALLPLANE_SECCOMP_FILTERS"
#define PROC_STATUS_BYTES 8192 /* ample: masks for 1,000 CPUs take a few hundred bytes */

/*
 * Returns the number of seccomp filters, given the text of /proc/PID/status. Before Linux 5.9 the
 * file has no count, so any number of filters counts as one.
 */
static inline unsigned long seccomp_filters_in(const char *status)
{
    const char *count = strstr(status, "\nSeccomp_filters:"), *mode = strstr(status, "\nSeccomp:");

    if (count)
        return strtoul(strchr(count, ':') + 1, NULL, 10);
    return mode && strtoul(strchr(mode, ':') + 1, NULL, 10) ? 1 : 0;
}
