// SPDX-License-Identifier: BSD-2-Clause
/* Facts about this host that the checks of the kernel, privileges and perf settings share. */
#pragma once

#include <sys/capability.h>

#include "doctor/core/container.h"
#include "doctor/kernel/probe_trial.h"
#include "doctor/kernel/sudo.h"

/* What the user loses when a check finds a problem; see check_set_impact. */
#define LOST_PROBES "the probes"
#define LOST_PERF_EVENTS                                                                           \
    "with the probes, finer CPU samples and the frameworks' own steps, which are then inferred"
#define LOST_UPROBES "with the probes, the frameworks' own steps, which are then inferred"
#define LOST_KERNEL_SYMBOLS "the kernel stacks of waits"

struct host {
    enum container container;
    pid_t daemon; /* the daemon that would record for this user, or 0 */
    /* Why the daemon cannot be used. NULL if it can, or if this process is privileged. */
    struct error *daemon_refusal;
    struct sudo sudo;
    struct probe_trial trial;
};

void host_init(struct host *host);
void host_deinit(struct host *host);

/*
 * Whether and how the collector would get a capability. CAPABILITY_MISSING and the values after it
 * mean that it would not.
 */
enum capability_status {
    CAPABILITY_HELD,
    CAPABILITY_IMPLIED, /* CAP_SYS_ADMIN is held, and includes it */
    CAPABILITY_BY_DAEMON,
    CAPABILITY_BY_SUDO,
    CAPABILITY_UNSURE, /* sudo wants a password, or did not answer */
    CAPABILITY_MISSING,
    CAPABILITY_NOT_BY_DAEMON,       /* the daemon would record, but lacks it */
    CAPABILITY_NOT_IN_BOUNDING_SET, /* even sudo cannot grant it */
    CAPABILITY_NAMESPACED,          /* it has no effect, because of a user namespace */
};

enum capability_status host_capability_status(const struct host *host, cap_value_t capability);
bool host_lacks(const struct host *host, cap_value_t capability);

/* Marks a check as skipped, and says why its operation could not be tried. */
void host_skip_check(const struct host *host, struct check *check);
