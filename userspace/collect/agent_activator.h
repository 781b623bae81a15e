// SPDX-License-Identifier: BSD-2-Clause
/*
 * Wakes the dormant agents in a recording that attached, including those that appear later. In one
 * that started the job, it wakes those that do not connect: under another `record`, with a cleared
 * environment, or in a network namespace or a sandbox.
 */
#pragma once

#include "collect/agent/agent_source.h"
#include "collect/kernel/kernel_source.h"

struct activation_candidate {
    uint32_t pid;
    unsigned attempts;
    uint64_t next_attempt_ns;
    bool has_reported_failure;
};

/* Set the first three, and zero the rest. */
struct agent_activator {
    struct activation_settings activation;
    struct capture_writer *writer;
    bool job_has_agent_address; /* so its agents should connect, and activation is a fallback */

    VECTOR(struct activation_candidate) candidates;
    bool has_warned;
};

void agent_activator_deinit(struct agent_activator *activator);

/* The process may have an agent that we have not woken. */
void agent_activator_add_candidate(struct agent_activator *activator, uint32_t pid);

/* With no probes nothing can be woken, but a process that has not connected is still named. */
void agent_activator_check_without_probes(struct agent_activator *activator,
                                          struct agent_source *agents, const struct id_list *pids);

/* Names a process that is still neither connected nor woken. */
void agent_activator_finish(struct agent_activator *activator, struct agent_source *agents);

/* Takes the changes of any process on the host. */
void agent_activator_on_space_change(struct agent_activator *activator,
                                     const struct agent_source *agents,
                                     const struct space_change *change);

/* Call after each drain of the kernel's events, and soon again while there are suspects. */
void agent_activator_update(struct agent_activator *activator, const struct kernel_source *kernel,
                            struct agent_source *agents);
