// SPDX-License-Identifier: BSD-2-Clause
/* What a collector would meet here. The checks of kernel, privileges and settings all draw on it.
 */
#pragma once

#include <sys/capability.h>

#include "doctor/core/container.h"
#include "doctor/kernel/probe_trial.h"
#include "doctor/kernel/sudo.h"

/* What is lost, where more than one check can lose it. */
#define LOST_PROBES "the probes: only GPU work and marked steps are recorded"
#define LOST_PERF_EVENTS "finer CPU samples, and the frameworks' own steps, which are then inferred"
#define LOST_UPROBES "the frameworks' own steps, which are then inferred"
#define LOST_KERNEL_SYMBOLS "the kernel stacks of waits"

struct host {
    enum container container;
    pid_t daemon;                 /* that would record for us; else 0 */
    struct error *daemon_refusal; /* NULL also if it was not asked, since we have the privileges */
    struct sudo sudo;
    struct probe_trial trial;
};

void host_init(struct host *host);
void host_deinit(struct host *host);

/* Whether the collector would have a capability. */
enum capability_status {
    CAPABILITY_HELD,
    CAPABILITY_IMPLIED, /* by CAP_SYS_ADMIN */
    CAPABILITY_BY_DAEMON,
    CAPABILITY_BY_SUDO,
    CAPABILITY_UNSURE,
    CAPABILITY_MISSING,
    CAPABILITY_NOT_BY_DAEMON,
    CAPABILITY_OUT_OF_BOUNDS, /* not in the bounding set, so that sudo cannot give it */
    CAPABILITY_NAMESPACED,    /* in a user namespace */
};

enum capability_status host_capability_status(const struct host *host, cap_value_t capability);
bool host_lacks(const struct host *host, cap_value_t capability);

/* Marks a check as not made, because the operation that decides it could not be tried. */
void host_skip(const struct host *host, struct check *check);
