// SPDX-License-Identifier: BSD-2-Clause
/*
 * Wakes the dormant agents in a recording that attached, including those that appear later. In one
 * that started the job, it wakes those that do not connect: under another `record`, with a cleared
 * environment, or in a network namespace or a sandbox.
 */
#pragma once

#include "collect/agent/agent_source.h"
#include "collect/kernel/kernel_source.h"

struct suspect {
    uint32_t pid;
    unsigned looks;
    uint64_t next_look_ns;
    bool was_explained;
};

/* Set the first three, and zero the rest. */
struct agent_activator {
    struct waking waking;
    struct capture_writer *writer;
    bool expects_connections;

    VECTOR(struct suspect) suspects;
    bool has_warned;
};

void agent_activator_deinit(struct agent_activator *waker);

/* The process may have an agent that we have not woken. */
void agent_activator_suspect(struct agent_activator *waker, uint32_t pid);

/* With no probes nothing can be woken, but a process that has not connected is still named. */
void agent_activator_check(struct agent_activator *waker, struct agent_source *agents,
                           const struct id_list *pids);

/* Names a process that is still neither connected nor woken. */
void agent_activator_finish(struct agent_activator *waker, struct agent_source *agents);

/* Takes the changes of any process on the host. */
void agent_activator_note_change(struct agent_activator *waker, const struct agent_source *agents,
                                 const struct space_change *change);

/* Call after each drain of the kernel's events, and soon again while there are suspects. */
void agent_activator_review(struct agent_activator *waker, const struct kernel_source *kernel,
                            struct agent_source *agents);
