// SPDX-License-Identifier: BSD-2-Clause
/*
 * Activates the dormant agents in a job's processes, including agents that appear later. If the
 * recording attached to a running job, it activates every agent. If it started the job, it
 * activates only the agents that do not connect by themselves: those whose process runs under
 * another `record`, has a cleared environment, or is in a network namespace or a sandbox.
 */
#pragma once

#include "collect/agent/agent_source.h"
#include "collect/kernel/kernel_source.h"

/* A process that may have a dormant agent. */
struct activation_candidate {
    uint32_t pid;
    unsigned attempts;
    uint64_t next_attempt_ns;
    bool has_reported_failure;
};

/* Set the first three members, and zero the rest. */
struct agent_activator {
    struct activation_settings activation;
    struct capture_writer *writer;
    /* Whether the job was given our socket's address. If so, activation is only a fallback. */
    bool job_has_agent_address;

    VECTOR(struct activation_candidate) candidates;
    bool has_warned; /* the notice that an agent could not connect has been written */
};

void agent_activator_deinit(struct agent_activator *activator);

/* Adds a process that may have a dormant agent. */
void agent_activator_add_candidate(struct agent_activator *activator, uint32_t pid);

/*
 * Without probes, no agent can be activated. This finds the processes whose seccomp filter may have
 * kept their agent from connecting, so that agent_activator_finish can warn about them.
 */
void agent_activator_check_without_probes(struct agent_activator *activator,
                                          struct agent_source *agents, const struct id_list *pids);

/*
 * Call at the end. Warns about the first candidate whose agent has neither connected nor been
 * activated.
 */
void agent_activator_finish(struct agent_activator *activator, struct agent_source *agents);

/*
 * If `change` is a fork by a process whose agent is or will be activated, adds the child as a
 * candidate. `change` may be from any process on the host.
 */
void agent_activator_on_space_change(struct agent_activator *activator,
                                     const struct agent_source *agents,
                                     const struct space_change *change);

/* Call after each drain of the kernel's events, and again soon while there are candidates. */
void agent_activator_update(struct agent_activator *activator, const struct kernel_source *kernel,
                            struct agent_source *agents);
